"""What a run shows of which tests exist and which calls they use. It judges nothing."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Generator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import msgspec
import pytest

from ..._cassette.lines import Line
from ..._engine.session import Session
from ..._support import ambient
from ..._support.errors import AgentReplayError
from ..._support.model import Mode
from .. import names

if TYPE_CHECKING:
    from ..run import Run

Test = tuple[str, str]
"""A module's path, and a name in it."""
LineId = tuple[str, str, int]


def line_id(line: Line) -> LineId:
    """A key alone may pass to another line, when one is recorded again or renumbered."""
    return line.name, line.run, line.seq


@dataclass
class Evidence:
    """Plain values, so that a worker can send them. Those of several workers add up."""

    doubts: set[str] = field(default_factory=set)
    """Why nothing may be removed."""
    modules: set[str] = field(default_factory=set)
    partial: set[str] = field(default_factory=set)
    """The modules in which something was skipped before it could be collected."""
    tests: set[Test] = field(default_factory=set)
    """Deselected ones too."""
    users: set[tuple[str, Test]] = field(default_factory=set)
    """A fixture's name, and a test that asks for it."""
    passed: set[Test] = field(default_factory=set)
    failed: set[Test] = field(default_factory=set)
    """Also skipped, or passed only when it was run again."""
    skipped: set[Test] = field(default_factory=set)
    owned: set[str] = field(default_factory=set)
    """The cassette of each test that exists, and of each fixture that ran."""
    bare: set[Test] = field(default_factory=set)
    """The covered tests that had no cassette when they were collected."""
    by_hand: set[str] = field(default_factory=set)
    """The real paths of the cassettes that `use_cassette` opened."""
    uses: list[dict[str, Any]] = field(default_factory=list)
    """The fields of each `Use`."""

    def add(self, other: dict[str, Any]) -> None:
        for name, values in other.items():
            ours = getattr(self, name)
            (ours.extend if isinstance(ours, list) else ours.update)(values)


@dataclass
class Use:
    """One opening of a cassette."""

    path: str
    owner: str
    scope: str
    """The module or folder of the tests that it was opened for."""
    passed: bool = False
    unused: set[LineId] = field(default_factory=set)
    maybe_cached: set[LineId] = field(default_factory=set)
    """Unused calls that were made earlier in the same process, whose result may have been kept."""
    totals: dict[str, Any] | None = None


class EvidenceCollector:
    def __init__(self, run: Run) -> None:
        self.facts = Evidence()
        self._run = run
        self._open: dict[Session, Use] = {}
        self._called: set[pytest.Item] = set()
        self._running: pytest.Item | None = None
        self._made: set[str] = set()
        run.on_open.append(self._opened)
        run.on_close.append(self._closed)
        ambient.on_use_cassette.append(note := self.facts.by_hand.add)
        run.config.add_cleanup(lambda: ambient.on_use_cassette.remove(note))

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        report = yield
        if not report.passed:
            self.facts.partial.add(str(collector.path))
        elif isinstance(collector, pytest.Module):
            self.facts.modules.add(str(collector.path))
        return report

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self.facts.doubts.add("there was an error in collection")

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        test = _test(item)
        self.facts.tests.add(test)
        used = map(names.plain_name, getattr(item, "fixturenames", ()))
        self.facts.users.update((name, test) for name in used)
        coverage = self._run.coverage
        try:
            setting, plan = coverage.from_markers(item)[1].dir, coverage.plan(item)
            is_covered = plan is not None and plan.mode is not Mode.OFF
        except AgentReplayError:  # A bad marker fails its own test.
            setting, is_covered = coverage.project.dir, True
        path = names.of_test(item, setting)
        self.facts.owned.add(str(path))
        if is_covered and not os.path.lexists(path):
            self.facts.bare.add(test)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if (item := self._running) is None or report.nodeid != item.nodeid:
            return  # A test that is left alone, or a worker's report on the controller.
        if report.skipped:
            self.facts.skipped.add(_test(item))
        if not report.passed:
            self.facts.failed.add(_test(item))
        elif report.when == "call":
            self._called.add(item)
        elif report.when == "teardown" and item in self._called:
            self.facts.passed.add(_test(item))

    def pytest_keyboard_interrupt(self) -> None:
        if not self.facts.doubts:  # pytest also interrupts itself after an error in collection.
            self.facts.doubts.add("the run was interrupted")

    def _opened(self, session: Session, node: Any) -> None:
        self.facts.owned.add(str(session.file.path))
        if session.mode is Mode.OFF:
            return
        if isinstance(node, pytest.Item):
            self._running = node
        self._open[session] = use = Use(str(session.file.path), session.owner, str(node.path))
        self.facts.uses.append(vars(use))

    def _closed(self, session: Session, node: Any, passed: bool) -> None:
        use = self._open.pop(session, None)
        if use is None:
            return
        lines = {exchange.line for exchange in session.exchanges}
        made = {line.key.content_hash for line in lines if line.key}
        if passed:
            with contextlib.suppress(AgentReplayError):  # An unreadable file stays as it is.
                self._note_unused(use, session, self._made - made)
                use.passed = True
        self._made |= made

    def _note_unused(self, use: Use, session: Session, made_by_others: set[str]) -> None:
        matcher = session.matcher
        used = {*matcher.used, *(exchange.line for exchange in session.exchanges)}
        for line in list(used):
            used.update(matcher.within(line))
        unused = {key: line for key, line in matcher.cassette.answers.items() if line not in used}
        for key, line in unused.items():
            use.unused.add(line_id(line))
            if key.content_hash in made_by_others and not key.parent:
                kept = [line, *matcher.within(line)]
                use.maybe_cached.update(map(line_id, kept))
        if unused:
            use.totals = msgspec.to_builtins(session.totals())


def _test(item: pytest.Item) -> Test:
    return str(item.path), names.name_in_module(item)
