"""The reader of JSON requests, which parses the history that they repeat only once.

An agent sends all its earlier messages again in each turn. Where a body holds the very bytes of a
history that was read before, a stub is parsed in their place. The result is that of a whole parse.
"""

from __future__ import annotations

import hashlib
from itertools import compress, count
from operator import is_not
from typing import Any, NamedTuple

import msgspec
from msgspec import Raw

from .canonical import canonical, encode, parse
from .media import Media, may_hold_media, with_markers

SHORTEST = 8192
"""Bytes in a body that is worth the search."""
_REMEMBERED = 8
"""Conversations that go on side by side."""
_LEFT_OUT = 2
"""The last items may still change, as when a mark for the provider's cache moves on."""
_STUB = "<replay:history>"
_STUB_TEXT = encode(_STUB)
_fields = msgspec.json.Decoder(dict[str, Raw]).decode
_items = msgspec.json.Decoder(list[Raw]).decode


class Document(NamedTuple):
    """A JSON body with markers for its media. It shares items with others, so do not change it."""

    value: Any
    text: bytes
    """Canonical."""
    media: Media
    repeated: tuple[int, int] = (0, 0)
    """The span of the body that holds whole items of an earlier one. It is JSON without them."""
    settled: int = 0
    """How much of `text` the next turn may be expected to start with."""


class _History(NamedTuple):
    """The first items of a list at the top of a body."""

    field: str
    sent: memoryview
    """Their bytes, up to the start of the next item."""
    items: list[Any]
    text: bytes
    media: Media


def read(data: bytes) -> Document:
    """`ValueError` where parsing would lose something."""
    value, text = parse(data)
    media: Media = {}
    if may_hold_media(data):
        del text
        text = canonical(value := with_markers(value, media))
    return Document(value, text, media)


class Histories:
    """The histories of one session's latest requests. Threads need no lock to share it."""

    def __init__(self) -> None:
        self._latest: tuple[_History, ...] = ()
        self._hashed = b"", memoryview(b""), hashlib.sha256()

    def read(self, data: bytes) -> Document:
        if len(data) < SHORTEST:
            return read(data)
        for history in self._latest:
            if document := self._continued(history, data):
                return document
        document = read(data)
        if isinstance(document.value, dict):
            self._begin(document, data)
        return document

    def sha256(self, head: bytes, document: Document) -> str:
        """Of `head` and the canonical text, going on from where the last one was settled."""
        earlier_head, start, digest = self._hashed
        text = memoryview(document.text)
        if head != earlier_head or not document.text.startswith(start):
            start, digest = text[:0], hashlib.sha256(head)
        settled, digest = max(len(start), document.settled), digest.copy()
        digest.update(text[len(start) : settled])
        self._hashed = head, text[:settled], digest.copy()
        digest.update(text[settled:])
        return digest.hexdigest()

    def _begin(self, document: Document, data: bytes) -> None:
        """The history is taken to be the longest list, apart from the tools, which never grow."""
        fields = _fields(data)
        lists = [
            name for name, it in document.value.items() if type(it) is list and name != "tools"
        ]
        if field := max(lists, key=lambda name: len(fields[name]), default=""):
            start = _start_of(field, data)
            if start and data.startswith(fields[field], start - 1):
                empty = _History(field, memoryview(b""), [], b"", {})
                self._remember(empty, document, data, start, start - 1 + len(fields[field]))

    def _continued(self, history: _History, data: bytes) -> Document | None:
        field, start = history.field, _start_of(history.field, data)
        if not data.startswith(history.sent, start):
            return None
        end = start + len(history.sent)
        rest = b"".join([data[:start], _STUB_TEXT, b",", memoryview(data)[end:]])
        try:
            value, text, media, *_ = read(rest)
            stub, *new = value[field]
            before, after = text.split(_STUB_TEXT)
        except (ValueError, LookupError, TypeError):
            return None
        if stub != _STUB:  # The name was found elsewhere than at the top.
            return None
        value[field] = history.items + new
        text, settled = b"".join([before, history.text, after]), len(before) + len(history.text)
        document = Document(value, text, history.media | media, (start, end), settled)
        stop = start - 1 + len(_fields(rest)[field]) + len(data) - len(rest)
        self._remember(history, document, data, start, stop)
        return document

    def _remember(
        self, earlier: _History, document: Document, data: bytes, start: int, stop: int
    ) -> None:
        """The list's items are in `data` from `start`, and its bracket closes it at `stop`."""
        items = document.value[earlier.field][:-_LEFT_OUT]
        if new := items[len(earlier.items) :]:
            last = _items(b"[" + data[start + len(earlier.sent) : stop])[-_LEFT_OUT:]
            end = stop - 1
            for item in reversed(last):
                end = data.rfind(item, start, end)
            text = b",".join(filter(None, [earlier.text, canonical(new)[1:-1]]))
            history = _History(
                earlier.field, memoryview(data)[start:end], items, text, document.media
            )
            others = (each for each in self._latest if each is not earlier)
            self._latest = (history, *others)[:_REMEMBERED]


def shared_items(one: list[Any], other: list[Any]) -> int:
    """How many at the start are the same objects. Equal ones may differ, as 1 and 1.0 do."""
    return next(compress(count(), map(is_not, one, other)), min(len(one), len(other)))


def _start_of(field: str, data: bytes) -> int:
    """Where the items of that list seem to start."""
    return data.find(b"[", data.find(encode(field))) + 1
