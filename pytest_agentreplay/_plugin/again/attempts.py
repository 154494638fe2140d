"""One attempt at each test: what its cassettes are told, and what a further attempt would need."""

from __future__ import annotations

import contextlib
from collections.abc import Generator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pytest
from msgspec import Struct

from ..._cassette.stamps import Stamp, stamp, stamps
from ..._engine.calls import Origin
from ..._engine.file import Renewal
from ..._engine.sequences import Sequences
from ..._engine.session import Observer, Session, Setup
from ..._support.errors import AgentReplayError
from ..._support.model import Mode
from ..cassettes import Cassettes
from ..commands import UPDATE
from ..evidence import Opening
from ..report import Report
from ..round_messages import HELD_BACK, Fixture, Orders, Unproven, first_failures
from ..scopes import WideFixture

_UNPROVEN = "failed on answers with which it has never passed"


class _Open(Struct, eq=False):
    """The cassette of a test or of a wide fixture."""

    setup: Setup
    fixture: WideFixture | None
    is_fresh: bool
    session: Session | None = None
    """Known from its first call."""

    @property
    def path(self) -> str:
        return str(self.setup.file.path)


class Attempting(Observer):
    """The feature that sets up each attempt, and holds back a failure that another may mend.

    `orders` are the run's own, or those of the round that this process runs. Only a process that
    `holds_back` has a controller which will run its tests again.
    """

    def __init__(
        self, cassettes: Cassettes, report: Report, orders: Orders, *, holds_back: bool
    ) -> None:
        self._cassettes = cassettes
        self._config = cassettes.config
        self._report = report
        self._orders = orders
        self._holds_back = holds_back
        self._is_a_round = bool(orders.reports)
        self._retries: int = self._config.option.agent_replay_retry
        self._fixtures: dict[Path, _Open] = {}
        self._own: _Open | None = None
        self._met: dict[_Open, None] = {}
        """The fixtures that the running test has used or torn down."""
        self._hint = ""

    # The cassettes

    @pytest.hookimpl(tryfirst=True)  # An update chooses its file by the mode.
    def pytest_agentreplay_opening(
        self, setup: Setup, node: Any, fixture: WideFixture | None
    ) -> None:
        if setup.mode is Mode.OFF:
            return
        opened = _Open(setup, fixture, setup.mode is Mode.FRESH)
        setup.observers.append(self)
        setup.sequences = Sequences(
            is_of_a_test=True,
            live=self._orders.live.get(opened.path, ()),
            not_resumed=self._orders.not_resumed.get(opened.path, ()),
            attempted_since=self._orders.began if self._is_a_round else "",
            fixtures=partial(self._sequences_around, node, setup.file.path),
            may_renew=partial(self._may_go_live, opened) if fixture else None,
        )
        if fixture:
            self._fixtures[setup.file.path] = opened
        else:
            self._own = opened
        if self._is_a_round:
            self._follow_orders(opened, node)

    def need(self, session: Session) -> None:
        """Note the session of a cassette, now that it has a call."""
        opened = self._fixtures.get(session.path) if session.is_wide else self._own
        if opened and not session.closed:  # Or else the call has outlived its test.
            opened.session = session

    def _follow_orders(self, opened: _Open, node: Any) -> None:
        """A round has only some of the tests, so the first process has judged each fixture."""
        setup, fixture, orders = opened.setup, opened.fixture, self._orders
        tests = [item.nodeid for item in fixture.users] if fixture else [node.nodeid]
        is_reopened = not fixture or opened.path in orders.reopened
        if is_reopened:
            setup.attempt = max((orders.attempts.get(test, 1) for test in tests), default=1)
        if is_reopened and setup.mode is Mode.AUTO and setup.mode.may_record:
            setup.mode = Mode.RECORD
        if opened.path in orders.spent and setup.settings.budget is not None:
            left = max(setup.settings.budget - orders.spent[opened.path], 0.0)
            setup.settings = replace(setup.settings, budget=left)
        if fixture and (known := orders.fixtures.get(opened.path)):
            fixture.runs_whole = known.is_renewable
            if known.is_fresh:
                setup.mode, fixture.is_held_back = Mode.FRESH, False

    def _around(self, node: Any) -> list[_Open]:
        if not any(each.session for each in self._fixtures.values()):
            return []  # Most fixtures make no call, and this is asked for every call of a test.
        found = map(self._fixtures.get, self._cassettes.fixtures_around(node))
        return [each for each in found if each and each.session]

    def _sequences_around(self, node: Any, but: Path) -> list[Sequences]:
        return [each.setup.sequences for each in self._around(node) if each.setup.file.path != but]

    def _may_go_live(self, opened: _Open) -> bool:
        """Whether a fixture's service may be recorded anew. Mode `auto` allows it only a retry."""
        is_asked = opened.setup.mode is not Mode.AUTO or self._is_a_round
        return self._is_new(opened) or (is_asked and self._is_whole(opened))

    def _is_whole(self, opened: _Open) -> bool:
        return bool(opened.fixture and opened.fixture.runs_whole)

    def _is_new(self, opened: _Open) -> bool:
        """Whether this run has recorded all of it, so that no test of another run quotes it."""
        file = opened.setup.file
        lines = *file.cassette.calls, *file.outdated
        is_first = file.renewal is not Renewal.FRESH or not file.path.exists()
        return is_first and all(line.at >= self._orders.began for line in lines)

    def pytest_agentreplay_witnessed(self, session: Session, opening: Opening) -> None:
        opened = self._fixtures.get(session.path) or self._own
        if not (opened and opened.session is session and opening.renewal is Renewal.UPDATE):
            return
        if superseded := stamps(opened.setup.sequences.superseded()) - opening.waiting:
            opening.outdated |= superseded
            opening.maybe_cached -= superseded
            if opened.fixture and not opened.fixture.may_renew():
                opening.passed = False  # A test that is not in this run quotes the old answers.

    @pytest.hookimpl(trylast=True)
    def pytest_agentreplay_closed(self, session: Session, passed: bool) -> None:
        fixture = self._fixtures.pop(session.path, None)
        opened = fixture or self._own
        if not (opened and opened.session is session):
            return
        if fixture:
            self._met[fixture] = None
        if not session.mode.may_record:
            return
        found, calls = self._report.attempts, session.calls()
        if fixture and fixture.fixture:
            with contextlib.suppress(AgentReplayError):  # The test has said that it is unreadable.
                users = {item.nodeid for item in fixture.fixture.users}
                is_renewable = self._is_whole(fixture) or self._is_new(fixture)
                found.fixtures[opened.path] = Fixture(users, is_renewable, opened.is_fresh)
        if session.settings.budget is not None:
            from ..._api.budget import CassetteBudget

            for observer in opened.setup.observers:
                if isinstance(observer, CassetteBudget):
                    found.spent[opened.path] = observer.own_dollars()
        if self._retries and opened.setup.file.renewal is Renewal.NONE:
            paid = stamps(call.line for call in calls if call.recorded)
            found.paid.setdefault(opened.path, set()).update(paid)
            if passed:
                found.used.setdefault(opened.path, set()).update(stamps(session.used()))

    # The tests

    def pytest_runtest_logstart(self) -> None:
        self._own, self._met, self._hint = None, {}, ""

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self) -> Generator[None]:
        """Check the sequences, also after a failure, which a skipped write may have caused."""
        __tracebackhide__ = True
        try:
            return (yield)
        finally:
            if self._own and self._own.session:
                self._own.session.check_sequences()

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        found, test = self._report.attempts, item.nodeid
        if not report.passed:
            self._met |= dict.fromkeys(self._around(item))
            is_stopped = self._note_stops(test)
            may_retry = report.failed and not is_stopped and self._note_unproven(item)
            if self._holds_back and (is_stopped or may_retry):
                setattr(report, HELD_BACK, report.outcome)
                report.outcome = "rerun"  # type: ignore[assignment]
        elif report.when == "teardown" and test in found.unproven:
            self._note_unproven(item)  # The teardown may have made calls too.
        if report.when == "teardown" and self._hint:
            self._report.tally.notices.setdefault(self._hint, []).append(test)
        return report

    def _opened(self) -> list[_Open]:
        return [each for each in (self._own, *self._met) if each and each.session]

    def _note_stops(self, test: str) -> bool:
        """Whether a call was held back, as its service must be live from the start."""
        opened = self._opened()
        paths = {each.setup.sequences: each.path for each in (*opened, *self._fixtures.values())}
        stopped = self._report.attempts.stopped
        for each in opened:
            for owner, service in each.setup.sequences.wanted:
                if owner in paths:
                    stopped.setdefault(test, {}).setdefault(paths[owner], set()).add(service)
        return test in stopped

    def _note_unproven(self, item: pytest.Item) -> bool:
        """Whether the test is to be retried. If it might be with the flag, the summary says so."""
        opened, found, test = self._opened(), self._report.attempts, item.nodeid
        sessions = [each.session for each in opened if each.session]
        if any(each.refusals for each in sessions) or self._config.option.agent_replay_estimate:
            return False
        unproven, is_out_of_reach = Unproven(), False
        for each in opened:
            calls = self._unproven_in(each, test)
            if calls and each.fixture:
                found.failed_on_fixtures.add(test)
                if self._is_whole(each) or min(calls.values()) >= self._orders.began:
                    unproven.of_fixtures[each.path] = set(calls)
                else:
                    is_out_of_reach = True
            elif calls:
                unproven.own[each.path] = set(calls)
        may_record = all(each.mode.may_record for each in sessions)
        if unproven == Unproven():
            if is_out_of_reach:
                step = "run all the tests of their fixture with --agent-replay-retry=2"
                self._hint = f"{_UNPROVEN}. To ask anew, {step}"
            return False
        if self._retries and may_record and (self._holds_back or self._is_a_round):
            found.unproven[test] = unproven
            return True
        if not self._config.option.agent_replay_rerun:
            step = "add" if may_record else f"run with {UPDATE}"
            self._hint = f"{_UNPROVEN}. To ask anew, {step} --agent-replay-retry=2"
        return False

    def _unproven_in(self, opened: _Open, test: str) -> dict[Stamp, str]:
        """The answers of one cassette with which the test has never passed, and their dates."""
        session = opened.session
        assert session
        calls = [call for call in session.calls() if call.origin is not Origin.GIVEN]
        if not calls or opened.setup.file.renewal is Renewal.DRAFT:
            return {}
        finishes = session.cassette().finishes
        passed = max((line.at for line in finishes), default="")
        runs = {line.run for line in finishes}
        # A fixture's cassette is finished whatever became of its tests.
        failures = self._orders.first_failures or first_failures(self._config)
        since = failures.get(test, self._orders.began)
        found = {}
        for call in calls:
            line = call.line
            is_unfinished = line.at > passed and line.run not in runs
            is_new_to_it = opened.fixture is not None and line.at >= since
            if call.origin is Origin.LIVE or is_unfinished or is_new_to_it:
                found[stamp(line)] = line.at or self._orders.began
        is_all_trouble = all(call.line.provisional for call in calls if stamp(call.line) in found)
        return {} if is_all_trouble and not self._retries else found  # Any run asks those anew.
