"""The strings of a body, edited where they stand and as the reader of the body sees them.

A channel holds the strings that a stream's events have at one JSON path, under the same indexes.
It is edited as one text, because a value may be split between events.
"""

from __future__ import annotations

import functools
import json
import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any, NamedTuple

from .._support.model import Edit, Editor, apply_edits, without_overlaps
from .canonical import encode_any_text

STRING = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"')
_ESCAPE = re.compile(r"\\u[dD][89abAB]..\\u[dD][c-fC-F]..|\\u....|\\.")
_IDS = frozenset({"item_id", "itemId", "call_id", "tool_call_id", "toolCallId"})

PARSER = json.JSONDecoder(object_pairs_hook=tuple, parse_int=str.encode, parse_float=len)
"""Gives objects as pairs, so that a repeated key hides no string, and does no work on numbers."""


@dataclass(slots=True)
class Text:
    """A body or a frame's payload, and the edits that it has collected."""

    original: str
    edits: list[Edit] = field(default_factory=list)

    def edited(self) -> str:
        return apply_edits(self.original, sorted(self.edits))


class Span(NamedTuple):
    """A stretch of a `Text`."""

    text: Text
    start: int
    end: int


@dataclass(slots=True)
class _Channel:
    """The strings at one JSON path of a stream's events."""

    holds_deltas: bool = False
    """Whether its path says that the strings are fragments. Otherwise they may be whole values."""
    members: list[int] = field(default_factory=list)
    below: dict[object, _Channel] = field(default_factory=dict)


class Strings:
    """The strings of one body, numbered in the order in which they are added."""

    def __init__(self, editor: Editor) -> None:
        self._editor = functools.cache(editor)
        self._values: list[str] = []
        self._alone: list[int] = []
        self._spans: list[tuple[Span, bool]] = []
        self._first_in_span: list[int] = []
        self._events: list[tuple[Span, Any]] = []
        self._root, self._lines, self._raw_data = _Channel(), _Channel(), _Channel()
        self._channels = [self._root, self._raw_data]
        self._keys: set[str] = set()
        self._index_keys: set[str] = set()

    def add_text(self, span: Span) -> None:
        self._add_plain(span, self._alone)

    def add_line(self, span: Span) -> None:
        """One of many lines, each complete in itself."""
        self._add_plain(span, self._lines.members)

    def add_raw_data(self, span: Span) -> None:
        """An event that carries bare text, which the next one may continue."""
        self._add_plain(span, self._raw_data.members)

    def add_document(self, span: Span) -> None:
        """Valid JSON whose strings are each complete."""
        self._open(span, is_json=True)
        first = len(self._values)
        self._values += [
            json.loads(literal) if "\\" in literal else literal[1:-1]
            for literal in STRING.findall(span.text.original, span.start, span.end)
        ]
        self._alone += range(first, len(self._values))

    def add_event(self, span: Span, document: Any) -> None:
        """Valid JSON, and what `PARSER` made of it."""
        self._events.append((span, document))

    def edit(self) -> None:
        """Leaves the edits with the texts that they belong to."""
        self._sort_into_channels()
        found = self._each_alone(self._alone) | self._each_if_any(self._lines.members)
        for channel in self._channels:
            found |= self._in_channel(channel)
        by_span: dict[int, dict[int, Sequence[Edit]]] = {}
        for number, edits in found.items():
            place = bisect_right(self._first_in_span, number) - 1
            by_span.setdefault(place, {})[number - self._first_in_span[place]] = edits
        for place, changed in by_span.items():
            span, is_json = self._spans[place]
            span.text.edits += _in_json(span, changed) if is_json else _in_text(span, changed[0])

    def _open(self, span: Span, *, is_json: bool) -> None:
        self._spans.append((span, is_json))
        self._first_in_span.append(len(self._values))

    def _add_plain(self, span: Span, group: list[int]) -> None:
        self._open(span, is_json=False)
        group.append(len(self._values))
        self._values.append(span.text.original[span.start : span.end])

    def _sort_into_channels(self) -> None:
        counts_events = _index_counts_events([document for _, document in self._events])
        for span, document in self._events:
            self._open(span, is_json=True)
            channel = self._root
            if type(document) is tuple and type(kind := dict(document).get("type")) is str:
                channel = self._step(channel, kind)
            try:
                self._walk(document, channel, use_indexes=not counts_events)
            except RecursionError:
                self._spans[-1] = Span(Text(""), 0, 0), True  # Drops the edits of half a walk.
                self.add_document(span)

    def _walk(self, value: Any, channel: _Channel, *, use_indexes: bool = True) -> None:
        values = self._values
        if type(value) is tuple:
            if use_indexes and (indexes := self._indexes(value)):
                channel = self._step(channel, indexes)
            for key, item in value:
                self._alone.append(len(values))
                values.append(key)
                kind = type(item)
                if kind is str:
                    (channel.below.get(key) or self._step(channel, key)).members.append(len(values))
                    values.append(item)
                elif kind is tuple or kind is list:
                    self._walk(item, channel.below.get(key) or self._step(channel, key))
        elif type(value) is list:
            for position, item in enumerate(value):
                if type(item) in (tuple, list, str):
                    # An item that names its index is the same item wherever it is listed.
                    indexed = type(item) is tuple and "index" in dict(item)
                    self._walk(item, self._step(channel, 0 if indexed else position))
        elif type(value) is str:
            channel.members.append(len(values))
            values.append(value)

    def _indexes(self, pairs: tuple[tuple[str, Any], ...]) -> tuple[object, ...]:
        """What tells this object from its siblings in other events."""
        fields = dict(pairs)
        if not self._keys.issuperset(fields):
            self._keys.update(fields)
            self._index_keys.update(k for k in fields if k in _IDS or k.lower().endswith("index"))
        keys = [
            key
            for key in self._index_keys.intersection(fields)
            if type(fields[key]) in (bytes, str)
        ]
        if len(keys) > 1:
            # Some gateways give each event a new item id, so an index is trusted first.
            keys = sorted([key for key in keys if key not in _IDS] or keys)
        # Protobuf's JSON leaves a zero out, so zero and absent are the same.
        return tuple([(key, fields[key]) for key in keys if fields[key] != b"0"]) if keys else ()

    def _step(self, channel: _Channel, step: object) -> _Channel:
        if step not in channel.below:
            says_delta = isinstance(step, str) and "delta" in step.lower()
            channel.below[step] = _Channel(channel.holds_deltas or says_delta)
            self._channels.append(channel.below[step])
        return channel.below[step]

    def _in_channel(self, channel: _Channel) -> dict[int, Sequence[Edit]]:
        members = [number for number in channel.members if self._values[number]]
        pieces = [self._values[number] for number in members]
        if len(set(pieces)) <= 1:
            found = self._each_alone(members)
            if found or not members or not channel.holds_deltas:
                return found
        edits = self._editor("".join(pieces))
        # Whole values that are run together lose the word boundaries that an editor may need.
        found = {} if channel.holds_deltas else self._each_if_any(members)
        for place, share in _by_piece(edits, pieces).items():
            own = found.get(members[place], ())
            found[members[place]] = without_overlaps([*share, *own]) if own else share
        return found

    def _each_if_any(self, members: list[int]) -> dict[int, Sequence[Edit]]:
        """Like `_each_alone`, but with one call of the editor where it has nothing to change."""
        lines = "\n".join(dict.fromkeys([self._values[number] for number in members]))
        return self._each_alone(members) if lines and self._editor(lines) else {}

    def _each_alone(self, members: list[int]) -> dict[int, Sequence[Edit]]:
        values = [self._values[number] for number in members]
        found = {v: edits for v in dict.fromkeys(values) if v and (edits := self._editor(v))}
        if not found:
            return {}
        return {number: found[v] for number, v in zip(members, values, strict=True) if v in found}


