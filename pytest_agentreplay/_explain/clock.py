"""The clock in a comparison: which differences are its own, and which were worked out from it."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from datetime import date, timedelta
from typing import Any

from .._matching.clock.masks import Time, epoch_in, time_at, times_in
from .._matching.clock.spellings import read
from .._support.model import Edit, apply_edits
from .differences import Difference, Kind
from .words import changes

Forgives = Callable[[str, Time], bool]
"""Whether a recorded time and today's differ only by the clock."""
_REACH = 400
"""Days, before and after that of a recording, among which a date is looked for."""


def less_the_clock(differences: Iterable[Difference], forgives: Forgives) -> list[Difference]:
    """Without those that are the clock's alone. In the others, the old text has today's time."""
    found = []
    for each in differences:
        if each.is_of_text and each.path != ("model",):
            each = replace(each, old=_with_todays_times(each.old, each.new, forgives))
            if each.old == each.new:
                continue
        elif each.kind is Kind.CHANGED and _is_forgiven_number(each.old, each.new, forgives):
            continue
        found.append(each)
    return found


def follows_the_date(differences: list[Difference], then: date, today: date) -> bool:
    """Whether all that differs has moved by as many days as the clock has, such as "tomorrow"."""
    days = (today - then).days
    if not days or not all(each.is_of_text for each in differences):
        return False

    def has_moved(old: str, new: Time) -> bool:
        one, other = read(old), read(new.text)
        if one.way != other.way or one.orders != other.orders or not one.fields:
            return False
        near = (then + timedelta(step) for step in range(-_REACH, _REACH))
        return any(
            one.is_of(day, order) and other.is_of(day + timedelta(days), order)
            for day in near
            for order in one.orders
        )

    for each in less_the_clock(differences, has_moved):
        for change in changes(each.old, each.new):  # Such as "12 days left".
            are_counts = re.fullmatch(r"\d{1,4} \d{1,4}", f"{change.old} {change.new}")
            is_of_days = change.after.lstrip().startswith("day")
            if not (are_counts and is_of_days):
                return False
            if abs(int(change.old) - int(change.new)) != abs(days):
                return False
    return True


def are_all_dates(differences: Iterable[Difference]) -> bool:
    return not less_the_clock(differences, lambda old, new: True)


def _with_todays_times(old: str, new: str, forgives: Forgives) -> str:
    edits = [
        Edit(*one.span(), other[0])
        for one, other in _pairs(list(times_in(old)), list(times_in(new)))
        if one[0] != other[0] and forgives(one[0], time_at(other))
    ]
    return apply_edits(old, sorted(edits))


def _pairs(
    old: list[re.Match[str]], new: list[re.Match[str]]
) -> Iterator[tuple[re.Match[str], re.Match[str]]]:
    """In order where there are as many, and else among those that follow the same word."""
    if len(old) == len(new):
        yield from zip(old, new, strict=True)
        return
    by_word: dict[str, list[re.Match[str]]] = {}
    for each in reversed(new):
        by_word.setdefault(time_at(each).words, []).append(each)
    for each in old:
        if others := by_word.get(time_at(each).words):
            yield each, others.pop()


def _is_forgiven_number(old: Any, new: Any, forgives: Forgives) -> bool:
    if not all(isinstance(each, int | float) for each in (old, new)):
        return False
    then, now = epoch_in(old), epoch_in(new)
    return bool(then and now) and forgives(then, Time(now))
