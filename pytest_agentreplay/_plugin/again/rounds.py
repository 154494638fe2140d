"""The rounds in which tests are run again, each in a new process, until their results count.

A round settles nothing. Its evidence takes the place of that about the same tests, so the run still
has one verdict. Each round makes a service live or uses up a retry, and so the rounds end.
"""

from __future__ import annotations

import tempfile
from collections.abc import Generator
from copy import deepcopy
from pathlib import Path
from typing import Any

import msgspec
import pytest

from ..._engine.file import new_path
from ..._engine.sequences import SKIPPED, UNHEARD
from ..._support.figures import counted
from .. import options
from ..evidence import Results
from ..report import Report
from ..round_messages import (
    BEGAN,
    FIRST_FAILURES,
    FRESH_SINCE,
    ORDERS,
    OWN_DOLLARS,
    Attempts,
    Calls,
    Orders,
    first_failures,
)
from .results import HeldResults, read_reports


class Rounds:
    """The feature of the first process, or of its controller, that runs tests again."""

    def __init__(self, config: pytest.Config, report: Report, orders: Orders) -> None:
        self._config = config
        self._report = report
        self._orders = orders
        self._retries: int = config.option.agent_replay_retry
        self._services: dict[str, set[str]] = {}
        """Those that each test has had live."""
        self._rounds = 0
        self.results = HeldResults(config)

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        if node.gateway.spec.popen:  # Another machine has cassettes of its own.
            node.workerinput[BEGAN] = self._orders.began

    # Innermost, so that whatever else follows the tests sees their last results.
    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtestloop(self) -> Generator[None, object, object]:
        try:
            result = yield
            self._run_rounds()
            return result
        finally:
            self.results.release()

    def _run_rounds(self) -> None:
        first, orders = self._report.attempts, self._orders
        if not (first.stopped or first.unproven):
            return
        orders.fixtures, orders.first_failures = first.fixtures, first_failures(self._config)
        orders.fresh_since = self._config.stash.get(FRESH_SINCE, "")
        latest = first
        used: Calls = {}
        while (latest.stopped or latest.unproven) and self._has_money():
            tests = self._prepare(latest)
            report = self._run(tests) if tests else None
            if report is None:
                break
            latest = report.attempts
            used |= latest.used
            for path in latest.paid.keys() - latest.used.keys():
                used.pop(path, None)
            self._take_in(report, tests)
        # A test that had passed may have quoted an answer of a fixture which was then asked anew.
        paid = self._report.attempts.paid
        self._drop({path: paid[path] - calls for path, calls in used.items()}, are_waiting=False)
        self._tell()

    # Before a round

    def _prepare(self, latest: Attempts) -> set[str]:
        """Bring the orders and the cassettes up to date, and give the tests to run."""
        orders = self._orders
        tests = self._order_services(latest)
        rejected: Calls = {}
        for test, unproven in latest.unproven.items():
            attempt = orders.attempts.get(test, 1)
            if attempt > self._retries or test in latest.stopped:
                continue
            orders.attempts[test] = attempt + 1
            tests.add(test)
            rejected |= unproven.own
            for path, calls in unproven.of_fixtures.items():
                # An answer that has served others comes second, as it costs their calls too.
                if attempt > 1 or not unproven.own or not self._has_served_others(path):
                    rejected.setdefault(path, set()).update(calls)
        orders.reopened, orders.spent = set(), self._report.attempts.spent
        while due := self._fixtures_to_reopen(tests, rejected):
            orders.reopened |= due
            tests.update(*(orders.fixtures[path].users for path in due))
        self._drop(rejected, are_waiting=True)
        return tests

    def _order_services(self, latest: Attempts) -> set[str]:
        """Make live the services that have stopped tests, and give the tests that this helps."""
        orders, tests = self._orders, set[str]()
        live, not_resumed = deepcopy(orders.live), deepcopy(orders.not_resumed)
        for test, wanted in latest.stopped.items():
            for path, names in wanted.items():
                if not names <= not_resumed.get(path, set()):
                    orders.not_resumed.setdefault(path, set()).update(names & live.get(path, set()))
                    orders.live.setdefault(path, set()).update(names)
                    self._services.setdefault(test, set()).update(names)
                    tests.add(test)
        return tests

    def _has_served_others(self, fixture: str) -> bool:
        known = self._orders.fixtures.get(fixture)
        return known is not None and not known.users.isdisjoint(self._report.evidence.results.good)

    def _fixtures_to_reopen(self, tests: set[str], rejected: Calls) -> set[str]:
        """Those that will give new answers. All their tests quote those, and so must run."""
        orders = self._orders
        return {
            path
            for path, fixture in orders.fixtures.items()
            if path not in orders.reopened
            and (path in rejected or (path in orders.live and not tests.isdisjoint(fixture.users)))
        }

    def _drop(self, calls: Calls, *, are_waiting: bool) -> None:
        """Take calls out of their cassettes, and perhaps out of the `.new` files beside those."""
        from ..._cassette.changing import Effect, Removal, Revision, apply

        for name, dropped in calls.items():
            paths = [new_path(Path(name)), Path(name)] if are_waiting else [Path(name)]
            for path in filter(Path.exists, paths if dropped else ()):
                (applied,) = apply([Revision(path, "", dropped)])
                if applied.effect is Effect.UNCLAIMED:  # No test has passed with it.
                    (applied,) = apply([Removal(path)])
                if applied.problem:
                    self._report.tally.problems.append(applied.problem)

    def _money_left(self) -> float | None:
        limit = options.settings(self._config).budget
        if limit is None:
            return None
        return round(limit - self._report.update.spent - self._config.stash[OWN_DOLLARS](), 12)

    def _has_money(self) -> bool:
        left, update = self._money_left(), self._report.update
        update.is_over_budget |= left is not None and left <= 0
        return not update.is_over_budget

    # A round

    def _run(self, tests: set[str]) -> Report | None:
        from ..reruns import run_again

        config, orders = self._config, self._orders
        self._rounds += 1
        which = f" (round {self._rounds})" if self._rounds > 1 else ""
        self.results.say(f"running {counted(len(tests), 'test')} again{which} ")
        arguments = []
        if (left := self._money_left()) is not None:
            arguments.append(f"--agent-replay-budget={left:.12f}")
        if workers := getattr(config.option, "numprocesses", None):
            # The tests of a fixture must all find the state that it has set up.
            arguments.append(f"-n{1 if orders.reopened else min(workers, len(tests))}")
        with tempfile.TemporaryDirectory(prefix="agent-replay-") as folder:
            file, reports = Path(folder, "orders.json"), Path(folder, "reports.jsonl")
            orders.reports = str(reports)
            file.write_bytes(msgspec.json.encode(orders))
            rerun = run_again(config, tests, arguments=arguments, environment={ORDERS: str(file)})
            if rerun.trouble:
                problem = f"could not run {counted(len(tests), 'test')} again: {rerun.trouble}"
                self._report.tally.problems.append(problem)
                self._report.evidence.has_gaps = True
                return None
            self.results.replace(read_reports(config, reports))
        return rerun.report

    def _take_in(self, new: Report, tests: set[str]) -> None:
        """What a round has found replaces what was known of its tests, and adds to the rest."""
        report, orders = self._report, self._orders
        evidence, tally = report.evidence, report.tally
        for name in Results.__struct_fields__:
            getattr(evidence.results, name).difference_update(tests)
        again = {each.path for each in new.evidence.openings}
        evidence.openings[:] = [
            each
            for each in evidence.openings
            if each.test not in tests
            and not (each.path in again and (each.path in orders.reopened or not each.passed))
        ]
        for cause, who in list(tally.causes.items()):
            who[:] = [each for each in who if each not in tests and not _is_mended(cause, each)]
            if not who:
                del tally.causes[cause]
        tally.mendable -= tests
        new.attempts.fixtures = {
            path: each
            for path, each in new.attempts.fixtures.items()
            if path not in orders.fixtures
        }
        new.tally.unmade.clear()
        report.add(new.encoded())

    # Afterwards

    def _tell(self) -> None:
        notices, good = self._report.tally.notices, self._report.evidence.results.good
        for test, names in self._services.items():
            text = f"ran again with {' and '.join(sorted(names))} live, as a service may have state"
            notices.setdefault(text, []).append(test)
        for test, count in self._orders.attempts.items():
            text = f"passed after {count} attempts" if test in good else f"failed {count} attempts"
            notices.setdefault(text, []).append(test)

    def pytest_agentreplay_finished(self) -> None:
        """Note which tests fail on a fixture's new answers, since its cassette cannot tell."""
        config, report = self._config, self._report
        if not hasattr(config, "cache") or config.option.agent_replay_estimate:
            return
        before = first_failures(config)
        now = dict.fromkeys(report.attempts.failed_on_fixtures, self._orders.began) | before
        now = {
            test: since for test, since in now.items() if test not in report.evidence.results.good
        }
        if now != before:
            config.cache.set(FIRST_FAILURES, now)


def _is_mended(cause: str, who: str) -> bool:
    """Whether it is a fixture that was stopped, and so has run again with its tests."""
    return cause in (UNHEARD, SKIPPED) and who.startswith("fixture ")
