"""Drift: a miss that is answered from the nearest unused call to the same endpoint and model."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from typing import Any

from .._cassette.lines import Line
from .._explain.advice import Advice
from .._explain.differences import Difference, between, describe
from .._explain.nearest import nearest
from .._matching.content import parse_url
from .._matching.matcher import Matcher, Unmatched
from .._matching.mcp import subject_of
from .._matching.shapes import VALUE_MASK, Shape
from .._matching.volatile.renaming import Value
from .._support.errors import CassetteMiss
from .._support.model import Content, Request
from .._support.printable import shown
from .answer import restore
from .draft import Draft
from .sources import Borrowed

Candidate = tuple[Line, Shape]


class Drift:
    """The fallback that accepts drift. `reserved` names lines that later calls will match."""

    def __init__(self, draft: Draft, advice: Advice, reserved: Collection[str] = ()) -> None:
        self._draft = draft
        self._advice = advice
        self._reserved = reserved
        self._lent: dict[tuple[str, str], list[Line]] = {}
        self._last_change: list[Difference] | None = None
        self.wanted: list[str] = []
        """The lines that were lent out, and then asked for as they stand."""

    def borrow(self, request: Request, unmatched: Unmatched, matcher: Matcher) -> Borrowed | None:
        if unmatched.kind.is_websocket:
            return None  # A conversation's messages are filed under its handshake's key.
        today, parent = matcher.shape(unmatched), unmatched.key.parent
        self._refuse_if_lent(matcher, today, parent)
        chosen = self._choose(today.content, self._candidates(matcher, today, parent))
        if chosen is None:
            return None
        (line, recorded), loose = chosen, matcher.loose
        for old, new in _pairs(recorded, today):
            if not loose.conflict(line, [old], [new]):
                loose.bind(line, [old], [new])
        answer = restore(line, matcher.editor(line, parse_url(request.url)[3]), request.method)
        matcher.mark_used([line])
        self._lent.setdefault((parent, recorded.hash), []).append(line)
        borrowed = Borrowed(answer, True, changes(recorded, today), line.at or None, line)
        self._draft.borrowed.append(borrowed)
        return borrowed

    def _choose(self, today: Content, candidates: Iterator[Candidate]) -> Candidate | None:
        """The next in order, unless another is clearly nearer: that may be a later call's own."""
        first = next(candidates, None)
        if first is None:
            return None
        far = between(first[1].content, today)
        if far == self._last_change:
            return first  # One change to every call is the usual case, and needs no search.
        best = nearest(today, ((each, each[1].content) for each in (first, *candidates))) or first
        near = between(best[1].content, today)
        if 2 * _size(near, less=far) > _size(far, less=near):
            best, near = first, far
        self._last_change = near
        return best

    def _candidates(self, matcher: Matcher, today: Shape, parent: str) -> Iterator[Candidate]:
        """In the order that they were sent."""
        loose = matcher.loose
        for line in matcher.cassette.calls:
            if line.result or line in matcher.used or line.name in self._reserved:
                continue
            recorded = loose.recorded(line) if line.key.parent == parent else None
            if recorded and _endpoint(recorded.content) == _endpoint(today.content):
                yield line, recorded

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


def changes(recorded: Shape, today: Shape) -> list[str]:
    found = list(map(describe, between(recorded.content, today.content)))
    return found or ["other volatile values"] * (recorded.values != today.values)


def _endpoint(content: Content) -> tuple[Any, ...]:
    body = content.body if isinstance(content.body, dict) else {}
    operation = content.headers.get("x-amz-target") or subject_of(content)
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
        new = ours.get(mask, {})
        if len(old) == len(new):
            yield from zip(old.values(), new.values(), strict=True)
        else:
            yield from ((value, new[place]) for place, value in old.items() if place in new)


def _by_mask(shape: Shape) -> dict[str, dict[Any, Value]]:
    content = shape.content
    masks = list(_masks([content.url, content.query, content.headers, content.body], ()))
    found: dict[str, dict[Any, Value]] = {}
    if len(masks) == len(shape.values):  # Or else the text itself spells a mask.
        for (mask, place), value in zip(masks, shape.values, strict=True):
            found.setdefault(mask, {})[place] = value
    return found


def _masks(value: Any, path: tuple[Any, ...]) -> Iterator[tuple[str, Any]]:
    """Each mask with its place, in the order of a shape's values."""
    if isinstance(value, str):
        for index, mask in enumerate(VALUE_MASK.findall(value)):
            yield mask, (*path, index)
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _masks(item, (*path, index))
    elif isinstance(value, dict):
        for key in sorted(value):
            yield from _masks([key, value[key]], (*path, key))
