"""The reader of parts: history that requests repeat, stored once.

A part is a list or a text. Its line spells out what no earlier part holds, and copies the rest by
range. Every part is measured before any is put together, and only those that are asked for are.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import accumulate
from typing import Any, Literal

import msgspec
from msgspec import Raw, Struct

from .._support.errors import LimitError
from .._support.limits import MAX_BODY, MAX_ITEMS, MAX_NESTING, MAX_UNFOLDED, TOO_MUCH_UNFOLDED
from .._support.model import BodyKind, Content
from .._wire.canonical import NOT_JSON, decode
from .lines import Line, PartLine

Range = tuple[str, int, int]
Reference = tuple[Literal["list", "lines", "value", "text"], str]
"""A form, and the name of a part. A name with a path stands for a text that a part spells out."""

_KINDS: tuple[BodyKind, ...] = ("json", "form", "multipart", "text", "binary")
_MALFORMED = (*NOT_JSON, TypeError, LookupError)
_ITEM_WEIGHT = 8
_REQUEST_SHARE = 32
"""Requests share their items in memory, so each counts for this fraction of its size."""
_MAX_STEPS = 5 * MAX_ITEMS


class Unreadable(Exception):
    """A request that cannot be put together. Its line still answers by its key."""


class Segment(Struct, omit_defaults=True):
    """A stretch of a list: a range copied from another part, or items spelt out."""

    copy: Range | None = None
    add: list[Raw] = []
    parts: dict[str, Reference] = {}
    """What belongs in the place of a `null` in `add`, by its path."""


class _References(Struct):
    """The references of a stored request, read without the rest of it."""

    parts: dict[str, Reference] = {}


class _StoredRequest(_References, kw_only=True):
    """A request as its line holds it, apart from the body."""

    method: str
    url: str
    query: dict[str, Any] = {}
    headers: dict[str, str] = {}


class _Copy(Struct):
    """A piece of a part that another part holds, from `start` on."""

    source: Part
    start: int
    skipped: int
    """The bytes of `source` before `start`."""


class _Added(Struct):
    """A piece of a list that is spelt out."""

    segment: Segment
    sizes: list[int]
    """Of the items before each position."""
    values: list[Any] | None = None


class Part(Struct, eq=False):
    """A part that has been measured, as have all that it needs."""

    name: str
    is_text: bool
    pieces: list[_Copy | _Added | str] = []
    starts: list[int] = msgspec.field(default_factory=lambda: [0])
    """The position of each piece, and then the length."""
    sizes: list[int] = msgspec.field(default_factory=lambda: [0])
    """The bytes before each of `starts`."""
    depth: int = 0
    whole: Any = None

    def grow(self, piece: _Copy | _Added | str, length: int, size: int) -> None:
        if length > 0:
            self.pieces.append(piece)
            self.starts.append(self.starts[-1] + length)
            self.sizes.append(self.sizes[-1] + size)


_decode_segments = msgspec.json.Decoder(list[Segment]).decode
_decode_pieces = msgspec.json.Decoder(list[str | Range]).decode
_decode_references = msgspec.json.Decoder(_References).decode


def step_of(key: str | int) -> str:
    """One step of a path, spelt as in a JSON pointer."""
    return str(key).replace("~", "~0").replace("/", "~1")


def _place(value: Any, path: str) -> tuple[Any, Any]:
    """The container that `path` ends in, and the key there."""
    container = key = None
    for step in path.split("/"):
        container = value
        key = int(step) if isinstance(value, list) else step.replace("~1", "/").replace("~0", "~")
        value = container[key]
    return container, key


class PartReader:
    """The reader that measures a cassette's parts, and puts requests together from them."""

    def __init__(self, lines: Mapping[str, PartLine]) -> None:
        self.weight = 0
        """What has been measured so far counts for this much against `MAX_UNFOLDED`."""
        self._lines = lines
        self._parts: dict[str, Part] = {}
        self._lost: dict[str, str] = {}
        self._joined: dict[Part, str | None] = {}
        self._steps = 0

    def measure_all(self, lines: Iterable[Line]) -> None:
        """Also the parts that none of `lines` uses, since a search for secrets reads those."""
        for line in lines:
            self.measure(line)
        for name in sorted(self._lines.keys() - self._parts.keys()):
            with suppress(Unreadable):
                self.part(name)

    def measure(self, line: Line) -> None:
        """Add the request of `line` to `weight`. `LimitError` as soon as that is too much."""
        for form, name in _references(line):
            try:
                part = self.part(name)
            except Unreadable:
                continue
            self._weigh(part.sizes[-1] // _REQUEST_SHARE)
            if form == "lines" and part not in self._joined:
                self._joined[part] = None
                self._weigh(part.sizes[-1])

    def _weigh(self, weight: int) -> None:
        self.weight += weight
        if self.weight > MAX_UNFOLDED:
            raise LimitError(TOO_MUCH_UNFOLDED)

    def look_again(self) -> None:
        """Lines have been added, among which a lost part may be."""
        self._lost.clear()

    def part(self, name: str) -> Part:
        # A chain is as long as its conversation, so it is not followed by recursion.
        parts, pending, opened = self._parts, [name], set[str]()
        while name not in parts:
            if (current := pending[-1]) in parts:
                pending.pop()
                continue
            try:
                if current in self._lost:
                    raise Unreadable(self._lost[current])
                entries = self._entries(current)
                if not (needed := [each for each in _sources(entries) if each not in parts]):
                    parts[current] = self._measured(current, entries)
                elif current in opened:
                    raise Unreadable(f"part {current} copies from itself")
            except (Unreadable, *_MALFORMED) as error:
                self._lost |= dict.fromkeys({*opened, current} - parts.keys(), str(error))
                raise Unreadable(str(error)) from None
            opened.add(current)
            pending += needed
        return parts[name]

    def _entries(self, name: str) -> list[Any]:
        if (line := self._lines.get(name)) is not None:
            return _decode_pieces(line.text) if line.text else _decode_segments(line.items)
        if "/" not in name:
            raise Unreadable(f"part {name} is missing")
        return [(name.partition("/")[0], 0, 0)]  # It needs that part, and copies nothing.

    def _measured(self, name: str, entries: list[Any]) -> Part:
        line = self._lines.get(name)
        part = Part(name, line is None or bool(line.text))
        for entry in entries if line else [self._spelt_out(name)]:
            if isinstance(entry, Segment):
                if entry.copy:
                    self._add_copy(part, *entry.copy)
                if entry.add:
                    self._add_items(part, entry)
            elif isinstance(entry, str):
                part.grow(entry, len(entry), len(entry))
            else:
                self._add_copy(part, *entry)
        self._weigh(part.starts[-1] * (1 if part.is_text else _ITEM_WEIGHT))
        if part.sizes[-1] > MAX_UNFOLDED * _REQUEST_SHARE:
            raise LimitError(TOO_MUCH_UNFOLDED)
        if part.depth > MAX_NESTING:
            raise Unreadable(f"part {name} is nested more than {MAX_NESTING} levels deep")
        return part

    def _spelt_out(self, name: str) -> str:
        owner, position, *path = name.split("/", 2)
        part = self._parts[owner]
        index = bisect_right(part.starts, int(position)) - 1
        if isinstance(piece := part.pieces[index], _Added):
            item = piece.segment.add[int(position) - part.starts[index]]
            self._weigh(len(item) // _REQUEST_SHARE)
            container, key = _place([decode(item)], "/".join(["0", *path]))
            if isinstance(text := container[key], str):
                return text
        raise Unreadable(f"{name} is no text that its part spells out")

    def _add_copy(self, part: Part, name: str, start: int, stop: int) -> None:
        source = self._parts[name]
        if source.is_text != part.is_text:
            raise Unreadable(f"part {part.name} mixes a text and a list")
        start, stop, _ = slice(start, stop).indices(source.starts[-1])
        skipped = start and self._size_before(source, start)
        size = self._size_before(source, stop) - skipped
        part.grow(_Copy(source, start, skipped), stop - start, size)
        part.depth = max(part.depth, source.depth)

    def _add_items(self, part: Part, segment: Segment) -> None:
        sizes = list(map(len, segment.add))
        for path, (form, name) in segment.parts.items():
            if form == "lines":
                raise Unreadable(f"part {part.name} has lines within an item")
            inner = self._parts[name]
            sizes[int(path.partition("/")[0])] += inner.sizes[-1]
            part.depth = max(part.depth, inner.depth + path.count("/") + 1)
        part.grow(_Added(segment, [0, *accumulate(sizes)]), len(sizes), sum(sizes))

    def _size_before(self, part: Part, position: int) -> int:
        if part.is_text:
            return position
        index = bisect_right(part.starts, position) - 1
        size = part.sizes[index]
        while offset := position - part.starts[index]:
            piece = part.pieces[index]
            if not isinstance(piece, _Copy):
                assert isinstance(piece, _Added)
                return size + piece.sizes[offset]
            self._steps += 1
            if self._steps > _MAX_STEPS:
                raise LimitError(TOO_MUCH_UNFOLDED)
            part, position = piece.source, piece.start + offset
            index = bisect_right(part.starts, position) - 1
            size += part.sizes[index] - piece.skipped
        return size

    def origin(self, name: str, start: int, stop: int) -> Range:
        """The same range, in the earliest part that holds all of it."""
        part = self.part(name)
        while True:
            index = bisect_right(part.starts, start) - 1
            piece = part.pieces[index]
            if not isinstance(piece, _Copy) or stop > part.starts[index + 1]:
                return part.name, start, stop
            shift = piece.start - part.starts[index]
            part, start, stop = piece.source, start + shift, stop + shift

    def content(self, line: Line) -> Content:
        """The request of `line`. Requests share their values, so do not change it."""
        try:
            document = decode(line.request)
            stored = msgspec.convert(document, _StoredRequest)
            kind: BodyKind = next((kind for kind in _KINDS if kind in document), "none")
            body = document.get(kind)
            if sum(self.part(name).sizes[-1] for _, name in stored.parts.values()) > MAX_BODY:
                raise Unreadable(f"its parts add up to more than {MAX_BODY >> 20} MiB")
            for field, reference in stored.parts.items():
                if isinstance(body, dict):
                    body[field] = self.value(*reference)
                else:
                    body = self.value(*reference)
        except (*_MALFORMED, LimitError) as error:
            raise Unreadable(str(error)) from None
        return Content(stored.method, stored.url, stored.query, stored.headers, kind, body)

    def value(self, form: str, name: str) -> Any:
        part = self.part(name)
        if part.is_text != (form == "text"):
            raise Unreadable(f"part {name} is no {form}")
        if part.whole is None:
            if not part.is_text and part.starts[-1] > MAX_ITEMS:
                raise Unreadable(f"a part has more than {MAX_ITEMS:,} items")
            whole: list[Any] = []
            for stretch in self._stretches(part):
                whole += [stretch] if part.is_text else stretch
            part.whole = "".join(whole) if part.is_text else whole
        if form == "value":
            (only,) = part.whole
            return only
        if form == "lines":
            self._joined[part] = self._joined.get(part) or "".join(part.whole)
            return self._joined[part]
        return part.whole

    def _stretches(self, whole: Part) -> Iterator[Any]:
        """Its text or its items, in order. Of other parts, only the ranges in use are read."""
        pending = [(whole, 0, whole.starts[-1])] if whole.pieces else []
        for _ in range(_MAX_STEPS):
            if not pending:
                return
            part, start, stop = pending.pop()
            if part.whole is not None:
                yield part.whole[start:stop]
                continue
            index = bisect_right(part.starts, start) - 1
            piece, first, end = part.pieces[index], *part.starts[index : index + 2]
            if stop > end:
                pending.append((part, end, stop))
            start, stop = start - first, min(stop, end) - first
            if isinstance(piece, _Copy):
                pending.append((piece.source, piece.start + start, piece.start + stop))
            else:
                yield (piece if isinstance(piece, str) else self._values(piece))[start:stop]
        raise Unreadable(f"a part takes more than {_MAX_STEPS:,} copies to put together")

    def _values(self, piece: _Added) -> list[Any]:
        if piece.values is None:
            values, parts = list(map(decode, piece.segment.add)), piece.segment.parts
            # All places are found first, so that none lies in a value that others share.
            places = [_place(values, path) for path in parts]
            for (container, key), reference in zip(places, parts.values(), strict=True):
                container[key] = self.value(*reference)
            piece.values = values
        return piece.values

    def spelt_out(self, name: str) -> Iterator[tuple[int, Any]]:
        """The items that a list spells out whole, each with its position."""
        part = self.part(name)
        for start, piece in zip(part.starts, part.pieces, strict=False):
            if isinstance(piece, _Added) and not piece.segment.parts:
                yield from enumerate(map(decode, piece.segment.add), start)

    def sources(self, name: str) -> list[str]:
        """The parts that a part refers to, as far as that can be told."""
        with suppress(Unreadable, *_MALFORMED):
            return _sources(self._entries(name))
        return []

    def in_use(self, lines: Iterable[Line]) -> set[str]:
        """The parts that `lines` need, as far as that can be told."""
        pending = [name for line in lines for _, name in _references(line)]
        used = set()
        while pending:
            if (name := pending.pop()) not in used:
                used.add(name)
                pending += self.sources(name)
        return used


def _references(line: Line) -> Iterable[Reference]:
    try:
        return _decode_references(line.request).parts.values()
    except NOT_JSON:
        return ()


def _sources(entries: list[Any]) -> list[str]:
    names = []
    for entry in entries:
        if isinstance(entry, Segment):
            if entry.copy:
                names.append(entry.copy[0])
            if entry.parts:
                names += [name for _, name in entry.parts.values()]
        elif not isinstance(entry, str):
            names.append(entry[0])
    return names
