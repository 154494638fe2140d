"""A stream's stored form, with what its events share written once. Unfolding loses no byte."""

from __future__ import annotations

import re
from collections.abc import Iterable
from itertools import groupby
from typing import Any

from .._support.errors import LimitError
from .._support.limits import MAX_BODY

Segment = str | dict[str, Any]
"""Literal text, or `prefix + item + suffix` for each item of `each`."""

_SSE_START = re.compile(r"\ufeff?\s*(?:data|event|id|retry|):")
_SHORTEST = 2048
_SEGMENT_COST, _ITEM_COST = 40, 3
"""Characters that JSON spends on the keys of a segment, and around an item."""


def fold(text: str) -> list[Segment] | None:
    """None for a short text, or one that would not shrink by a quarter."""
    if len(text) < _SHORTEST:
        return None
    folded = [
        segment for _, run in groupby(_events(text), _shape) for segment in _fold_run(list(run))
    ]
    if _cost(folded) > len(text) * 0.75:
        return None
    segments: list[Segment] = []
    for is_literal, group in groupby(folded, lambda segment: isinstance(segment, str)):
        run = list(group)
        segments += ["".join(map(str, run))] if is_literal else run
    return segments


def unfold(segments: object) -> bytes:
    """Raises `ValueError` for malformed segments, and `LimitError` past `MAX_BODY`."""
    if not isinstance(segments, list):
        raise ValueError("A folded body must be a list of segments.")
    runs = [_run(segment) for segment in segments]
    if sum(size for size, *_ in runs) > MAX_BODY:
        raise LimitError(f"A folded body is larger than the limit of {MAX_BODY // 2**20} MiB.")
    if not (runs := [run for run in runs if run[2]]):
        return b""
    # Copying is most of the cost, so the rest goes into the ends of the largest run's one join.
    largest = max(range(len(runs)), key=lambda index: runs[index][0])
    _, prefix, each, suffix = runs[largest]
    items = list(each)
    items[0] = _text(runs[:largest]) + prefix + items[0]
    items[-1] += suffix + _text(runs[largest + 1 :])
    return (suffix + prefix).join(items).encode()


def repeated_size(segments: list[Any]) -> int:
    """The characters that unfolding adds to what is spelt out. A malformed segment adds none."""
    size = 0
    for segment in segments:
        match segment:
            case {"prefix": str(prefix), "each": list(each), "suffix": str(suffix)}:
                size += (len(prefix) + len(suffix)) * len(each)
    return size


def _text(runs: list[tuple[int, str, list[str], str]]) -> str:
    return "".join(
        f"{prefix}{(suffix + prefix).join(each)}{suffix}" for _, prefix, each, suffix in runs
    )


def _run(segment: object) -> tuple[int, str, list[str], str]:
    """A segment's size in bytes, its prefix, its items and its suffix."""
    match segment:
        case str():
            return len(segment.encode()), "", [segment], ""
        case {"prefix": str(prefix), "each": list(each), "suffix": str(suffix), **rest} if not rest:
            try:
                own = len("".join(each).encode())
            except TypeError:
                raise ValueError("The items of a folded body must be strings.") from None
            return own + len((prefix + suffix).encode()) * len(each), prefix, each, suffix
    raise ValueError(
        'A segment of a folded body must be a string, or hold "prefix", "each" and "suffix".'
    )


def _events(text: str) -> list[str]:
    end = "\n"
    if _SSE_START.match(text):
        end = next((blank for blank in ("\n\n", "\r\n\r\n", "\r\r") if blank in text), end)
    *whole, rest = text.split(end)
    return [event + end for event in whole] + ([rest] if rest else [])


def _shape(event: str) -> int:
    """Events of one kind hold the same number of strings, and that is quick to count."""
    return event.count('"') - event.count('\\"')


def _fold_run(events: list[str], splits_left: int = 3) -> list[Segment]:
    if len(events) < 2:
        return [*events]
    prefix = _shared_start(events)
    rests = [event[len(prefix) :] for event in events]
    suffix = _shared_start([rest[::-1] for rest in rests])[::-1]
    each = [rest[: len(rest) - len(suffix)] for rest in rests]
    choices: list[list[Segment]] = [[*events], [{"prefix": prefix, "each": each, "suffix": suffix}]]
    if splits_left:
        # A field that changes only now and then, such as a time, would end the prefix early.
        by_field = groupby(events, lambda event: event[len(prefix) :].partition(",")[0])
        runs = [list(run) for _, run in by_field]
        if 1 < len(runs) <= len(events) // 2:
            choices.append([part for run in runs for part in _fold_run(run, splits_left - 1)])
    return min(choices, key=_cost)


def _shared_start(texts: list[str]) -> str:
    first, last = min(texts), max(texts)
    return next((first[:at] for at, letter in enumerate(first) if letter != last[at]), first)


def _cost(segments: Iterable[Segment]) -> int:
    return sum(
        len(segment)
        if isinstance(segment, str)
        else _SEGMENT_COST
        + len(segment["prefix"] + segment["suffix"])
        + sum(map(len, segment["each"]))
        + _ITEM_COST * len(segment["each"])
        for segment in segments
    )
