"""Which stored question a call belongs to, when its own words have changed since it was recorded.

Only the words in which two stored questions differ count. So a change that all calls share, such
as a new field or another system prompt, favours neither.
"""

from __future__ import annotations

import re
from itertools import pairwise

from .._support.model import Content
from .._wire.canonical import canonical

Words = frozenset[object]

_CLEAR_LEAD = 0.3


def words_of(content: Content) -> Words:
    """With each pair of neighbours, so that their order counts too."""
    words = re.findall(r"\w+", canonical([content.url, content.query, content.body]).decode())
    return frozenset([*words, *pairwise(words)])


def is_nearer(today: Words, one: Words, *, than: Words) -> bool:
    """Whether the call is clearly more like `one`. Where it is not, the recorded order decides."""
    return _share(one - than, today) > _share(than - one, today) + _CLEAR_LEAD


def are_crossed(calls: tuple[Words, Words], stored: tuple[Words, Words]) -> bool:
    """Whether what tells two calls apart points, for each, to the other's stored question."""
    first, second = calls[0] - calls[1], calls[1] - calls[0]
    of_first, of_second = stored[0] - stored[1], stored[1] - stored[0]
    straight = len(first & of_first) + len(second & of_second)
    return min(len(first & of_second), len(second & of_first)) > straight


def _share(own: Words, today: Words) -> float:
    """An earlier turn of a conversation has no words of its own, which says nothing about it."""
    return len(own & today) / len(own) if own else 0.5
