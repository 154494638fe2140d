"""Parts: history that requests repeat, stored once so that a cassette grows only linearly.

A part is a list. Its line spells out only the items that no earlier part holds, and copies the
rest by range. A long text is the list of its lines, and any other long value a list of one.
"""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from typing import Any, Literal

import msgspec
from msgspec import Raw, Struct

from .._support.errors import LimitError
from .._support.limits import MAX_BODY, MAX_ITEMS
from .._support.model import BodyKind, Content
from .._wire.canonical import NOT_JSON, decode, encode
from .lines import VERSION, Line

INLINE_BYTES = 400
"""A shorter field stays in its request, where it is easier to read."""
_WORTH_COPYING = 48
_KINDS: tuple[BodyKind, ...] = ("json", "form", "multipart", "text", "binary")
_WHOLE_BODY = ""


class Unreadable(Exception):
    """A request that cannot be put together. Its line still answers by its key."""


class _Segment(Struct, omit_defaults=True):
    """A stretch of a part: a range copied from another part, or items spelt out."""

    copy: tuple[str, int, int] | None = None
    add: list[Raw] | None = None


class _StoredRequest(Struct):
    """A request as its line holds it, apart from the body."""

    method: str
    url: str
    query: dict[str, Any] = {}
    headers: dict[str, str] = {}
    parts: dict[str, tuple[Literal["list", "lines", "value"], str]] = {}


_decode_segments = msgspec.json.Decoder(list[_Segment]).decode


class PartReader:
    """The reader that puts requests together from a cassette's parts."""

    def __init__(self, parts: Mapping[str, Line]) -> None:
        self._lines = parts
        self._lists: dict[str, list[bytes]] = {}
        self._values: dict[bytes, Any] = {}
        self._held = 0

    def content(self, line: Line) -> Content:
        """The request of `line`. Requests share their items, so do not change it."""
        try:
            document = decode(line.request)
            stored = msgspec.convert(document, _StoredRequest)
            kind: BodyKind = next((kind for kind in _KINDS if kind in document), "none")
            body = document.get(kind)
            for field, (form, part) in stored.parts.items():
                value = self._value(form, part)
                if isinstance(body, dict):
                    body[field] = value
                else:
                    body = value
        except (*NOT_JSON, TypeError, LimitError) as error:
            raise Unreadable(str(error)) from None
        return Content(stored.method, stored.url, stored.query, stored.headers, kind, body)

    def _value(self, form: str, part: str) -> Any:
        items = self.items(part)
        if sum(map(len, items)) > MAX_BODY:
            raise LimitError(f"its parts add up to more than {MAX_BODY >> 20} MiB")
        values = self._values
        found = [
            values[item] if item in values else values.setdefault(item, decode(item))
            for item in items
        ]
        if form == "value":
            (only,) = found
            return only
        return "".join(found) if form == "lines" else found

    def items(self, part: str) -> list[bytes]:
        # A chain is as long as its conversation, so it is not followed by recursion.
        pending, opened = [part], set()
        while pending:
            name = pending[-1]
            if name in self._lists:
                pending.pop()
                continue
            segments = self._segments(name)
            needed = [s.copy[0] for s in segments if s.copy and s.copy[0] not in self._lists]
            if not needed:
                self._lists[name] = self._joined(segments)
            elif name in opened:
                raise Unreadable(f"part {name} copies from itself")
            opened.add(name)
            pending += needed
        return self._lists[part]

    def _segments(self, part: str) -> list[_Segment]:
        if part not in self._lines:
            raise Unreadable(f"part {part} is missing")
        try:
            return _decode_segments(self._lines[part].items)
        except NOT_JSON as error:
            raise Unreadable(f"part {part} is malformed: {error}") from None

    def _joined(self, segments: list[_Segment]) -> list[bytes]:
        items: list[bytes] = []
        for segment in segments:
            if segment.copy:
                source, start, stop = segment.copy
                items += self._lists[source][start:stop]
            items += map(bytes, segment.add or ())
            if len(items) > MAX_ITEMS:
                raise Unreadable(f"a part has more than {MAX_ITEMS:,} items")
        self._held += len(items)
        if self._held > 100 * MAX_ITEMS:
            raise Unreadable(f"the parts have more than {100 * MAX_ITEMS:,} items in all")
        return items

    def in_use(self, lines: Iterable[Line]) -> set[str]:
        """The parts that `lines` need, as far as that can be told."""
        pending: list[str] = []
        for line in lines:
            with suppress(*NOT_JSON):
                stored = msgspec.json.decode(line.request, type=_StoredRequest)
                pending += [part for _, part in stored.parts.values()]
        used = set()
        while pending:
            if (part := pending.pop()) not in used:
                used.add(part)
                with suppress(Unreadable):
                    pending += [s.copy[0] for s in self._segments(part) if s.copy]
        return used


