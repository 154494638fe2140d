"""Which words of two texts differ."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import groupby

# Sentences are aligned first, so that a small change in a long text is quick to find.
_UNITS = (re.compile(r"[^\n.,]*[\n.,]|[^\n.,]+"), re.compile(r"\w+|\s+|."))
_MOST_ALIGNED = 5000
"""Past this many units, all between the common start and the common end counts as changed."""

_Span = tuple[bool, str, str]
"""Whether it changed, and its text on each side."""


def marked(old: str, new: str) -> tuple[list[str], list[str]]:
    """Each text in pieces that take turns: kept, changed, kept..."""
    spans = list(_spans(old, new, _UNITS))
    # A lone space between two changed words is part of one change.
    changed = [
        is_changed or (text == " " and 0 < index < len(spans) - 1)
        for index, (is_changed, text, _) in enumerate(spans)
    ]
    before: list[str] = [""] if changed[:1] == [True] else []
    after = before.copy()
    for _, run in groupby(zip(changed, spans, strict=True), lambda each: each[0]):
        _, olds, news = zip(*(span for _, span in run), strict=True)
        before.append("".join(olds))
        after.append("".join(news))
    return before, after


def _spans(old: str, new: str, units: Sequence[re.Pattern[str]]) -> Iterator[_Span]:
    if old == new or not (units and old and new):
        if old or new:
            yield old != new, old, new
        return
    ours, theirs = units[0].findall(old), units[0].findall(new)
    for a, b, c, d in _stretches(ours, theirs):
        yield from _spans("".join(ours[a:b]), "".join(theirs[c:d]), units[1:])


def _stretches(ours: list[str], theirs: list[str]) -> Iterator[tuple[int, int, int, int]]:
    """Ranges of both lists that stand in each other's place."""
    start = _in_common(ours, theirs)
    tail = _in_common(ours[start:][::-1], theirs[start:][::-1])
    our_end, their_end = len(ours) - tail, len(theirs) - tail
    yield 0, start, 0, start
    if max(our_end, their_end) - start > _MOST_ALIGNED:
        yield start, our_end, start, their_end
    else:
        matcher = SequenceMatcher(str.isspace, ours[start:our_end], theirs[start:their_end])
        for _, a, b, c, d in matcher.get_opcodes():
            yield start + a, start + b, start + c, start + d
    yield our_end, len(ours), their_end, len(theirs)


def _in_common(ours: list[str], theirs: list[str]) -> int:
    differing = (i for i, (a, b) in enumerate(zip(ours, theirs, strict=False)) if a != b)
    return next(differing, min(len(ours), len(theirs)))
