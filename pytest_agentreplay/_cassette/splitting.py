"""The writer of parts, which spells out only what no earlier part holds.

Items are the same only if their JSON is, since Python takes `1`, `1.0` and `True` for equal. An
item that is the very object of the last request is not encoded again.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from msgspec import Raw

from .._support.hashing import sha256
from .._support.limits import MAX_BODY, MAX_ITEMS
from .._wire.canonical import NOT_JSON, encode
from .._wire.history import shared_items
from .lines import AnyLine, PartLine
from .naming import free_name
from .parts import PartReader, Range, Reference, Segment, Unreadable, step_of
from .texts import Texts

INLINE_BYTES = 400
"""A shorter field or text stays where it is, and is easier to read there."""
_WORTH_COPYING = 48
_INNER_ITEMS, _INNER_BYTES = 4, 2000
"""A list within an item is a part from this size on."""
_DEEPEST = 32
_WHOLE_BODY = ""


@dataclass(slots=True, eq=False)
class _Item:
    """An item of a list. There is one of these for each JSON text."""

    size: int
    origin: tuple[str, int] | None = None
    """The part that spells it out, and its position there."""
    history: _History | None = None


@dataclass(slots=True, eq=False)
class _History:
    """A list that the file holds. One that grows is remembered only as it last was."""

    name: str
    items: list[_Item]
    positions: dict[_Item, int] | None = None

    def position(self, item: _Item, guess: int) -> int | None:
        if guess < len(self.items) and self.items[guess] is item:
            return guess
        if self.positions is None:
            backwards = range(len(self.items) - 1, -1, -1)
            self.positions = dict(zip(reversed(self.items), backwards, strict=True))
        return self.positions.get(item)


@dataclass(slots=True)
class _Draft:
    """A list's part while it is being made."""

    segments: list[Segment] = field(default_factory=list)
    added: list[int] = field(default_factory=list)
    texts: list[tuple[str, str, str]] = field(default_factory=list)
    """Those that it spells out, each with its path here and its place in the request."""
    copied: dict[_History, int] = field(default_factory=dict)