def _index_counts_events(documents: list[Any]) -> bool:
    """Whether a top-level `index` numbers the events, as it does for tokens on some servers."""
    seen = set()
    for document in documents:
        index = dict(document).get("index") if type(document) is tuple else None
        if type(index) is not bytes or index in seen:
            return False
        seen.add(index)
    return len(seen) > 2


def _by_piece(edits: Sequence[Edit], pieces: list[str]) -> dict[int, list[Edit]]:
    """Edits of the joined pieces, by piece. A replacement goes whole to where its match starts."""
    shares: dict[int, list[Edit]] = {}
    starts = [0, *accumulate(map(len, pieces))] if edits else []
    for start, end, replacement in edits:
        place = min(bisect_right(starts, start), len(pieces)) - 1
        while True:
            offset, stop = starts[place], min(end, starts[place + 1])
            shares.setdefault(place, []).append(Edit(start - offset, stop - offset, replacement))
            if stop == end:
                break
            place, start, replacement = place + 1, stop, ""
    return shares


def _in_text(span: Span, edits: Sequence[Edit]) -> Iterator[Edit]:
    return (Edit(span.start + start, span.start + end, text) for start, end, text in edits)


def _in_json(span: Span, changed: dict[int, Sequence[Edit]]) -> Iterator[Edit]:
    """Moves edits from decoded strings to their literals, so that other escapes stay as spelt."""
    for number, literal in enumerate(STRING.finditer(span.text.original, span.start, span.end)):
        if number not in changed:
            continue
        decoded_at, longer_by = [], [0]
        for escape in _ESCAPE.finditer(literal[0]):
            decoded_at.append(escape.start() - longer_by[-1])
            longer_by.append(longer_by[-1] + len(escape[0]) - 1)
        for *ends, text in changed[number]:
            start, end = (
                literal.start() + 1 + at + longer_by[bisect_right(decoded_at, at)] for at in ends
            )
            yield Edit(start, end, encode_any_text(text).decode()[1:-1])
