"""The real clocks, taken before any test can replace them, and the clock that a test sees.

freezegun also replaces every module's name for a clock, but does not look inside a `partial`.
"""

from __future__ import annotations

import time
from datetime import datetime
from functools import lru_cache, partial

clock = partial(time.monotonic)
process_time = partial(time.process_time)
_strftime, _gmtime = partial(time.strftime), partial(time.gmtime)

Span = tuple[int, int, int]
"""A stretch of time: its first second since 1970, its further seconds, and the local zone in
minutes east of UTC."""

_EPOCH = datetime(1970, 1, 1)
_BEFORE_A_STOP = 60
"""Seconds for which a clock that stands still may have been wound on since the test read it."""
_MOST_SPANS = 8
_MINUTES_OF_A_DAY = 24 * 60


def _zone_at(now: float) -> int:
    """By `datetime`, since freezegun gives only that its own zone."""
    east = (datetime.now() - _EPOCH).total_seconds() - now
    return round(east / 900) * 15


_IMPORTED = time.time()
_BOOTED = _IMPORTED - clock()
_STARTED = _IMPORTED - process_time() - 1
"""About when this process began. Other modules may have read the clock before we were imported."""
_FIRST_ZONE = _zone_at(_IMPORTED)


def real_time() -> float:
    """Seconds since 1970, whatever the test has done to the clock."""
    return _BOOTED + clock()


def date(seconds: float) -> str:
    """A time as a line's `at` spells it."""
    second, millisecond = divmod(int(max(seconds, 0) * 1000), 1000)
    return f"{to_the_second(second)}.{millisecond:03}Z"


@lru_cache(maxsize=1)
def to_the_second(second: int) -> str:
    return _strftime("%Y-%m-%dT%H:%M:%S", _gmtime(second))


def is_set() -> bool:
    """Whether the test has set the clock to another time."""
    return abs(time.time() - real_time()) > 1


class SeenClock:
    """All that has been "now" for one test: the life of its process, and its own travels."""

    def __init__(self) -> None:
        self._opened = real_time()
        self._last: object = None
        self.spans: list[Span] = []
        self.read()

    def read(self) -> list[Span]:
        real, seen = real_time(), time.time_ns()
        stands_still = seen == time.time_ns()
        now = float(seen) / 1e9
        zone = _zone_at(now)
        if abs(zone) >= _MINUTES_OF_A_DAY:  # A mock of one function has not moved the clock.
            now, zone = real, _FIRST_ZONE
        reading = int(real), int(now), zone, stands_still
        if reading == self._last:  # A span has whole seconds.
            return self.spans
        self._last = reading
        # Values that were made at import, or by a database or a child, have the real time.
        self._add(_STARTED, real, _FIRST_ZONE)
        if stands_still and abs(now - real) > 1:
            self._add(now - (real - self._opened) - _BEFORE_A_STOP, now, zone)
        else:
            self._add(now - (real - _STARTED), now, zone)
        return self.spans

    def _add(self, start: float, end: float, zone: int) -> None:
        """The list is made anew, since a line may hold the old one."""
        first, last, others = int(start), int(end), []
        for span in self.spans:
            its_first, its_last = span[0], span[0] + span[1]
            if span[2] != zone or its_last < first or last < its_first:
                others.append(span)
            else:
                first, last = min(first, its_first), max(last, its_last)
        self.spans = [*others, (first, last - first, zone)][-_MOST_SPANS:]
