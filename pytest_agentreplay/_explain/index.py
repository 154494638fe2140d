"""An index that finds what shares rare words with a text, in a time that does not grow with it."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable
from typing import Generic, TypeVar

T = TypeVar("T")

_MOST_HITS = 100
"""That one search counts. A word that very many have would tell them apart least."""


class WordIndex(Generic[T]):
    """Items, each with a text, by the words of those texts."""

    def __init__(self, texts: Iterable[tuple[T, str]]) -> None:
        self._by_word: dict[str, list[T]] = {}
        for item, text in texts:
            for word in _words(text):
                self._by_word.setdefault(word, []).append(item)

    def like(self, text: str) -> list[T]:
        """The items that have the rarest words of `text`. Those with most of them come first."""
        holders = (self._by_word.get(word, []) for word in _words(text))
        hits: list[T] = []
        for items in sorted(holders, key=len):
            if len(hits) + len(items) > _MOST_HITS:
                break
            hits += items
        return [item for item, _ in Counter(hits).most_common()]


def _words(text: str) -> Iterable[str]:
    return dict.fromkeys(re.findall(r"[^\W_]+", text))
