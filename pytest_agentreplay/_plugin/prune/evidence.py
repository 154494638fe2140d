"""The evidence for pruning: which tests exist and which calls they use. It judges nothing."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Generator
from typing import Any

import pytest

from ..._cassette.lines import Line
from ..._engine.runtime import runtime
from ..._engine.session import Session, Setup
from ..._support.errors import AgentReplayError
from ..._support.model import Mode
from .. import names
from ..coverage import Coverage, is_for_vcr
from ..report import Evidence, LineId, Test, Use
from ..spending import totals_of


def line_id(line: Line) -> LineId:
    """A key alone may pass to another line, when one is recorded again or renumbered."""
    return line.name, line.run, line.seq


class EvidenceCollector:
    """The feature that notes what is collected, what passes, and which lines are used."""

    def __init__(self, coverage: Coverage, evidence: Evidence) -> None:
        self._coverage = coverage
        self._evidence = evidence
        self._open: dict[str, Use] = {}
        self._called: set[pytest.Item] = set()
        self._running: pytest.Item | None = None
        self._made: set[str] = set()
        if runtime.project:
            evidence.by_hand = runtime.project.opened_by_hand

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        report = yield
        if not report.passed:
            self._evidence.partial.add(str(collector.path))
        elif isinstance(collector, pytest.Module):
            self._evidence.modules.add(str(collector.path))
        return report

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self._evidence.doubts.add("there was an error in collection")

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        test = _test(item)
        self._evidence.tests.add(test)
        used = map(names.plain_name, getattr(item, "fixturenames", ()))
        self._evidence.users.update((name, test) for name in used)
        coverage = self._coverage
        try:
            setting, plan = coverage.from_markers(item)[1].dir, coverage.plan(item)
            is_covered = plan is not None and plan.mode is not Mode.OFF
        except AgentReplayError:  # A bad marker fails its own test.
            setting, is_covered = coverage.project.dir, True
        path = names.of_test(item, setting)
        self._evidence.owned.add(str(path))
        if is_covered and not os.path.lexists(path):
            self._evidence.bare.add(test)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None]:
        """A test shows nothing about its cassette if another recorder took its calls."""
        with runtime.if_bypassed(lambda: self._evidence.failed.add(_test(item))):
            return (yield)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        """What fails one test of a half-moved suite lets others pass without their calls."""
        report = yield
        if report.failed and is_for_vcr(item):
            self._evidence.doubts.add("a test with the vcr marker failed")
        return report

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, Any, Any]:
        self._running = item
        return (yield)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        item = self._running
        if not (item and report.nodeid == item.nodeid and _test(item) in self._evidence.opened):
            return  # A test that is left alone, or a worker's report on the controller.
        if report.skipped:
            self._evidence.skipped.add(_test(item))
        if not report.passed:
            self._evidence.failed.add(_test(item))
        elif report.when == "call":
            self._called.add(item)
        elif report.when == "teardown" and item in self._called:
            self._evidence.passed.add(_test(item))

    def pytest_keyboard_interrupt(self) -> None:
        if not self._evidence.doubts:  # pytest also interrupts itself after an error in collection.
            self._evidence.doubts.add("the run was interrupted")

    def pytest_agentreplay_opening(self, setup: Setup, node: Any) -> None:
        self._evidence.owned.add(path := str(setup.file.path))
        if setup.mode is Mode.OFF:
            return
        if isinstance(node, pytest.Item):
            self._evidence.opened.add(_test(node))
        self._open[path] = use = Use(path, setup.owner, str(node.path))
        self._evidence.uses.append(use)

    def pytest_agentreplay_closed(self, session: Session, passed: bool) -> None:
        use = self._open.pop(str(session.path), None)
        if use is None:
            return
        made = {call.line.key.content_hash for call in session.calls() if call.line.key}
        if passed:
            with contextlib.suppress(AgentReplayError):  # An unreadable file stays as it is.
                _note_unused(use, session, self._made - made)
                use.passed = True
        self._made |= made


def _note_unused(use: Use, session: Session, made_by_others: set[str]) -> None:
    cassette, used = session.cassette(), session.used()
    used.update([inner for line in used for inner in cassette.within(line)])
    for key, line in cassette.answers.items():
        if line not in used:
            use.unused.add(line_id(line))
            if key.content_hash in made_by_others and not key.parent:
                use.maybe_cached.update(map(line_id, [line, *cassette.within(line)]))
    if use.unused:
        use.totals = totals_of(session)


def _test(item: pytest.Item) -> Test:
    return str(item.path), names.name_in_module(item)
