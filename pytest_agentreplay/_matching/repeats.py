"""What a stored form repeats of the one before it, which need not be hashed or searched again."""

from __future__ import annotations

import hashlib
from typing import Any

from .._support.model import Content
from .._wire.canonical import canonical
from .._wire.histories import shared_items
from .content import canonical_head, content_hash

_SHORTEST = 8
"""Items in a history that is worth remembering."""
_LEFT_OUT = 4
"""The last items are parsed anew in the next turn, and so are other objects."""


def history_in(body: Any) -> tuple[str, list[Any]]:
    """The longest list at the top of a body, apart from the tools, with its name."""
    fields = body.items() if isinstance(body, dict) else ()
    lists = [(name, each) for name, each in fields if type(each) is list and name != "tools"]
    return max(lists, key=lambda field: len(field[1]), default=("", []))


def without_repeats(body: Any, earlier: Any) -> Any:
    """The body less the start that its history shares. The same object if there is none."""
    name, items = history_in(body)
    shared = shared_items(items, history_in(earlier)[1])
    return {**body, name: items[shared:]} if shared else body


class Hasher:
    """The maker of `content_hash`, which goes on from the history that it last hashed."""

    def __init__(self) -> None:
        self._start = b""
        self._items: list[Any] = []
        self._digest = hashlib.sha256()
        """Of all that comes before the list, and then of those items."""

    def of(self, content: Content) -> str:
        name, items = history_in(body := content.body)
        if len(items) < _SHORTEST:
            return content_hash(content)
        before = canonical({key: each for key, each in body.items() if key < name} | {name: []})
        after = canonical({key: each for key, each in body.items() if key > name})
        start = canonical_head(content) + before.removesuffix(b"]}")
        if start != self._start or shared_items(items[:-1], self._items) < len(self._items):
            self._start, self._items, self._digest = start, [], hashlib.sha256(start)
        if settled := items[len(self._items) : -_LEFT_OUT]:
            self._digest.update(canonical(settled)[1:-1] + b",")
            self._items += settled
        digest = self._digest.copy()
        digest.update(canonical(items[len(self._items) :])[1:])
        digest.update(b"}" if after == b"{}" else b"," + after[1:])
        return digest.hexdigest()
