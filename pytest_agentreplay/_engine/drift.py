"""Drift: a miss that is answered from the nearest unused call to the same endpoint and model."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from .._cassette.lines import Line
from .._explain.advice import Advice
from .._explain.counterparts import Counterpart, Counterparts, closest
from .._explain.differences import Difference, between, describe
from .._explain.values import another_value, less_generated_ids
from .._matching.content import parse_url
from .._matching.matcher import Matcher, Unmatched
from .._matching.mcp import subject_of
from .._matching.shapes import VALUE_MASK, Shape
from .._matching.volatile.renaming import SECRET, Value
from .._support.errors import CassetteMiss
from .._support.generated import Ids
from .._support.model import Content, Request
from .._support.printable import shown
from .._wire.canonical import canonical
from .answer import restore
from .draft import Draft
from .fallback import Borrowed
from .lacking import completed

_OPERATION = "x-amz-target"
"""The header by which AWS tells apart the operations at one URL."""


class Drift:
    """The fallback that accepts drift. `reserved` names lines that later calls will match."""

    def __init__(self, draft: Draft, advice: Advice, reserved: Collection[str] = ()) -> None:
        self._draft = draft
        self._advice = advice
        self._reserved = reserved
        self._counterparts: Counterparts | None = None
        self._lent: dict[tuple[str, str], list[Line]] = {}
        self._last_change: list[Difference] | None = None
        self._first_run: str | None = None
        self.wanted: list[str] = []
        """The lines that were lent out, and then asked for as they stand."""

    def borrow(self, request: Request, unmatched: Unmatched, matcher: Matcher) -> Borrowed | None:
        if unmatched.kind.is_websocket:
            return None  # A conversation's messages are filed under its handshake's key.
        today, parent, loose = matcher.shape(unmatched), unmatched.key.parent, matcher.loose
        self._refuse_if_lent(matcher, today, parent)
        chosen = self._take(matcher, today.content, unmatched)
        recorded = loose.recorded(chosen.line) if chosen else None
        if chosen is None or recorded is None:
            return None
        line = chosen.line
        refused = loose.conflict(line, recorded.values, today.values)
        for old, new in _pairs(recorded, today):
            if not loose.conflict(line, [old], [new]):
                loose.bind(line, [old], [new])
        answer = restore(line, matcher.editor(line, parse_url(request.url)[3]), request.method)
        matcher.mark_used([line])
        self._lent.setdefault((parent, recorded.hash), []).append(line)
        changed = _described(chosen.turn.differences, refused)
        if self._first_run is None:
            self._first_run = line.run
        # The new lines are of one run, within which one key cannot stand for those of two people.
        has_one_owner = line.run == self._first_run
        call, volatile = completed(unmatched, line, matcher, with_credentials=has_one_owner)
        at = line.at or None
        borrowed = Borrowed(answer, True, changed, at, line, call=call, volatile=volatile)
        self._draft.borrowed.append(borrowed)
        return borrowed

    def _take(self, matcher: Matcher, today: Content, call: Unmatched) -> Counterpart | None:
        def fits(line: Line) -> bool:
            recorded = loose.recorded(line) if line.key.parent == call.key.parent else None
            if recorded is None or _endpoint(recorded.content) != endpoint:
                return False
            return line.fingerprints.get(_OPERATION) == call.sent.fingerprints.get(_OPERATION)

        if self._counterparts is None:
            calls = (line for line in matcher.cassette.calls if not line.result)
            free = (line for line in calls if line.name not in self._reserved)
            self._counterparts = Counterparts(matcher, free)
        loose, endpoint = matcher.loose, _endpoint(today)
        candidates = self._counterparts.candidates(today, fits)
        if not candidates:
            return None
        chosen = self._choose(candidates)
        self._counterparts.take(chosen)
        return chosen

    def _choose(self, candidates: list[Counterpart]) -> Counterpart:
        """The next in order, unless another is clearly nearer: that may be a later call's own."""
        first = candidates[0]
        far = first.differences
        if far == self._last_change:
            return first  # One change to every call is the usual case, and needs no search.
        best = closest(candidates) or first
        near = best.differences
        if 2 * _size(near, less=far) > _size(far, less=near):
            best, near = first, far
        self._last_change = near
        return best

    def _refuse_if_lent(self, matcher: Matcher, today: Shape, parent: str) -> None:
        """Going on would leave two calls with each other's answers."""
        loose = matcher.loose
        for line in self._lent.get((parent, today.hash), ()):
            recorded = loose.recorded(line)
            if recorded and not loose.conflict(line, recorded.values, today.values):
                self.wanted.append(line.name)
                raise CassetteMiss(
                    f"This call is recorded, but an earlier call that had drifted took its answer: "
                    f"{today.content.method} {today.content.url}\n"
                    f"  cassette: {shown(self._draft.path)}, which is unchanged\n"
                    "  Run the same command again, and the answer is kept for this call.\n"
                    f"  If the earlier call is a new one, record it: {self._advice.record()}",
                    "a drifted call took the answer of a later one",
                )