class PartWriter:
    """The writer that splits requests into parts, and remembers those that the file holds."""

    def __init__(self, existing: Mapping[str, Line] | None = None) -> None:
        self._lists: dict[str, list[bytes]] = {}
        self._latest: dict[bytes, tuple[bytes, str, int]] = {}
        reader = PartReader(existing or {})
        respelt = cache(lambda item: encode(decode(item)))  # A file may have other escapes.
        for part in existing or ():
            with suppress(Unreadable, *NOT_JSON):
                self._remember(part, list(map(respelt, reader.items(part))))

    def split(self, content: Content, version: int = VERSION) -> tuple[Raw, list[Line]]:
        """The request as it is stored, and the new parts to write before it."""
        new: list[Line] = []
        parts: dict[str, tuple[str, str]] = {}

        def inline(field: str, value: Any) -> Any:
            if len(encode(value)) < INLINE_BYTES:
                return value
            form, values = _as_list(value)
            parts[field] = form, self._part([encode(item) for item in values], new)
            return None

        body = content.body
        if isinstance(body, dict):
            body = {field: inline(field, value) for field, value in body.items()}
        else:
            body = inline(_WHOLE_BODY, body)
        stored: dict[str, Any] = {"method": content.method, "url": content.url}
        stored |= {"query": content.query} if content.query else {}
        stored |= {"headers": content.headers} if content.headers else {}
        stored |= {content.kind: body} if content.kind != "none" else {}
        stored |= {"parts": parts} if parts else {}
        for part in new:
            part.v = version
        return Raw(encode(stored)), new

    def _part(self, items: list[bytes], new: list[Line]) -> str:
        part = hashlib.sha256(b",".join(items)).hexdigest()[:16]
        if part not in self._lists:
            segments = Raw(encode(list(self._segments(items))))
            new.append(Line(v=VERSION, type="part", id=part, items=segments))
            self._remember(part, items)
        return part

    def _segments(self, items: list[bytes]) -> Iterator[_Segment]:
        added: list[Raw] = []
        position = 0
        while position < len(items):
            _, source, start = self._latest.get(items[position], (b"", "", 0))
            theirs, length = self._lists.get(source, ()), 0
            room = min(len(theirs) - start, len(items) - position)
            while length < room and theirs[start + length] == items[position + length]:
                length += 1
            if sum(map(len, items[position : position + length])) < _WORTH_COPYING:
                added.append(Raw(items[position]))
                position += 1
                continue
            if added:
                yield _Segment(add=added)
                added = []
            yield _Segment(copy=(source, start, start + length))
            position += length
        if added:
            yield _Segment(add=added)

    def _remember(self, part: str, items: list[bytes]) -> None:
        # One copy of each item is kept. Backwards, so that a run is found from its first item.
        shared = self._lists[part] = list(items)
        for index in range(len(items) - 1, -1, -1):
            item = shared[index] = self._latest.get(items[index], (items[index],))[0]
            self._latest[item] = item, part, index


def _as_list(value: Any) -> tuple[str, list[Any]]:
    if isinstance(value, list) and len(value) <= MAX_ITEMS:
        return "list", value
    if isinstance(value, str) and 1 < len(lines := value.splitlines(keepends=True)) <= 10_000:
        return "lines", lines
    return "value", [value]
