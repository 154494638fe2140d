"""What may differ between two recordings: just what replay would let differ.

The masks, the renaming and the clock are the matcher's. The new recording stands for today's run.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial
from itertools import filterfalse, zip_longest

from .._cassette.lines import Line, Volatile
from .._cassette.reading import Cassette
from .._engine.hooks import installed_hooks, normalize
from .._explain.clock import less_the_clock
from .._explain.differences import Difference
from .._explain.words import unequal_runs
from .._matching.clock.now import Now, move, now_of
from .._matching.shapes import Masks, Shape
from .._matching.volatile.ids import moved_id_edits
from .._matching.volatile.literals import spans
from .._matching.volatile.renaming import DECLARED, ID, PATTERN, SECRET, Renaming, Value
from .._matching.volatile.roots import RecordedFolders
from .._secrets.stand_ins import REDACTED, stand_ins_in
from .._support.generated import GeneratedIds, Ids
from .._support.model import CallKind, Content, Edit, apply_edits, without_overlaps
from .._support.settings import Settings

_no_generated_ids = cache(GeneratedIds)
_ALIGNED = 250_000


class Rules:
    """The judge of two recordings. It takes their calls in order."""

    def __init__(self, old: Cassette, new: Cassette, settings: Settings) -> None:
        self.settings = settings
        self._old, self._new = old, new
        self._ids = Ids()
        self._declared: dict[str, dict[int, str]] = {}
        self._may_differ: set[str] = set()
        """The stand-ins of secrets that came from the environment or from an answer."""
        self._matched: set[str] = set()
        """The stand-ins of what only looks like a secret."""
        self._renaming = Renaming()
        self._bound: dict[str, set[tuple[Value, Value]]] = {}
        """By the two runs, the pairs that it has. Each turn sends them all again."""
        folders = RecordedFolders()
        temporary: dict[str, str] = {}
        for line in *old.lines, *new.lines:
            volatile = line.volatile or Volatile()
            for digits in volatile.ids:
                self._ids.add(digits)
            self._may_differ.update(volatile.secrets)
            self._declared.setdefault(line.run, {}).update(volatile.declared)
            folders.take_in(volatile.places)
            temporary |= volatile.temporary
        numbers = [each for each in self._may_differ if each.isdecimal()]
        hooks = partial(normalize, installed_hooks())
        known = _no_generated_ids(), self._ids, folders, numbers, temporary
        # One for each side, since each remembers the history that it has just walked.
        self._masks = Masks(settings, hooks, *known), Masks(settings, hooks, *known)

    def shapes(self, old: Line, then: Content, new: Line, now: Content) -> tuple[Shape, Shape]:
        if old.kind is CallKind.WINDOW:  # No rule applies to its key.
            return Shape(then, []), Shape(now, [])
        return (
            self._masks[0].shape(then, self._declared[old.run]),
            self._masks[1].shape(now, self._declared[new.run]),
        )

    def refused(
        self, old: Line, then: list[Value], new: Line, now: list[Value]
    ) -> Iterator[tuple[str, str]]:
        """Pair up two requests' values, and give those that cannot stand for each other."""
        matched = self._matched_among(then), self._matched_among(now)
        for gone, come in unequal_runs(*matched, _ALIGNED):
            pairs = [matched[0][i] for i in gone], [matched[1][j] for j in come]
            yield from zip_longest(*pairs, fillvalue="")
        runs = f"{old.run} {new.run}"
        bound = self._bound.setdefault(runs, set())
        for kind in dict(then):
            theirs, ours = self._renamable(then, kind), self._renamable(now, kind)
            if len(theirs) != len(ours):
                continue  # The shapes differ too, and those tell it.
            for one, other in filterfalse(bound.__contains__, zip(theirs, ours, strict=True)):
                if conflict := self._renaming.conflict(runs, [one], [other]):
                    yield conflict
                else:
                    self._renaming.bind(runs, [one], [other])
                    bound.add((one, other))

    def renamed(self, old: Line, new: Line) -> dict[str, str]:
        """The new run's value for each of the old run's that differs, so far."""
        moved = self._moved(old, new)
        return {then: now for kind in (ID, PATTERN, DECLARED) for then, now in moved[kind].items()}

    def note_answer(self, line: Line) -> None:
        """A secret that an answer gave may differ, unless it only repeats one that was sent."""
        if line.volatile:
            self._may_differ.update(set(line.volatile.stand_ins) - self._matched)

    def sift(self, old: Line, new: Line, differences: list[Difference]) -> list[Difference]:
        """Without those that are the clock's."""
        if not differences or old.kind is CallKind.WINDOW:
            return differences
        then, now = _now(old, self._old), _now(new, self._new)
        return less_the_clock(differences, lambda was, it: bool(move(was, then, it.text, now)))

    def sift_answer(self, old: Line, new: Line, differences: list[Difference]) -> list[Difference]:
        """Without those in which an answer only quotes a volatile value, or gives a secret."""
        found = []
        for each in differences:
            if each.is_of_text:
                then = self._with_markers(self._as_replayed(each.old, old, new), old)
                each = replace(each, old=then, new=self._with_markers(each.new, new))
            if not each.is_of_text or each.old != each.new:
                found.append(each)
        return self.sift(old, new, found)

    def _as_replayed(self, text: str, old: Line, new: Line) -> str:
        """A text of the old answer, with the values that the new run had in their place."""
        moved = self._moved(old, new)
        edits = moved_id_edits(text, self._ids, moved[ID]) if moved[ID] else []
        for then, now in (moved[PATTERN] | moved[DECLARED]).items():
            edits += [Edit(*at, now) for at in spans(text, then)] if then in text else []
        return apply_edits(text, without_overlaps(edits))

    def _with_markers(self, text: str, line: Line) -> str:
        """With the markers of its run's folders and ports, and one word for each secret."""
        edits = [
            Edit(*match.span(), REDACTED)
            for match in stand_ins_in(text)
            if match[0] in self._may_differ
        ]
        for marker, forms in line.volatile.places.items() if line.volatile else ():
            edits += [Edit(*at, marker) for form in forms for at in spans(text, form)]
        return apply_edits(text, without_overlaps(edits))

    def _moved(self, old: Line, new: Line) -> dict[str, dict[str, str]]:
        moved = self._renaming.moved.get(f"{old.run} {new.run}", {})
        return {kind: moved.get(kind, {}) for kind in (ID, PATTERN, DECLARED)}

    def _matched_among(self, values: list[Value]) -> list[str]:
        found = [each for kind, each in values if kind == SECRET and each not in self._may_differ]
        self._matched.update(found)
        return found

    def _renamable(self, values: list[Value], kind: str) -> list[Value]:
        return [each for each in values if each[0] == kind and each[1] not in self._matched]


def _now(line: Line, cassette: Cassette) -> Now:
    return now_of(line, cassette.calls[:1] + cassette.calls[-1:])
