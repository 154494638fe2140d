"""Which recorded value stands for which of today's. One to one, for the whole test.

A cassette may hold the lines of several runs, each with values of its own.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

ID, PATTERN, PLACE, DECLARED, SECRET = "id", "pattern", "place", "declared", "secret"
Value = tuple[str, str]
"""A kind and a value."""
Pairs = tuple[list[Value], list[Value]]
"""A line's values, and those of today's request that stand for them."""


class Renaming:
    """The pairs of recorded values and today's that a test has fixed so far."""

    def __init__(self) -> None:
        self._today: dict[tuple[str, str, str], str] = {}
        self._recorded: dict[tuple[str, str, str], str] = {}
        self._earlier: dict[tuple[str, str, str], tuple[str, str]] = {}
        self.moved: dict[str, dict[str, dict[str, str]]] = {}
        """By run and kind: today's value for each recorded one that differs."""

    def tie(self, run: str, pairs: Iterable[tuple[str, str, str, str]]) -> None:
        """Take in what `pairs` gave during an earlier run."""
        for kind, value, earlier_run, earlier in pairs:
            self._earlier[run, kind, value] = earlier_run, earlier

    def conflict(
        self, run: str, recorded: Sequence[Value], today: Sequence[Value]
    ) -> tuple[str, str] | None:
        """The first pair of values that would break the rule, if there is one."""
        forward: dict[tuple[str, str, str], str] = {}
        backward: dict[tuple[str, str, str], str] = {}
        for each_run, kind, old, new in self._new_pairs(run, recorded, today):
            there, back = (each_run, kind, old), (each_run, kind, new)
            if forward.setdefault(there, self._today.get(there, new)) != new:
                return old, new
            if backward.setdefault(back, self._recorded.get(back, old)) != old:
                return old, new
        return None

    def bind(self, run: str, recorded: Sequence[Value], today: Sequence[Value]) -> None:
        for each_run, kind, old, new in self._new_pairs(run, recorded, today):
            if self._today.setdefault((each_run, kind, old), new) == new:
                self._recorded.setdefault((each_run, kind, new), old)
                if old != new:
                    self.moved.setdefault(each_run, {}).setdefault(kind, {})[old] = new

    def recorded_values(self, run: str, kind: str) -> dict[str, str]:
        """That run's value for each of today's that has one."""
        return {new: old for (*of, new), old in self._recorded.items() if of == [run, kind]}

    def pairs(self) -> list[tuple[str, str, str, str]]:
        """For the lines of this run, so that a later one can tie both runs together."""
        return [(kind, new, run, old) for (run, kind, old), new in self._today.items()]

    def _new_pairs(
        self, run: str, recorded: Sequence[Value], today: Sequence[Value]
    ) -> Iterator[tuple[str, str, str, str]]:
        for (kind, old), (_, new) in dict.fromkeys(zip(recorded, today, strict=False)):
            link: tuple[str, str] | None = run, old
            visited = set()
            while link and link not in visited:
                visited.add(link)
                if self._today.get((link[0], kind, link[1])) != new:
                    yield link[0], kind, link[1], new
                link = self._earlier.get((link[0], kind, link[1]))
