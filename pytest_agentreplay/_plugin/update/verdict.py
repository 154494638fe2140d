"""The verdict on an update: which cassettes may be rewritten, and which of their calls are dead.

A test's new calls are taken in if it passed. A call is dropped only if all that might make it
passed. Tests quote their fixtures' answers, so a fixture is renewed only together with its tests.
"""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from ..report import Opening, Update

Attempt = set[str]
"""The phases of one run of a test that passed, and its other outcomes."""
_PASSED = {"setup", "call", "teardown"}


class Verdict:
    """The evidence of all workers, set against the outcomes of the tests."""

    def __init__(
        self, update: Update, attempts: Mapping[str, Sequence[Attempt]], *, has_crashed: bool
    ) -> None:
        self._attempts = attempts
        self._has_crashed = has_crashed
        self._of_test = {each.test: each for each in update.openings}
        self._users: dict[str, set[str]] = defaultdict(set)
        self.openings: dict[str, list[Opening]] = {}
        """By path."""
        for opening in update.openings:
            self.openings.setdefault(opening.path, []).append(opening)
            self._users[opening.path] |= opening.users
            for fixture in opening.fixtures:
                self._users[fixture].add(opening.test)
        folders = {Path(path).parent for path in self.openings}
        links = (path for each in folders for path in each.glob("*.jsonl") if path.is_symlink())
        self._shared = update.by_hand | set(map(os.path.realpath, links))
        self._pending = {each.path for each in update.openings if each.takes_new}
        self.in_the_way: set[str] = set()
        """The tests that kept a fixture from being renewed."""
        self.accepted = {
            each.path
            for each in update.openings
            if each.passed and (not each.test or self._has_passed(each.test))
        }
        while held := set(filter(self._is_held, self.accepted)):
            self.accepted -= held

    def doubt(self, path: str) -> str:
        """Why a call that this run did not make may still be needed."""
        openings = self.openings[path]
        test = openings[0].test
        if os.path.realpath(path) in self._shared:
            return "it is shared, by a link or through use_cassette"
        if any(each.is_bypassed for each in openings):
            return "another recorder took calls of its test"
        if not all(each.passed for each in openings) or (test and not self._always_passed(test)):
            return "it did not pass every time"
        if test:
            return ""
        if self._has_crashed or not any(each.is_whole for each in openings):
            return "only some of the tests in its fixture's scope ran"
        if all(self._always_passed(user) and self._is_renewed(user) for user in self._users[path]):
            return ""
        return "not all of its fixture's tests passed"

    def _is_held(self, path: str) -> bool:
        """A cassette that is not rewritten holds back all that quote it, or that it quotes."""
        openings, users = self.openings[path], self._users[path]
        if any((each.fixtures & self._pending) - self.accepted for each in openings):
            return True
        if openings[0].test or path not in self._pending:
            return False
        if not any(each.outdated for each in openings):  # Its old answers can stay.
            return not any(map(self._has_passed, users))
        left = {user for user in users if not self._is_renewed(user)}
        self.in_the_way.update(user for user in left if not self._has_passed(user))
        return bool(left) or self._has_crashed

    def _has_passed(self, test: str) -> bool:
        return self._last_attempt(test) == _PASSED

    def _always_passed(self, test: str) -> bool:
        return self._has_passed(test) and all(each == _PASSED for each in self._attempts[test])

    def _is_renewed(self, test: str) -> bool:
        """Whether it will replay with its fixtures' new answers."""
        opening = self._of_test.get(test)
        if self._has_passed(test):
            return opening is None or opening.path in self.accepted
        is_skipped = self._last_attempt(test) - _PASSED == {"skipped"}
        return is_skipped and not (opening and opening.existed)

    def _last_attempt(self, test: str) -> Attempt:
        return self._attempts[test][-1] if test in self._attempts else set()
