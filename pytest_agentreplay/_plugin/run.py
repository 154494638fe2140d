"""The feature that runs the tests: a cassette for each, and no pass after a miss."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Generator
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

import pytest

from .._api.replay import Replay
from .._cassette.reading import MARKER
from .._clients.adapters import own_marks
from .._engine.session import Session, files_are_real
from .._support.errors import AgentReplayError, AgentReplayWarning
from .._support.model import Mode
from . import names
from .cassettes import Cassettes, RunningTest, is_opened_by_hand
from .coverage import Plan, is_marked
from .fixtures.fresh import FreshFixtures
from .fixtures.wide import WideFixtures
from .outcomes import Failed, Outcomes
from .report import Report
from .watchdog import Watchdog

if TYPE_CHECKING:
    from .._clients.proxy.serving import Proxy

_NOTHING = (
    "marked, but made no call. "
    "If it does call a model, look for a cache, a child process or a native client"
)


class Run:
    """A pytest run, as it goes from one phase of a test to the next."""

    def __init__(
        self,
        cassettes: Cassettes,
        report: Report,
        fixtures: WideFixtures,
        fresh: FreshFixtures,
        outcomes: Outcomes,
        watchdog: Watchdog,
    ) -> None:
        self.report = report
        self._cassettes = cassettes
        self._coverage = cassettes.coverage
        self._fixtures = fixtures
        self._fresh = fresh
        self._outcomes = outcomes
        self._watchdog = watchdog

    def replay_for(self, item: pytest.Item) -> Replay:
        """The fixture. A test may ask for it late, through `request.getfixturevalue`."""
        test = self._running(item)
        if test.session is None:
            self._begin(test, self._coverage.plan(item, asked=True))
        assert test.cassette
        return test.cassette.replay

    def shared_proxy(self) -> AbstractContextManager[Proxy]:
        from .shared_proxy import ProxyForTests

        return ProxyForTests(self._cassettes, self.report.tally).running()

    def cover(self, item: pytest.Item) -> None:
        """A fixture may have marked the test since its set-up began."""
        test = self._running(item)
        try:
            if test.session is None and (plan := self._coverage.plan(item)):
                self._begin(test, plan)
        except AgentReplayError as error:
            raise Failed(str(error), pytrace=False) from None

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None]:
        self._end(passed=False)  # Only if the last test never got to its teardown.
        test = self._running(item)
        try:
            self._begin(test, self._coverage.plan(item))
        except AgentReplayError as error:
            test.bad_marker = str(error)
        yield from self._checked(test, lambda failed: None)

    @pytest.hookimpl(specname="pytest_runtest_setup", tryfirst=True)
    def pytest_runtest_setup_refusing(self) -> None:
        """Not from the wrapper: other plugins' teardown counts on their set-up having begun."""
        if self._cassettes.test and self._cassettes.test.bad_marker:
            raise Failed(self._cassettes.test.bad_marker, pytrace=False)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None]:
        def check_all_used(failed: bool) -> None:
            # A `TestCase` raises nothing here. pytest keeps its failure or skip for the report.
            failed = failed or bool(getattr(item, "_excinfo", None))
            if test.cassette and not failed:
                test.cassette.script.check_all_used(test.cassette.session)
            if test.session and _must_use_all(test.session) and not failed:
                test.session.check_all_used(teardown_too=False)

        test = self._running(item)
        test.called = True
        self.cover(item)
        if test.session and files_are_real():
            test.session.prepare()
        yield from self._checked(test, check_all_used)
        test.is_served = self._fixtures.have_called_for(test.item)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_teardown(self, item: pytest.Item) -> Generator[None]:
        def end(failed: bool) -> None:
            passed = test.passed and test.called and not failed
            if test.cassette and passed:
                test.cassette.script.check_all_used(test.cassette.session)
            if test.session and _must_use_all(test.session) and passed:
                test.session.check_all_used()
            self._end(passed=passed)

        test = self._running(item)
        if test.session:
            test.session.begin_teardown()
        yield from self._checked(test, end)
        for warning in test.session.warnings if test.session else ():
            if not warning.endswith(MARKER):  # The summary tells of it once, with its remedy.
                warnings.warn(warning, AgentReplayWarning, stacklevel=1)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if self._cassettes.test and not report.passed:
            self._cassettes.test.passed = False
        return report

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None]:
        """After an interrupt, pytest tears fixtures down here."""
        try:
            return (yield)
        finally:
            self._end(passed=False)
            self._fixtures.finish()
            self._cassettes.journal.flush()
            session.config.hook.pytest_agentreplay_reporting(session=session)
            session.config.hook.pytest_agentreplay_finished(session=session)
            self.report.finish(session.config)

    def _running(self, item: pytest.Item) -> RunningTest:
        test = self._cassettes.test = self._cassettes.test or RunningTest(item)
        return test

    def _begin(self, test: RunningTest, plan: Plan | None) -> None:
        if plan:
            owner = names.owner(test.item, plan.settings.dir)
            path = names.of_test(test.item, plan.settings.dir, owner)
            test.cassette = self._cassettes.open(path, plan, test.item, owner)
            self._fixtures.share_secrets_with(test.cassette.session)
            self._fresh.hold_back(test.item, test.cassette.session)
        test.exit.enter_context(own_marks())
        test.exit.enter_context(self._cassettes.entered(test.session))

    def _end(self, *, passed: bool) -> None:
        test, self._cassettes.test = self._cassettes.test, None
        if test is None:
            return
        test.exit.close()
        if test.cassette:
            if passed and _captured_nothing(test, test.cassette.session):
                test.cassette.session.notice(_NOTHING)
            accept = not self._fresh.waits_for(test.item)
            self._cassettes.close(test.cassette, test.item, passed=passed, accept=accept)

    def _checked(self, test: RunningTest, then: Callable[[bool], None]) -> Generator[None]:
        """Run a phase, and fail it for the first miss, whatever became of that exception."""
        __tracebackhide__ = True
        try:
            with self._watchdog.phase():
                yield
        except (KeyboardInterrupt, pytest.exit.Exception):
            raise
        except BaseException:
            self._conclude(test, then, failed=True)
            raise
        self._conclude(test, then, failed=False)

    def _conclude(self, test: RunningTest, then: Callable[[bool], None], *, failed: bool) -> None:
        __tracebackhide__ = True
        refusals = self._fixtures.refusals_for(test.item, failed=failed)
        then(failed or bool(refusals))
        if test.session:
            own, test.reported = test.session.refusals[test.reported :], len(test.session.refusals)
            # What follows a failure that was already reported is only its echo.
            refusals += own if len(own) == test.reported else []
        self._outcomes.fail_for(refusals)


def _must_use_all(session: Session) -> bool:
    return session.settings.all_used and not is_opened_by_hand(session)


def _captured_nothing(test: RunningTest, session: Session) -> bool:
    """A flag covers every test, so only one that asks for a cassette is expected to call."""
    is_silent = not (session.sent or session.calls() or session.has_a_source() or test.is_served)
    return is_silent and session.mode is not Mode.OFF and is_marked(test.item)
