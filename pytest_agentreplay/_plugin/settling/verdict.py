"""The verdict: which cassettes may change, which must change together, and which calls may go.

New calls are taken in if their test passed. A call may go only if all that might make it passed.
Tests quote their fixtures' answers, so a fixture's answer is replaced only together with its tests.
"""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from ..._cassette.changing import Change, Replacement, Revision
from ..._cassette.lines import Totals
from ..._cassette.stamps import Stamp
from ..._engine.file import Renewal
from ..._support.figures import counted
from ..._support.printable import shown
from ..evidence import Evidence, Opening

SHARED = "it is shared, by a link or through use_cassette"
_NO_CALL = "no call was made at all, and something may have filled a cache. If not, delete the file"
_CACHED = (
    "an earlier test made the same, and may have filled a cache. Run this test alone to be sure"
)


class Unused(NamedTuple):
    """The old calls of a cassette that the run did not make."""

    removable: set[Stamp]
    spared: set[Stamp]
    why_spared: str

    def note(self, path: str) -> str:
        """For a summary, where some are spared."""
        count = counted(len(self.spared), "unused call")
        return f"kept {count} in {shown(Path(path))}: {self.why_spared}"


class Verdict:
    """The judgement of all workers' evidence. Cassettes go by their paths.

    `is_whole` tells whether the run saw enough of a fixture's scope to prove a call of it unused.
    `folders` are searched for links to cassettes, beside those that the run has opened.
    """

    def __init__(
        self,
        evidence: Evidence,
        is_whole: Callable[[Opening], bool] = lambda opening: opening.is_whole,
        folders: Iterable[Path] = (),
    ) -> None:
        self._evidence = evidence
        self._results = evidence.results
        self._is_whole = is_whole
        self._folders = folders
        self.openings: dict[str, list[Opening]] = {}
        self._of_test: dict[str, Opening] = {}
        self._users: dict[str, set[str]] = defaultdict(set)
        """The tests of each fixture."""
        for opening in evidence.openings:
            self.openings.setdefault(opening.path, []).append(opening)
            self._users[opening.path] |= opening.users
            if opening.test:
                self._of_test[opening.test] = opening
            for fixture in opening.fixtures:
                self._users[fixture].add(opening.test)
        self.in_the_way: set[str] = set()
        """The tests that kept a fixture from being renewed."""
        self.accepted = set(filter(self._has_passed, self.openings))
        self._hold_back()

    # What may change

    def source(self, path: str) -> Opening | None:
        """The opening whose new calls are taken in, should the cassette be accepted."""
        good = [each for each in self.openings[path] if each.new and each.passed]
        return good[-1] if good else None

    def change(self, path: str) -> Change | None:
        """What an accepted cassette needs, if anything. A prune asks for `pruning` instead."""
        source, last = self.source(path), self.openings[path][-1]
        new = Path(source.new) if source else None
        if last.renewal is Renewal.UPDATE:
            unused = self.unused(path)
            idle = self._all(path, "waiting") - self._all(path, "used")
            keeps_new = bool(idle and self.doubt(path))
            if not (new or unused.removable or last.side):
                return None
            dropped, totals = unused.removable | idle, self._totals(path, unused.spared)
            return Revision(Path(path), last.owner, dropped, new, keeps_new, totals, last.side)
        if source is None or new is None:
            return None
        if source.renewal is Renewal.FRESH:
            return Replacement(Path(path), new)
        totals = None if source.unused else source.totals
        return Revision(Path(path), source.owner, source.outdated, new, totals=totals)

    def pruning(self, path: str, unused: Unused) -> Revision:
        """The change that only drops the removable calls."""
        owner, totals = self.openings[path][-1].owner, self._totals(path, unused.spared)
        return Revision(Path(path), owner, unused.removable, totals=totals)

    def together(self, paths: Collection[str]) -> Iterator[list[str]]:
        """These cassettes in groups, each of which must change as one."""
        neighbours = defaultdict(set)
        for fixture in paths:
            for test in self._quoting(fixture):
                if test in paths:
                    neighbours[fixture].add(test)
                    neighbours[test].add(fixture)
        seen: set[str] = set()
        for first in sorted(paths):
            group, pending = [], [first]
            while pending:
                path = pending.pop()
                if path not in seen:
                    seen.add(path)
                    group.append(path)
                    pending += neighbours[path]
            if group:
                yield sorted(group)

    def _has_passed(self, path: str) -> bool:
        """Whether the cassette's own test, or its fixture and the tests of that, allow a change."""
        openings, users, results = self.openings[path], self._users[path], self._results
        if not any(each.passed for each in openings):
            return False
        if test := openings[0].test:
            return test in results.passed
        if not any(each.new for each in openings):
            return True
        if self.source(path) is None:
            return False
        if openings[0].renewal is Renewal.DRAFT:
            return users.isdisjoint(results.failed)  # Only they can tell that the answers fit.
        if self._replaces_answers(path):
            return all(each.passed for each in openings) and not self._evidence.has_gaps
        return not users.isdisjoint(results.passed)  # The old answers stay for the others.

    def _hold_back(self) -> None:
        """A cassette that stays as it is holds back all that quote it, or that it quotes."""
        renewed = [path for path, each in self.openings.items() if any(e.new for e in each)]
        fixtures = [path for path in renewed if not self.openings[path][0].test]
        replacing = list(filter(self._replaces_answers, fixtures))
        for path in replacing:
            behind = (test for test in self._users[path] if not self._is_renewed(test))
            self.in_the_way.update(set(behind) - self._results.passed)
        while True:
            held = {path for path in replacing if not all(map(self._is_renewed, self._users[path]))}
            for path in fixtures:
                if path not in self.accepted:
                    held.update(self._quoting(path))
            if self.accepted.isdisjoint(held):
                return
            self.accepted -= held

    def _replaces_answers(self, path: str) -> bool:
        """Whether answers that tests quote would be gone. A draft's are the same as before."""
        openings = self.openings[path]
        if openings[0].renewal is Renewal.UPDATE:
            return any(each.outdated for each in openings)
        return openings[0].renewal is Renewal.FRESH

    def _quoting(self, fixture: str) -> list[str]:
        """The cassettes of the tests that may quote a fixture's new answers."""
        if self.openings[fixture][0].renewal is Renewal.DRAFT:
            return []
        openings = filter(None, map(self._of_test.get, self._users[fixture]))
        if self._replaces_answers(fixture):  # Also those that got it only through another fixture.
            return [each.path for each in openings]
        return [each.path for each in openings if fixture in each.fixtures]

    def _is_renewed(self, test: str) -> bool:
        """Whether it will replay with its fixtures' new answers."""
        opening = self._of_test.get(test)
        if test in self._results.passed:
            return opening is None or opening.path in self.accepted
        return self._results.was_only_skipped(test) and not (opening and opening.existed)

    # What is unused

    def unused(self, path: str) -> Unused:
        unused = self._all(path, "unused") - self._all(path, "used") - self._all(path, "waiting")
        doubt = self.doubt(path) if unused else ""
        if not doubt:
            spared = unused & self._all(path, "maybe_cached")
        elif self.source(path):
            spared = unused - self._all(path, "outdated")  # The new calls have their keys.
        else:
            spared = unused
        return Unused(unused - spared, spared, doubt or _CACHED)

    def doubt(self, path: str) -> str:
        """Why a call that this run did not make may still be needed."""
        openings, evidence = self.openings[path], self._evidence
        test, scope = openings[0].test, Path(openings[0].scope)
        if self.is_shared(path):
            return SHARED
        if not any(each.used for each in openings):
            return _NO_CALL
        if test in evidence.bypassed:
            return "another recorder took calls of its test"
        if any(map(scope.is_relative_to, evidence.probing)):
            return "a call failed as its module was imported"
        is_steady = self._results.always_passed(test) if test else True
        if not (is_steady and all(each.passed for each in openings)):
            return "it did not pass every time"
        if test:
            return ""
        # What a fixture calls, in its teardown above all, may depend on which of its tests ran.
        if evidence.has_gaps or not any(map(self._is_whole, openings)):
            return "only some of the tests in its fixture's scope ran"
        users = self._users[path]
        if all(self._results.always_passed(user) and self._is_renewed(user) for user in users):
            return ""
        return "not all of its fixture's tests passed"

    def is_shared(self, path: str) -> bool:
        """Whether another test than its owner may replay it."""
        return os.path.realpath(path) in self._shared

    @cached_property
    def _shared(self) -> set[str]:
        folders = {*self._folders, *(Path(path).parent for path in self.openings)}
        links = (path for each in folders for path in each.glob("*.jsonl") if path.is_symlink())
        return self._evidence.by_hand | set(map(os.path.realpath, links))

    def _totals(self, path: str, spared: set[Stamp]) -> Totals | None:
        """Those of an opening that made just the calls which stay."""
        used = self._all(path, "used")
        whole = (each.totals for each in self.openings[path] if each.passed and each.used == used)
        return None if spared else next(whole, None)

    def _all(self, path: str, name: str) -> set[Stamp]:
        """One of the sets of stamps, over all the openings."""
        return set().union(*(getattr(each, name) for each in self.openings[path]))
