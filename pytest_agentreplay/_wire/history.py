"""The history of a request, which is the list of messages that an agent sends again in each turn.

Nothing here changes what a request means. It only lets later steps skip what they have seen.
"""

from __future__ import annotations

from itertools import compress, count
from operator import is_not
from typing import Any, NamedTuple

from .canonical import encode

FIELDS = ("messages", "input", "contents", "chat_history")
SYSTEM_FIELDS = ("system", "systemInstruction", "system_instruction", "instructions", "preamble")
"""Those that hold a system prompt apart from the history."""
_REMEMBERED = 8
"""Conversations that go on side by side."""
STILL_CHANGING = 2
"""The last items may differ in the next turn, as when a mark for the provider's cache moves on."""


def history_of(body: Any) -> tuple[str, list[Any]]:
    """The field of a body that holds its history, and the items. Both are empty if it has none."""
    if isinstance(body, dict):
        for field in FIELDS:
            if isinstance(body.get(field), list):
                return field, body[field]
    return "", []


def shared_items(one: list[Any], other: list[Any]) -> int:
    """How many at the start are the same objects. Equal ones may differ, as 1 and 1.0 do."""
    return next(compress(count(), map(is_not, one, other)), min(len(one), len(other)))


class _Start(NamedTuple):
    """The first items of a history that was sent, and their JSON up to the next item."""

    items: list[Any]
    text: bytes


class Histories:
    """The latest histories of one test. One that goes on from them gets their very objects."""

    def __init__(self) -> None:
        self._latest: list[_Start] = []

    def share(self, body: Any) -> None:
        """Put into the body's history the objects of an earlier one, where their JSON is equal."""
        _, items = history_of(body)
        if len(items) <= STILL_CHANGING:
            return
        text = encode(items)
        for index, earlier in enumerate(self._latest):
            if text.startswith(earlier.text):
                items[: len(earlier.items)] = earlier.items
                del self._latest[index]
                break
        tail = encode(items[-STILL_CHANGING:]).removeprefix(b"[")
        self._latest.insert(0, _Start(items[:-STILL_CHANGING], text[: -len(tail)]))
        del self._latest[_REMEMBERED:]
