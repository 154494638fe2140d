"""A stream's stored form, with what its events share written once. Unfolding loses no byte."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from itertools import chain, groupby
from string import ascii_letters
from typing import Any

from .._support.errors import LimitError
from .._support.limits import MAX_BODY

Segment = str | dict[str, Any]
"""Literal text, or events that are alike, with an item in `each` for each of them.

An item is a string between `prefix` and `suffix`, or a row of strings for the gaps of `template`.
"""

_SSE_START = re.compile(r"\ufeff?\s*(?:data|event|id|retry|):")
_QUOTE = re.compile(r'"(?<!\\")')
_SHORTEST = 1024
_LONGEST_WORD = 24
_WORTH_A_GAP = 12
"""Characters that events must have in common between two places where they differ."""
_SEGMENT_COST, _ITEM_COST = 40, 3
"""Characters that JSON spends on the keys of a segment, and around an item."""


def fold(text: str) -> list[Segment] | None:
    """None for a short text, or one that would not shrink by a tenth."""
    if len(text) < _SHORTEST:
        return None
    alike = (_fold_run(list(run), True) for _, run in groupby(_events(text), _shape))
    # Events of different kinds may still begin alike.
    folded = _merged(chain.from_iterable(alike), lambda events: _fold_run(events, False, 0))
    if _cost(folded) > len(text) * 0.9:
        return None
    return _merged(folded, lambda events: ["".join(events)])


def _merged(
    segments: Iterable[Segment], merge: Callable[[list[str]], list[Segment]]
) -> list[Segment]:
    """With each run of literal events replaced by what `merge` makes of it."""
    merged: list[Segment] = []
    for is_literal, group in groupby(segments, lambda segment: isinstance(segment, str)):
        run = list(group)
        merged += merge([*map(str, run)]) if is_literal else run
    return merged


def unfold(segments: object) -> bytes:
    """Raises `ValueError` for malformed segments, and `LimitError` past `MAX_BODY`."""
    if not isinstance(segments, list):
        raise ValueError("A folded body must be a list of segments.")
    # A template is filled in when it is read, so it is measured before that.
    is_small = repeated_size(segments) <= MAX_BODY
    runs = [_run(segment) for segment in segments if is_small]
    if not is_small or sum(size for size, *_ in runs) > MAX_BODY:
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
    """The bytes that unfolding adds to what is spelt out. A malformed segment adds none."""
    size = 0
    for segment in segments:
        match segment:
            case {"prefix": str(prefix), "each": list(each), "suffix": str(suffix)}:
                size += len((prefix + suffix).encode()) * len(each)
            case {"template": list(template), "each": list(each)}:
                size += sum(len(str(text).encode()) + 1 for text in template) * len(each)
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
        case {"template": list(template), "each": list(each), **rest} if not rest:
            return _run(_filled(template, each))
    raise ValueError(
        'A segment of a folded body must be a string, or hold "each" with "prefix" and "suffix" '
        'or with "template".'
    )


def _filled(template: list[str], rows: list[list[str]]) -> str:
    gaps = len(template) - 1
    with suppress(TypeError):
        if set(map(type, rows)) <= {list} and set(map(len, rows)) <= {gaps}:
            pieces = [each for text in template for each in (text, "")][:-1] * len(rows)
            for gap, column in enumerate(zip(*rows, strict=True)):
                pieces[2 * gap + 1 :: 2 * gaps + 1] = column
            return "".join(pieces)
    raise ValueError("Each row of a folded body must have a string for each gap of its template.")


def _events(text: str) -> list[str]:
    end = "\n"
    if _SSE_START.match(text):
        end = next((blank for blank in ("\n\n", "\r\n\r\n", "\r\r") if blank in text), end)
    *whole, rest = text.split(end)
    return [event + end for event in whole] + ([rest] if rest else [])


def _shape(event: str) -> int:
    """Events of one kind hold the same number of strings, and that is quick to count."""
    return event.count('"') - event.count('\\"')


def _fold_run(events: list[str], templates: bool, splits_left: int = 3) -> list[Segment]:
    if len(events) < 2:
        return [*events]
    prefix, each, suffix = _trimmed(events)
    choices: list[list[Segment]] = [[*events], [{"prefix": prefix, "each": each, "suffix": suffix}]]
    if templates and min(map(len, each)) > _WORTH_A_GAP and (segment := _with_template(events)):
        choices.append([segment])
    if splits_left:
        # A field that changes only now and then, such as a time, would end the prefix early.
        by_field = groupby(events, lambda event: event[len(prefix) :].partition(",")[0])
        runs = [list(run) for _, run in by_field]
        if 1 < len(runs) <= len(events) // 2:
            folded = (_fold_run(run, templates, splits_left - 1) for run in runs)
            choices.append([*chain.from_iterable(folded)])
    return min(choices, key=_cost)


def _with_template(events: list[str]) -> Segment | None:
    """For events of one shape that differ in several places, such as a delta and its number."""
    template, gaps = [""], list[list[str]]()
    for number, column in enumerate(zip(*map(_QUOTE.split, events), strict=True)):
        template[-1] += '"' if number else ""
        if column.count(column[0]) == len(column):
            template[-1] += column[0]
            continue
        prefix, each, suffix = _trimmed(column)
        template[-1] += prefix
        if gaps and len(template[-1]) < _WORTH_A_GAP:
            each = list(map(template.pop().join, zip(gaps.pop(), each, strict=True)))
        gaps.append(each)
        template.append(suffix)
    rows = list(map(list, zip(*gaps, strict=True)))
    return {"template": template, "each": rows} if len(gaps) > 1 else None


def _trimmed(texts: Sequence[str]) -> tuple[str, list[str], str]:
    """How all the texts begin, what each has of its own, and how all of them end."""
    prefix = _shared_start(texts)
    rests = [text[len(prefix) :] for text in texts]
    suffix = _shared_start([rest[::-1] for rest in rests])[::-1]
    return prefix, [rest[: len(rest) - len(suffix)] for rest in rests], suffix


def _shared_start(texts: Sequence[str]) -> str:
    """It does not end within a word, so that a search still finds that."""
    first, last = min(texts), max(texts)
    start = next((first[:at] for at, letter in enumerate(first) if letter != last[at]), first)
    return start[:-_LONGEST_WORD] + start[-_LONGEST_WORD:].rstrip(ascii_letters)


def _cost(segments: Iterable[Segment]) -> int:
    return sum(len(each) if isinstance(each, str) else _folded_cost(each) for each in segments)


def _folded_cost(segment: dict[str, Any]) -> int:
    each = segment["each"]
    if "template" in segment:
        texts = [*segment["template"], *chain.from_iterable(each)]
        return _SEGMENT_COST + sum(map(len, texts)) + _ITEM_COST * (len(texts) + len(each))
    texts = [segment["prefix"], segment["suffix"], *each]
    return _SEGMENT_COST + sum(map(len, texts)) + _ITEM_COST * len(each)