class PartWriter:
    """The writer that splits requests into parts."""

    def __init__(self, lines: dict[str, PartLine], reader: PartReader) -> None:
        self._lines, self._reader = lines, reader
        self._items: dict[bytes, _Item] = {}
        self._last: dict[str, tuple[list[Any], list[_Item]]] = {}
        self._texts = Texts()
        self._written: set[str] = set()
        self._new: list[AnyLine] = []

    def learn(self, names: Collection[str]) -> None:
        """Let new parts copy from these, which the file holds."""
        reader = self._reader
        outgrown = {each for name in names for each in reader.sources(name) if self._is_text(name)}
        for name in filter(names.__contains__, self._lines):
            with suppress(Unreadable, *NOT_JSON):
                for position, value in reader.spelt_out(name):
                    self._item(value).origin = name, position
                    for path, text in _long_texts(value, f"{name}/{position}"):
                        self._texts.remember(path, text, "", [])
                is_latest = self._is_text(name) and name not in outgrown
                if is_latest and reader.part(name).sizes[-1] <= MAX_BODY:
                    self._texts.remember(name, reader.value("text", name), "", [])
                self._written.add(name)

    def _is_text(self, name: str) -> bool:
        return name in self._lines and bool(self._lines[name].text)

    def split(self, body: Any, new: list[AnyLine]) -> tuple[Any, dict[str, Reference]]:
        """What stays in the request, and its `parts`. The lines to write before it go to `new`."""
        self._new = new
        parts: dict[str, Reference] = {}

        def inline(name: str, value: Any) -> Any:
            if not _is_long(value):
                return value
            parts[name] = self._reference(value, name)
            return None

        if isinstance(body, dict):
            return {name: inline(name, value) for name, value in body.items()}, parts
        return inline(_WHOLE_BODY, body), parts

    def _reference(self, value: Any, place: str) -> Reference:
        if isinstance(value, list) and len(value) <= MAX_ITEMS:
            return "list", self._list(value, place, 0)
        if isinstance(value, str) and (name := self._text(value, f"{place}/0")):
            return "text", name
        return "value", self._list([value], place, 0)

    def _item(self, value: Any) -> _Item:
        data = encode(value)
        key = data if len(data) < 32 else sha256(data).digest()
        return self._items.get(key) or self._items.setdefault(key, _Item(len(data)))

    def _items_of(self, values: list[Any], place: str) -> list[_Item]:
        last_values, last_items = self._last.get(place, ([], []))
        same = shared_items(values, last_values)
        seen = dict(zip(map(id, last_values[same:]), last_items[same:], strict=True))
        items = last_items[:same] + [seen.get(id(v)) or self._item(v) for v in values[same:]]
        self._last[place] = list(values), items
        return items

    def _list(self, values: list[Any], place: str, depth: int) -> str:
        items, draft, position = self._items_of(values, place), _Draft(), 0
        while position < len(items):
            if copy := self._copy(items, position, draft):
                last = draft.segments[-1].copy if draft.segments else None
                position += copy[2] - copy[1]
                if last and (last[0], last[2]) == copy[:2]:
                    copy = *last[:2], copy[2]
                    draft.segments.pop()
                draft.segments.append(Segment(copy=copy))
            else:
                self._add(values[position], items[position], position, draft, place, depth)
                position += 1
        only = draft.segments[0].copy if len(draft.segments) == 1 else None
        if only and only[1:] == (0, self._reader.part(only[0]).starts[-1]):
            return only[0]
        name = self._write(PartLine(items=Raw(encode(draft.segments))))
        self._remember(name, items, draft)
        return name

    def _copy(self, items: list[_Item], position: int, draft: _Draft) -> Range | None:
        """The longest run from `position` on that an earlier part has, if it is worth a copy."""
        item = items[position]
        if (history := item.history) and (start := history.position(item, position)) is not None:
            length = _run(items, position, history.items, start)
            first = items[position : position + min(length, _WORTH_COPYING)]
            if sum(each.size for each in first) >= _WORTH_COPYING:
                draft.copied[history] = draft.copied.get(history, 0) + length
                return self._reader.origin(history.name, start, start + length)
        if item.origin and item.size >= _WORTH_COPYING:
            return item.origin[0], item.origin[1], item.origin[1] + 1
        return None

    def _add(
        self, value: Any, item: _Item, position: int, draft: _Draft, place: str, depth: int
    ) -> None:
        if not draft.segments or draft.segments[-1].copy:
            draft.segments.append(Segment())
        segment = draft.segments[-1]

        def hollowed(value: Any, path: str, depth: int) -> Any:
            within = f"{place}/{position}{path}"
            reference: Reference | None = None
            if isinstance(value, str) and len(value) >= INLINE_BYTES:
                if name := self._text(value, within):
                    reference = "text", name
                else:
                    draft.texts.append((f"{position}{path}", value, within))
            elif depth > _DEEPEST:
                return value
            elif isinstance(value, dict):
                return {k: hollowed(v, f"{path}/{step_of(k)}", depth + 1) for k, v in value.items()}
            elif isinstance(value, list) and _is_history(value):
                reference = "list", self._list(value, within, depth + 1)
            elif isinstance(value, list) and _is_long(value) and len(value) <= MAX_ITEMS:
                return [hollowed(v, f"{path}/{n}", depth + 1) for n, v in enumerate(value)]
            if reference is None:
                return value
            segment.parts[f"{len(segment.add)}{path}"] = reference
            return None

        if item.size >= INLINE_BYTES:
            value = hollowed(value, "", depth)
        segment.add.append(Raw(encode(value)))
        draft.added.append(position)

    def _remember(self, name: str, items: list[_Item], draft: _Draft) -> None:
        for position in draft.added:
            items[position].origin = items[position].origin or (name, position)
        for path, text, place in draft.texts:
            self._texts.remember(f"{name}/{path}", text, place, [])
        history = max(draft.copied, key=draft.copied.__getitem__, default=None)
        if history and draft.copied[history] * 2 > len(history.items):
            same = _run(items, 0, history.items, 0)
            history.name, history.items, history.positions = name, items, None
        else:
            history, same = _History(name, items), 0
        for item in items[same:]:
            item.history = history

    def _text(self, text: str, place: str) -> str | None:
        """The name of a text that is, or is much like, an earlier one."""
        if name := self._texts.name_of(text):
            return name
        if not (overlaps := self._texts.overlaps(text, place)):
            return None
        pieces: list[str | Range] = []
        done = 0
        for start, stop, source, offset in overlaps:
            copy = self._reader.origin(source.name, offset, offset + stop - start)
            pieces += text[done:start], copy
            done = stop
        entries = list(filter(None, [*pieces, text[done:]]))
        name = self._write(PartLine(text=Raw(encode(entries))))
        self._texts.remember(name, text, place, overlaps)
        return name

    def _write(self, line: PartLine) -> str:
        data = bytes(line.items or line.text)
        line.id = free_name(data, 12, lambda name: self._is_free(name, line))
        if line.id not in self._written:
            self._written.add(line.id)
            self._lines[line.id] = line
            self._reader.look_again()
            self._new.append(line)
        return line.id

    def _is_free(self, name: str, line: PartLine) -> bool:
        """The name of a part that cannot be read is, so that writing it again mends the file."""
        other = self._lines.get(name, line)
        if (other.items, other.text) == (line.items, line.text):
            return True
        with suppress(Unreadable):
            self._reader.part(name)
            return False
        return True


def _is_long(value: Any) -> bool:
    if isinstance(value, str | list) and len(value) >= INLINE_BYTES:
        return True
    if isinstance(value, list) and len(value) > 8 and _is_long(value[:8]):
        return True
    return len(encode(value)) >= INLINE_BYTES


def _is_history(values: list[Any]) -> bool:
    return _INNER_ITEMS <= len(values) <= MAX_ITEMS and len(encode(values)) >= _INNER_BYTES


def _run(ours: list[_Item], position: int, theirs: list[_Item], start: int) -> int:
    """As `shared_items`, from these positions on, at a cost that grows only with the result."""
    length, step = 0, 8
    while True:
        mine = ours[position + length : position + length + step]
        others = theirs[start + length : start + length + step]
        # An item equals only itself, so `==` tells the same, and is quicker.
        same = len(others) if mine[: len(others)] == others else shared_items(mine, others)
        length += same
        if same < step:
            return length
        step *= 8


def _long_texts(value: Any, path: str, depth: int = 0) -> Iterator[tuple[str, str]]:
    if isinstance(value, str) and len(value) >= INLINE_BYTES:
        yield path, value
    elif isinstance(value, dict | list) and depth <= _DEEPEST:
        for key, each in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _long_texts(each, f"{path}/{step_of(key)}", depth + 1)
