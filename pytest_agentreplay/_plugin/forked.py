"""The feature for pytest-forked, whose child runs one test and then ends without a word.

Such a child is like an xdist worker: it decides its own calls, and sends a report.
"""

from __future__ import annotations

import os
from collections.abc import Generator

import pytest

from .options import NAME
from .report import Report


class ForkedTests:
    """Both ends: a child's report travels on pytest's own report of the test's set-up."""

    def __init__(self, report: Report) -> None:
        self._report = report
        self._parent = os.getpid()
        self._carrier: pytest.TestReport | None = None

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None]:
        if os.getpid() != self._parent:
            self._report.clear()  # The parent has all this.
            item.config.hook.pytest_agentreplay_forked()
        return (yield)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if os.getpid() != self._parent:
            # The first, so that the parent knows what happened before it hears of any outcome.
            self._carrier = self._carrier or report
            if report.when == "teardown":
                item.config.hook.pytest_agentreplay_reporting(session=item.session)
                setattr(self._carrier, NAME, self._report.encoded())
        return report

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if data := vars(report).pop(NAME, None):
            self._report.add(data)
        elif str(report.when) == "???" and not hasattr(report, "node"):  # Or its worker has told.
            self._report.evidence.doubts.add("a forked test crashed")
