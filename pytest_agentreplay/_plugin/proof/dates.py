"""The dates that a proof cannot vouch for, since it runs on the day of the recording."""

from __future__ import annotations

from datetime import date, timedelta

from ..._cassette.lines import Line
from ..._cassette.reading import Cassette
from ..._matching.clock import masks
from ..._matching.clock.now import Now, days_of, last_day
from ..._matching.clock.spellings import read
from ..._matching.clock.worked_out import WorkedOut

_NEAR = 31
"""Days. A date that is further from today is seldom worked out from it."""


def near_today(cassette: Cassette) -> str:
    """A date in a request that is close to today but is not today, and that no answer gave.

    Or one that a model wrote beside today's, for which its answers will keep the recorded day.
    """
    walker, seen = masks.walker(), set()
    for line in cassette.calls:
        today, content = last_day(Now(line.clock)), cassette.content(line)
        # A test that has set its clock has taken care of its dates.
        if not (today and content) or line.now or str(today)[:7] != line.at[:7]:
            return ""
        for text, _, _ in walker.content(content)[1]:
            if text not in seen and _is_near(text, today, line):
                return text
            seen.add(text)
        if line.response:
            answer = line.response.restore().body.decode(errors="replace")
            seen.update(match[0] for match in masks.times_in(answer))
    runs = dict.fromkeys(line.run for line in cassette.calls) if seen else ()
    found = (WorkedOut(cassette, run) for run in runs)
    return next((each.by_a_model for each in found if each.is_today_quoted), "")


def _is_near(text: str, today: date, line: Line) -> bool:
    spelling = read(text)
    if not spelling.is_a_whole_date or any(days_of(text, Now(line.clock))):
        return False
    days = (today + timedelta(step) for step in range(-_NEAR, _NEAR + 1))
    return any(spelling.is_of(day, order) for day in days for order in spelling.orders)
