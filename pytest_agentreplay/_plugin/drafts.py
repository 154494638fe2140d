"""The drafts of a run: borrowed answers are kept if their test passes, and listed at the end."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any

import pytest

from .._engine.draft import Draft
from .._engine.session import Session, Setup
from .._support.errors import AgentReplayError
from .._support.figures import counted
from .._support.model import Mode
from .._support.printable import printable, shown
from . import names
from .report import Report

_FILES, _CHANGES, _KINDS = 6, 5, 8
_VERB = re.compile(r" (added|removed|reordered)\b")


class Drafts:
    """The feature that settles drafts, and prints what drifted."""

    def __init__(self, config: pytest.Config, report: Report) -> None:
        self._config = config
        self._changes = report.drifted
        self._open: dict[Path, Draft] = {}
        self._unharmed: dict[Path, str] = {}
        """The owner of each draft that no test has failed with."""

    def begin(self, setup: Setup, *, is_a_trial: bool = False) -> Draft:
        """The draft of a trial is never kept."""
        assert setup.mode is Mode.REPLAY
        path = setup.file.path
        setup.file = self._open[path] = draft = Draft(path)
        if not is_a_trial:
            self._unharmed[path] = setup.owner
        return draft

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        """Only its tests can tell whether a fixture's answers still fit."""
        report = yield
        if report.failed:
            used = set(map(names.plain_name, names.fixtures_used_by(item)))
            owners = self._unharmed.items()
            self._unharmed = {path: of for path, of in owners if names.fixture_of(of) not in used}
        return report

    @pytest.hookimpl(tryfirst=True)  # The summary must see what was written.
    def pytest_agentreplay_closed(self, session: Session, passed: bool) -> None:
        if (draft := self._open.pop(session.path, None)) is None:
            return
        try:
            with session.secrets():  # For its lock, since a call may outlive its test.
                draft.settle(keep=self._unharmed.pop(session.path, None) is not None and passed)
        except AgentReplayError as error:
            session.refuse(error)
        drifted = [list(map(session.redact, e.changes)) for e in draft.borrowed if e.changes]
        if draft.written and drifted:
            self._changes[str(draft.path)] = drifted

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
        is_verbose, are_many = self._config.option.verbose > 0, len(self._changes) > _FILES
        yield f"marked {counted(count, 'call')} as drifted, until recorded again:"
        if are_many:
            yield f"  in {len(self._changes)} cassettes:"
            yield from _by_kind([c for calls in self._changes.values() for c in calls], is_verbose)
        for path, calls in sorted(self._changes.items()) if is_verbose or not are_many else ():
            yield f"  {shown(Path(path))}: {counted(len(calls), 'call')}"
            found = Counter(change for call in calls for change in call)
            most = len(found) if is_verbose else _CHANGES
            for change, times in found.most_common(most):
                yield f"    {change}" + f" ({times} calls)" * (times > 1)
            if len(found) > most:
                yield f"    and {len(found) - most} more (-v lists them)"


def _by_kind(calls: list[list[str]], is_verbose: bool) -> Iterator[str]:
    kinds = Counter(kind for call in calls for kind in dict.fromkeys(map(_kind_of, call)))
    examples: dict[str, dict[str, None]] = {}
    for change in (change for call in calls for change in call):
        examples.setdefault(_kind_of(change), {})[change] = None
    most = len(kinds) if is_verbose else _KINDS
    for kind, times in kinds.most_common(most):
        first, *others = examples[kind]
        like_it = f", and {len(others)} more like it" * bool(others)
        yield f"    {first}{like_it} ({counted(times, 'call')})"
    if len(kinds) > most:
        yield f"    and {counted(len(kinds) - most, 'more kind')} (-v lists every change)"


def _kind_of(change: str) -> str:
    """Its field, in whichever item of a list, and whether that came, went or changed."""
    field, _, _ = change.partition(" ")
    verb = _VERB.match(change, len(field))
    return re.sub(r"\[\d+\]", "[*]", field) + (verb[0] if verb else "")
