"""The census of a prune: which tests exist, and what casts doubt on the whole run."""

from __future__ import annotations

import os
from collections.abc import Generator

import pytest

from ..._support.errors import AgentReplayError
from ..._support.model import Mode
from .. import names
from ..coverage import Coverage, is_for_vcr
from ..evidence import Evidence


class CensusTaker:
    """The feature that adds to the evidence what is collected."""

    def __init__(self, coverage: Coverage, evidence: Evidence) -> None:
        self._coverage = coverage
        self._evidence = evidence
        self._census = evidence.census

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        report = yield
        if not report.passed:
            self._census.partial.add(str(collector.path))
        elif isinstance(collector, pytest.Module):
            self._census.modules.add(str(collector.path))
        return report

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self._evidence.doubts.add("there was an error in collection")

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        coverage = self._coverage
        try:
            setting, plan = coverage.from_markers(item)[1].dir, coverage.plan(item)
            is_covered = plan is not None and plan.mode is not Mode.OFF
        except AgentReplayError:  # A bad marker fails its own test.
            setting, is_covered = coverage.project.dir, True
        test = str(item.path), names.owner(item, setting)
        self._census.tests.add(test)
        used = map(names.plain_name, getattr(item, "fixturenames", ()))
        self._census.users.update((name, test) for name in used)
        path = names.of_test(item, setting)
        self._census.owned.add(str(path))
        if is_covered and not os.path.lexists(path):
            self._census.bare.add(test)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        """What fails one test of a half-moved suite lets others pass without their calls."""
        report = yield
        if report.failed and is_for_vcr(item):
            self._evidence.doubts.add("a test with the vcr marker failed")
        return report

    def pytest_keyboard_interrupt(self) -> None:
        if not self._evidence.doubts:  # pytest also interrupts itself after an error in collection.
            self._evidence.doubts.add("the run was interrupted")
