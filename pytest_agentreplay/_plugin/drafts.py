"""Keeps the borrowed answers of what passed, and lists how their requests changed."""

from __future__ import annotations

from collections import Counter
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from .._engine.draft import Draft
from .._engine.session import Session, shown
from .._support.errors import AgentReplayError
from .._support.figures import counted
from .._support.model import Mode
from .._support.printable import printable
from . import names

if TYPE_CHECKING:
    from .run import Run

_OUTPUT = "agent_replay_drift"
_LISTED = 5


class Drafts:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._unharmed: set[Session] = set()
        """The open sessions that no test has failed with."""
        self._changes: dict[str, list[list[str]]] = {}
        """For each cassette that was written, the changes of each drifted call."""
        getattr(run.config, "workeroutput", {})[_OUTPUT] = self._changes
        run.on_close.insert(0, self._settle)  # The summary must see what was written.

    def begin(self, session: Session) -> Draft:
        assert session.mode is Mode.REPLAY
        session.file = draft = Draft(session.file.path)
        self._unharmed.add(session)
        return draft

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        """Only its tests can tell whether a fixture's answers still fit."""
        report = yield
        if report.failed:
            used = set(map(names.plain_name, names.fixtures_used_by(item)))
            self._unharmed -= {s for s in self._unharmed if names.fixture_of(s.owner) in used}
        return report

    def _settle(self, session: Session, node: Any, passed: bool) -> None:
        draft, keep = session.file, passed and session in self._unharmed
        self._unharmed.discard(session)
        if not isinstance(draft, Draft):
            return
        try:
            draft.settle(keep=keep)
        except AgentReplayError as error:
            session.refusal(error)
        drifted = [
            borrowing.changes for borrowing in draft.borrowings.values() if borrowing.changes
        ]
        if draft.written and drifted:
            redact = session.secrets.redact
            self._changes[str(draft.path)] = [list(map(redact, each)) for each in drifted]

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        self._changes |= getattr(node, "workeroutput", {}).get(_OUTPUT, {})

    @pytest.hookimpl(trylast=True)
    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        terminalreporter.section("agent-replay: drift")
        for line in self._lines():
            terminalreporter.line(printable(line))

    def _lines(self) -> Iterator[str]:
        count = sum(map(len, self._changes.values()))
        if not count:
            yield "no call was marked as drifted"
            return
        yield f"marked {counted(count, 'call')} as drifted, until recorded again:"
        for path, calls in sorted(self._changes.items()):
            yield f"  {shown(Path(path))}: {counted(len(calls), 'call')}"
            found = Counter(change for call in calls for change in call)
            most = len(found) if self._run.config.option.verbose > 0 else _LISTED
            for change, times in found.most_common(most):
                yield f"    {change}" + f" ({times} calls)" * (times > 1)
            if len(found) > most:
                yield f"    and {len(found) - most} more (-v lists them)"