def changes(recorded: Shape, today: Shape, generated: Sequence[Ids]) -> list[str]:
    """How today's request differs from another recorder's, in a line for each place."""
    differences = less_generated_ids(between(recorded.content, today.content), generated)
    pairs = zip(recorded.values, today.values, strict=False)
    others = ((old, new) for (kind, old), (_, new) in pairs if kind == SECRET and old != new)
    return _described(differences, next(others, None))


def _described(differences: list[Difference], refused: tuple[str, str] | None) -> list[str]:
    if not differences and refused:
        return [another_value(*refused)]
    return list(map(describe, differences))


def _endpoint(content: Content) -> tuple[Any, ...]:
    body = content.body if isinstance(content.body, dict) else {}
    operation = content.headers.get(_OPERATION) or subject_of(content)
    return content.method, content.url, body.get("model"), operation


def _size(differences: list[Difference], less: list[Difference]) -> int:
    def words(text: str) -> set[str]:
        return set(re.findall(r"\w+", text))

    shared = {each.path: each for each in less}
    return sum(
        max(1, len(words(each.old) ^ words(each.new))) if each.is_of_text else 1
        for each in differences
        if shared.get(each.path) != each
    )


def _pairs(recorded: Shape, today: Shape) -> Iterator[tuple[Value, Value]]:
    """Volatile values pair up in order where there are as many, and else by where they stand."""
    theirs, ours = _by_mask(recorded), _by_mask(today)
    for mask, old in theirs.items():
        new = ours.get(mask, [])
        if len(old) == len(new):
            yield from zip(old, new, strict=True)
        elif new:
            here = dict(zip(_places(_fields(today), mask, ()), new, strict=False))
            there = zip(_places(_fields(recorded), mask, ()), old, strict=False)
            yield from ((value, here[place]) for place, value in there if place in here)


def _by_mask(shape: Shape) -> dict[str, list[Value]]:
    masks = VALUE_MASK.findall(canonical(_fields(shape)).decode()) if shape.values else []
    found: dict[str, list[Value]] = {}
    if len(masks) == len(shape.values):  # Or else the text itself spells a mask.
        for mask, value in zip(masks, shape.values, strict=True):
            found.setdefault(mask, []).append(value)
    return found


def _fields(shape: Shape) -> list[Any]:
    """In the order of the shape's values."""
    content = shape.content
    return [content.url, content.query, content.headers, content.body]


def _places(value: Any, mask: str, path: tuple[Any, ...]) -> Iterator[tuple[Any, ...]]:
    """Each place where the mask stands."""
    if isinstance(value, str):
        for index, found in enumerate(VALUE_MASK.findall(value)):
            if found == mask:
                yield *path, index
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _places(item, mask, (*path, index))
    elif isinstance(value, dict):
        for key in sorted(value):
            yield from _places([key, value[key]], mask, (*path, key))
