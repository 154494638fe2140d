"""The walk that changes every string of a request. Each message of a history is walked once."""

from __future__ import annotations

from collections.abc import Callable
from operator import itemgetter
from typing import Any, Generic, TypeVar

from .._support.errors import LimitError
from .._support.limits import MAX_NESTING
from .._support.model import Content
from .._wire.canonical import TOO_DEEP, encode

Found = TypeVar("Found")


class Walker(Generic[Found]):
    """A walk in which `change(text, found)` gives the new text, and notes what it took out.

    What is found comes in an order that does not depend on the order of an object's keys.
    `field(key, text)` may replace a string or an integer by the name that it stands under.
    `item(value, its_json)` may replace an item of a history, before it is walked.
    """

    def __init__(
        self,
        change: Callable[[str, list[Found]], str],
        field: Callable[[str, Any], Any] | None = None,
        item: Callable[[Any, bytes], Any] = lambda item, text: item,
    ) -> None:
        self._change = change
        self._field = field
        self._changed_item = item
        self._known: dict[str | bytes, tuple[Any, list[Found]]] = {}
        self._lists: dict[bytes, tuple[bytes, list[Any], list[Found]]] = {}

    def content(self, content: Content) -> tuple[Content, list[Found]]:
        found: list[Found] = []
        url = self.text(content.url, found)
        query, headers = (
            self._value(content.query, found, 2),
            self._value(content.headers, found, 2),
        )
        body = self._value(content.body, found, 0)
        return Content(content.method, url, query, headers, content.kind, body), found

    def text(self, text: str, found: list[Found]) -> str:
        known = self._known.get(text)
        if known is None:
            own: list[Found] = []
            known = self._known[text] = self._change(text, own), own
        found += known[1]
        return known[0]

    def _history(self, items: list[Any], found: list[Found], depth: int) -> list[Any]:
        """Most often a list is an earlier one and a few more items. Only those are looked at."""
        first = encode(items[0])
        text, results, own = self._lists.get(first, (b"", [], []))
        whole = encode(items)
        if not (whole.startswith(text) and whole[len(text) : len(text) + 1] in b",]"):
            results, own = [], []
        results, own = list(results), list(own)
        results += [self._item(item, own, depth + 1) for item in items[len(results) :]]
        if len(self._lists) > 16:
            self._lists.clear()
        self._lists[first] = whole[:-1], results, own
        found += own
        return results

    def _item(self, item: Any, found: list[Found], depth: int) -> Any:
        if not isinstance(item, dict):
            return self._value(item, found, depth)
        key = encode(item)
        known = self._known.get(key)
        if known is None:
            own: list[Found] = []
            known = self._known[key] = self._value(self._changed_item(item, key), own, depth), own
        found += known[1]
        return known[0]

    def _value(self, value: Any, found: list[Found], depth: int) -> Any:
        if isinstance(value, str):
            return self.text(value, found)
        if not isinstance(value, list | dict) or not value:
            return value
        if depth >= MAX_NESTING:
            raise LimitError(TOO_DEEP)
        if isinstance(value, list):
            if depth < 2:
                return self._history(value, found, depth)
            return [self._value(item, found, depth + 1) for item in value]
        result: dict[str, Any] = {}
        found_by_key = []
        for key, item in value.items():
            own: list[Found] = []
            new_key = self.text(key, own)
            if new_key in result:
                new_key += f"<replay:key-{len(result)}>"  # Two keys must not become one.
            if self._field and isinstance(item, str | int):
                item = self._field(key, item)
            result[new_key] = self._value(item, own, depth + 1)
            if own:
                found_by_key.append((new_key, own))
        for _, own in sorted(found_by_key, key=itemgetter(0)):
            found += own
        return result
