"""The judge of two times: whether each spells the "now" of its own run, in the same way."""

from __future__ import annotations

import enum
from collections.abc import Iterable, Iterator, Sequence
from datetime import date, datetime, timezone
from itertools import product
from typing import NamedTuple

from ..._cassette.lines import Line
from ..._cassette.reading import Cassette
from ..._support.clock import Span
from .spellings import MONTHS, WEEKDAYS, Field, Spelling, read

_DAY = 24 * 60 * 60
_FIRST_DAY = date(1970, 1, 1).toordinal()
_EVERY_ZONE = range(-12 * 60, 14 * 60 + 1, 15)
_BEFORE_THE_FIRST_CALL = 300
"""Seconds. An older line does not say when its process began."""


class Now(NamedTuple):
    """All that was "now" in one run."""

    spans: Sequence[Span]
    knows_its_zone: bool = True


class Move(NamedTuple):
    """The days that two times spell. Those of an epoch are in UTC."""

    then: date
    today: date


class _Zone(enum.Enum):
    """The zone in which a time is read."""

    UTC = enum.auto()
    LOCAL = enum.auto()
    NAMED = enum.auto()


def now_of(line: Line, others: Iterable[Line] = (), zone: int = 0) -> Now:
    """That of the run which recorded the line.

    An older line has only its `at`. Its run began before the `others` of it too, and most likely
    in today's `zone`.
    """
    if line.clock:
        return Now(line.clock)
    last = sent_at(line)
    if last is None:
        return Now([])
    earlier = filter(None, (sent_at(each) for each in others if each.run == line.run))
    first = int(min([last, *earlier])) - _BEFORE_THE_FIRST_CALL
    return Now([(first, int(last + line.seconds) - first, zone)], knows_its_zone=False)


def first_recorded(cassette: Cassette) -> float | None:
    """A test that has asked for this has it in its new lines, so that it outlives the old ones."""
    kept = [line.now for line in cassette.lines] + [line.now for line in cassette.finishes]
    if any(kept):
        return min(filter(None, kept))
    return min(filter(None, map(sent_at, cassette.lines)), default=None)


def sent_at(line: Line) -> float | None:
    try:
        written = datetime.fromisoformat(line.at.removesuffix("Z"))
    except ValueError:
        return None
    return written.replace(tzinfo=timezone.utc).timestamp() - line.seconds


def move(old: str, then: Now, new: str, now: Now, *, in_utc_too: bool = True) -> Move | None:
    """`None` unless the difference between the two is the clock's."""
    one, other = read(old), read(new)
    if not _is_the_same_way(one, other):
        return None
    if one.epoch is not None and other.epoch is not None:
        is_now = _has(then, one.epoch) and _has(now, other.epoch)
        return Move(_day(one.epoch), _day(other.epoch)) if is_now else None
    # `2027-01-01 09:00` is today's date beside a fixed hour, unless the hour has changed too.
    with_time = not _is_the_same_hour(one, then, other, now)
    zones = [zone for zone in _Zone if in_utc_too or zone is not _Zone.UTC]
    for order, zone in product(one.orders, zones):
        days = _days(one, order, zone, then, with_time), _days(other, order, zone, now, with_time)
        for pair in zip(*days, strict=False):
            return Move(*pair)
    return None


def is_now(text: str, now: Now, *, with_time: bool = False) -> bool:
    """The hour beside a date counts only `with_time`."""
    spelling = read(text)
    if spelling.epoch is not None:
        return _has(now, spelling.epoch)
    with_time = with_time or not spelling.fields
    ways = product(spelling.orders, _Zone)
    return any(any(_days(spelling, order, zone, now, with_time)) for order, zone in ways)


def days_of(text: str, now: Now) -> Iterator[tuple[date, str]]:
    """Each day of `now` that the text spells, with the order of its fields."""
    spelling = read(text)
    for order, zone in product(spelling.orders, _Zone):
        yield from ((day, order) for day in _days(spelling, order, zone, now, with_time=False))


def last_day(now: Now) -> date | None:
    """In the local zone."""
    return next((_day(first + more + zone * 60) for first, more, zone in now.spans[::-1]), None)


def _days(spelling: Spelling, order: str, zone: _Zone, now: Now, with_time: bool) -> Iterator[date]:
    """The days of `now` that it spells, if it is read in that way."""
    time = spelling.time if with_time else None
    named = spelling.time.zones if spelling.time else ()
    if time and named and zone is not _Zone.NAMED:
        return
    for first, more, local in now.spans:
        zones: Iterable[int] = {_Zone.UTC: [0], _Zone.LOCAL: [local], _Zone.NAMED: named}[zone]
        if zone is _Zone.LOCAL and not now.knows_its_zone and spelling.fields:
            zones = _EVERY_ZONE  # Not for a time of day alone, which would be now in some zone.
        for east in zones:
            start, end = first + east * 60, first + more + east * 60
            for midnight in range(end - end % _DAY, start - _DAY, -_DAY):
                if time and not start - time.precision < midnight + time.second <= end + 1:
                    continue
                if spelling.is_of(_day(midnight), order):
                    yield _day(midnight)


def _has(now: Now, second: int) -> bool:
    """The second after it counts too, since a time may have been rounded."""
    return any(first <= second <= first + more + 1 for first, more, _ in now.spans)


def _day(second: int) -> date:
    return date.fromordinal(_FIRST_DAY + second // _DAY)


def _is_the_same_hour(one: Spelling, then: Now, other: Spelling, now: Now) -> bool:
    if not (one.time and other.time):
        return True
    if one.time.digits != other.time.digits or not one.fields:
        return False
    is_local = _is_local(one.time.zones, then) and _is_local(other.time.zones, now)
    hours = {it.text[it.time.start : it.time.end] for it in (one, other) if it.time}
    return len(hours) == 1 or is_local


def _is_local(zones: Sequence[int], now: Now) -> bool:
    return any(local in zones for _, _, local in now.spans)


def _is_the_same_way(one: Spelling, other: Spelling) -> bool:
    if one.way != other.way or one.orders != other.orders:
        return False
    return all(map(_is_alike, one.fields, other.fields))


def _is_alike(one: Field, other: Field) -> bool:
    """`Jan` is not like `March`, nor `01` like `2`. But `May` is short and long, as `12` is."""
    texts = one.text, other.text
    if one.text[0].isdigit():
        is_padded = any(text[0] == "0" for text in texts)
        is_short = any(len(text) == 1 for text in texts)
        return one.text.isdigit() == other.text.isdigit() and not (is_padded and is_short)
    are_long = {text.title() in MONTHS + WEEKDAYS for text in texts if text.title() != "May"}
    return len(are_long) < 2 and len({(it.isupper(), it.islower()) for it in texts}) < 2
