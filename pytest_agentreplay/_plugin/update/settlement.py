"""The settlement of an update, by the controller, once every outcome is known.

A test's new calls are taken in if it passed. A call is dropped only if all that might make it
passed. Tests quote their fixtures' answers, so a fixture is renewed only together with its tests.
"""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import pytest

from ..._engine.file import new_path
from ..._engine.settling import Settlement, remove_bare_copy, remove_settled, settle
from ..._support.errors import AgentReplayError
from ..._support.figures import counted
from ..._support.printable import printable, shown
from ..options import NAME
from ..report import Opening, Report
from ..summary import cut
from . import changes


class UpdateSettlement:
    """The feature that rewrites the cassettes of an update, and sums it up."""

    def __init__(self, config: pytest.Config, report: Report) -> None:
        self._config = config
        self._report = report
        self._outcomes: dict[str, list[set[str]]] = defaultdict(list)
        """For each attempt at a test, its phases that passed and its other outcomes."""
        self._has_crashed = False
        self._updated = self._dropped = 0
        self._notes: list[str] = []

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        attempts = self._outcomes[report.nodeid]
        if report.when == "setup" or not attempts:
            attempts.append(set())
        attempts[-1].add(str(report.when) if report.passed else report.outcome)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any, error: object) -> None:
        self._has_crashed |= bool(error) or NAME not in getattr(node, "workeroutput", ())

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self) -> None:
        self._report.evidence.uses.clear()  # A prune in the same run is left the orphans.

    def pytest_agentreplay_finished(self, session: pytest.Session) -> None:
        tally, accepted = self._report.tally, self._accepted()
        for path, openings in sorted(self._openings.items()):
            tally.written.discard(path)
            try:
                if path in accepted:
                    self._settle(Path(path), openings, accepted)
                    continue
            except AgentReplayError as error:
                tally.problems.append(str(error))
                session.exitstatus = session.exitstatus or pytest.ExitCode.TESTS_FAILED
            remove_bare_copy(Path(path))
            if any(each.takes_new for each in openings) and new_path(Path(path)).exists():
                tally.unaccepted.add(path)

    @pytest.hookimpl(trylast=True)
    def pytest_terminal_summary(self, terminalreporter: Any, exitstatus: int) -> None:
        terminalreporter.section("agent-replay: update")
        for line in self._lines(exitstatus):
            terminalreporter.line(printable(line))

    def _lines(self, status: int) -> Iterator[str]:
        found, verbose = self._report.update.changes, self._config.option.verbose > 0
        yield from changes.listed(found, verbose=verbose)
        yield from cut(self._notes, 3, verbose=verbose)
        if len(found) > 1:
            yield f"in all {changes.size_of(changes.total(found.values()))}"
        if self._updated:
            dropped = counted(self._dropped, "dead call")
            yield f"updated {counted(self._updated, 'cassette')}, and removed {dropped}"
        if waiting := len(self._report.tally.unaccepted):
            yield (
                f"did not update {counted(waiting, 'cassette')}. The old recordings still replay, "
                "and the next update goes on from what was paid for"
            )
        elif not self._updated:
            yield "no cassette was updated" if status else "nothing to update"

    def _accepted(self) -> set[str]:
        """The cassettes that may be rewritten. One that may not holds back all that quote it."""
        openings = self._openings
        pending = {path for path, each in openings.items() if any(o.takes_new for o in each)}
        accepted = {
            path
            for path, each in openings.items()
            if any(o.passed and (not o.test or self._has_passed(o.test)) for o in each)
        }
        in_the_way: set[str] = set()

        def is_held(path: str) -> bool:
            if any(each.fixtures & pending - accepted for each in openings[path]):
                return True
            if openings[path][0].test or path not in pending:
                return False
            users = self._users(path)
            if not any(each.outdated for each in openings[path]):
                return not any(map(self._has_passed, users))
            left = {user for user in users if not self._is_renewed(user, accepted)}
            in_the_way.update(user for user in left if not self._has_passed(user))
            return bool(left) or self._has_crashed

        while held := set(filter(is_held, accepted)):
            accepted -= held
        self._report.tally.in_the_way += sorted(in_the_way)
        return accepted

    def _settle(self, path: Path, openings: list[Opening], accepted: set[str]) -> None:
        used, unused, outdated, waiting, cached = (
            set().union(*(getattr(each, name) for each in openings))
            for name in ("used", "unused", "outdated", "waiting", "maybe_cached")
        )
        takes_new = any(each.takes_new for each in openings)
        if not takes_new and not (unused | waiting) - used:
            return
        doubt = self._doubt(path, openings, accepted)
        if not takes_new and not doubt:
            remove_settled(path)
        dead = (unused - used) - waiting
        spared = dead - (outdated if takes_new else set()) if doubt else dead & cached
        if spared:
            why = doubt or "an earlier test made the same, and may have filled a cache"
            self._notes.append(
                f"kept {counted(len(spared), 'unused call')} in {shown(path)}: {why}"
            )
        dropped, totals = (dead - spared) | (waiting - used), None if doubt else openings[0].totals
        keeps_new = bool(doubt and waiting - used)
        gone = settle(path, Settlement(openings[0].owner, dropped, takes_new, keeps_new, totals))
        if gone is not None:
            self._updated += 1
            self._dropped += gone
            if path.exists():
                self._report.tally.written.add(str(path))
            else:
                self._notes.append(f"removed {shown(path)}: none of its calls is made any more")

    def _doubt(self, path: Path, openings: list[Opening], accepted: set[str]) -> str:
        """Why a call that this run did not make may still be needed."""
        real = os.path.realpath(path)
        if path.is_symlink() or real in self._linked or real in self._report.update.by_hand:
            return "it is shared, by a link or through use_cassette"
        if any(each.is_bypassed for each in openings):
            return "another recorder took calls of its test"
        if not all(each.passed for each in openings):
            return "it did not pass every time"
        if test := openings[0].test:
            return "" if self._has_always_passed(test) else "it did not pass every time"
        if self._has_crashed or not any(each.is_whole for each in openings):
            return "only some of the tests in its fixture's scope ran"
        users = self._users(str(path))
        if all(self._has_always_passed(u) and self._is_renewed(u, accepted) for u in users):
            return ""
        return "not all of its fixture's tests passed"

    def _has_passed(self, test: str) -> bool:
        return self._outcomes.get(test, [])[-1:] == [_PASSED]

    def _has_always_passed(self, test: str) -> bool:
        return self._has_passed(test) and all(each == _PASSED for each in self._outcomes[test])

    def _is_renewed(self, test: str, accepted: set[str]) -> bool:
        """Whether it will replay with its fixtures' new answers."""
        opening = self._of_test.get(test)
        if self._has_passed(test):
            return opening is None or opening.path in accepted
        outcomes = self._outcomes.get(test, [set()])[-1] - _PASSED
        return outcomes == {"skipped"} and not (opening and opening.existed)

    def _users(self, path: str) -> set[str]:
        return self._seen_users[path].union(*(each.users for each in self._openings[path]))

    @cached_property
    def _openings(self) -> dict[str, list[Opening]]:
        found: dict[str, list[Opening]] = {}
        for opening in self._report.update.openings:
            found.setdefault(opening.path, []).append(opening)
        return found

    @cached_property
    def _of_test(self) -> dict[str, Opening]:
        return {each.test: each for each in self._report.update.openings}

    @cached_property
    def _seen_users(self) -> dict[str, set[str]]:
        found = defaultdict(set)
        for opening in self._report.update.openings:
            for fixture in opening.fixtures:
                found[fixture].add(opening.test)
        return found

    @cached_property
    def _linked(self) -> set[str]:
        folders = {Path(path).parent for path in self._openings}
        beside = (path for folder in folders for path in folder.glob("*.jsonl"))
        return {os.path.realpath(path) for path in beside if path.is_symlink()}


_PASSED = {"setup", "call", "teardown"}
