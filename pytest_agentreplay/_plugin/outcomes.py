"""The outcome of a refusal: it fails the phase that it happened in, or the run."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Generator, Iterator
from typing import Any

import pytest

from .._engine.session import Observer, Session, Setup
from .._support.errors import CassetteMiss, Refusal
from .report import Tally

Failed = pytest.fail.Exception


class Outcomes(Observer):
    """The feature that turns refusals into pytest's failures."""

    def __init__(self, tally: Tally) -> None:
        self._tally = tally
        self._unreported: list[Refusal] = []
        """The first refusal of each cassette, and those outside any, until a report has them."""
        self._failure: BaseException | None = None
        self._quiet = contextlib.ExitStack()

    def pytest_agentreplay_opening(self, setup: Setup) -> None:
        setup.observers.append(self)

    def refused(self, session: Session, refusal: Refusal) -> None:
        if refusal is session.refusals[0]:
            self._unreported.append(refusal)
        # Only now, since pytest 8 puts a hook of its own in place for each phase.
        in_a_thread = threading.current_thread() is not threading.main_thread()
        if in_a_thread and getattr(threading.excepthook, "__module__", "") != __name__:
            self._quiet.enter_context(_quiet_threads())

    def note_outside(self, refusal: Refusal) -> None:
        self._tally.missed += isinstance(refusal, CassetteMiss)
        self._unreported.append(refusal)

    def pytest_agentreplay_forked(self) -> None:
        self._unreported.clear()

    def pytest_agentreplay_reporting(self, session: pytest.Session) -> None:
        self._tally.unreported |= dict.fromkeys(map(str, self._unreported))
        if self._tally.unreported and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def fail_for(self, refusals: list[Refusal]) -> None:
        __tracebackhide__ = True
        if not refusals:
            return
        self._unreported[:] = [each for each in self._unreported if each not in refusals]
        more = f"\n  After it, {len(refusals) - 1} more failed too." if refusals[1:] else ""
        self._failure = Failed(f"{refusals[0]}{more}", pytrace=False)
        raise self._failure from None

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        """For a `TestCase`, pytest puts what unittest saw, such as a skip, in place of ours."""
        failure, self._failure = self._failure, None
        self._quiet.close()
        report = yield
        replaced = failure and (call.excinfo is None or call.excinfo.value is not failure)
        if replaced and not hasattr(report, "wasxfail"):
            report.outcome, report.longrepr = "failed", str(failure)
        return report


@contextlib.contextmanager
def _quiet_threads() -> Iterator[None]:
    """A miss that ends a thread fails the test, so its traceback would only be noise."""
    outer = threading.excepthook

    def excepthook(arguments: Any) -> None:
        if not isinstance(arguments.exc_value, Refusal):
            outer(arguments)

    threading.excepthook = excepthook
    try:
        yield
    finally:
        if threading.excepthook is excepthook:
            threading.excepthook = outer
