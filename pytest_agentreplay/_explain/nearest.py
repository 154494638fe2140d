"""The search for the request that is most like another. Time is linear in the candidates."""

from __future__ import annotations

import heapq
from collections.abc import Iterable
from typing import Any, TypeVar

from .._support.model import Content
from .._wire.canonical import canonical
from .._wire.history import shared_items
from .differences import Difference, Kind, between

T = TypeVar("T")

_FINALISTS = 8
_SAMPLE = 4000
"""Characters at each end of a text whose words are compared."""


def nearest(content: Content, candidates: Iterable[tuple[T, Content]]) -> T | None:
    """The first of the nearest. `None` if there is none at all, however far."""
    features = _Features()
    wanted = features.of(content)

    def rough_distance(each: tuple[T, Content]) -> tuple[bool, int]:
        found = features.of(each[1])
        return each[1].url != content.url, len(wanted) + len(found) - 2 * len(wanted & found)

    finalists = heapq.nsmallest(_FINALISTS, candidates, key=rough_distance)
    if len(finalists) > 1:
        finalists.sort(key=lambda each: sum(map(_weight, between(each[1], content))))
    return finalists[0][0] if finalists else None


class _Features:
    """Each field and each item of a list whole, and the words of the newest items."""

    def __init__(self) -> None:
        self._last: dict[str, tuple[list[Any], list[int]]] = {}
        """By field, the items that the next request is likely to share, and their features."""

    def of(self, content: Content) -> set[Any]:
        features: set[Any] = {content.method, canonical(content.query), *content.url.split("/")}
        body = content.body if isinstance(content.body, dict) else {"": content.body}
        for name, value in body.items():
            items = value if isinstance(value, list) else [value]
            earlier, known = self._last.get(name, ([], []))
            known = known[: shared_items(items, earlier)]
            known += [hash((name, canonical(item))) for item in items[len(known) :]]
            self._last[name] = items, known
            features.update(known, canonical(items[-1])[:200].split() if items else ())
        return features


def _weight(difference: Difference) -> float:
    """An edit counts for less than a new text, and that for less than another endpoint."""
    if difference.kind is not Kind.CHANGED or not difference.is_of_text:
        return 1.0
    if not difference.in_body and difference.path in (("url",), ("method",)):
        old, new = (set(text.split("/")) for text in (difference.old, difference.new))
        return 2.0 + 4.0 * len(old ^ new) / len(old | new)
    old, new = _words(difference.old), _words(difference.new)
    return 0.1 + 1.4 * len(old ^ new) / (len(old | new) or 1)


def _words(text: str) -> set[str]:
    return {*text[:_SAMPLE].split(), *text[-_SAMPLE:].split()}
