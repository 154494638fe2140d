"""The answers that keep their recorded dates, since only some of those could be moved.

Nothing tells a date that was worked out from today's from one that is simply known. To move the
start of a range and not its end would give an answer that nobody gave.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import product

from ..._cassette.lines import Line
from ..._cassette.reading import Cassette
from ..._providers.endpoints import is_model_path, may_be_model_path
from ..._wire.rewrite import texts_in
from . import masks
from .now import Now, is_now, last_day, now_of
from .spellings import WEEKDAYS, Spelling, read

_STAMPED = re.compile(rb'"(?:created|completed|expires|create|model)_?\w*":\s*"?([^",}]*)')
"""What a provider says of its answer. The model did not write that."""
_NUMBER = re.compile(rb"[:,\[]\s*(\d{10,19}(?:\.\d+)?)(?=\s*[,}\]])")
_SKEW_SECONDS = 5
"""By which a server's clock may be ahead."""


class WorkedOut:
    """The dates and times in the answers of one recording run that no request had given."""

    def __init__(self, cassette: Cassette, run: str, zone: int = 0) -> None:
        self._cassette = cassette
        self._run = run
        self._zone = zone
        self._given: set[str] = set()
        self._nows: list[Spelling] = []
        """Those of the given ones that were the clock's."""
        self._of_models: set[Line] = set()
        self._with_later: set[Line] = set()
        self._with_others: set[Line] = set()
        self.by_a_model = ""
        """The first that a model wrote. Its other answers may go with that one."""
        self.is_today_quoted = False
        """Whether a model's answer has the day of the recording."""
        self._go_through()

    def keeps_all(self, line: Line, quotes: Iterable[str]) -> bool:
        """Whether the answer stays as it was recorded, although it has these times that move."""
        if self.by_a_model and (line in self._of_models or line.kind.is_code):
            return True
        return line in self._with_later or not self._sent_on.isdisjoint(quotes)

    def keeps_days(self, line: Line) -> bool:
        """Beside an earlier date or a day of the week, only an exact instant is a quote."""
        return line in self._with_others

    @cached_property
    def _sent_on(self) -> set[str]:
        """What an update sent on as it was recorded, so that its lines expect it so."""
        walker = masks.walker()
        fixed: set[str] = set()
        for line in self._cassette.calls:
            if line.run != self._run and (content := self._cassette.content(line)):
                texts = {time.text for time in walker.content(content)[1]} - fixed
                fixed |= {text for text in texts if not is_now(text, self._now_of(line))}
        return fixed

    def _go_through(self) -> None:
        walker = masks.walker()
        for line in self._cassette.calls:
            content = self._cassette.content(line) if line.run == self._run else None
            if content is None:
                continue
            now = self._now_of(line)
            times = {time.text for time in walker.content(content)[1]}
            self._nows += [read(text) for text in times - self._given if is_now(text, now)]
            self._given |= times
            if times and (is_model_path(content.url) or may_be_model_path(content.url)):
                self._of_models.add(line)
            if self._nows:
                self._look_at(line, _until_its_end(now, line))

    def _look_at(self, line: Line, now: Now) -> None:
        is_a_models = line in self._of_models
        for spelling in map(read, sorted(_times_in_the_answer(line))):
            if is_a_models and spelling.names_a_day and is_now(spelling.text, now):
                self.is_today_quoted = True
            if spelling.text in self._given:
                continue
            if self._is_new(spelling, now):
                (self._with_later if _is_later(spelling, now) else self._with_others).add(line)
                if is_a_models and not self.by_a_model:
                    self.by_a_model = spelling.text
            elif spelling.text in WEEKDAYS:
                self._with_others.add(line)

    def _is_new(self, spelling: Spelling, now: Now) -> bool:
        """Whether it is of a kind that moves, and is neither now nor a given one spelt anew."""
        if spelling.epoch is not None:
            has_epochs = any(each.epoch is not None for each in self._nows)
            return has_epochs and not is_now(spelling.text, now)
        if spelling.names_a_day and not is_now(spelling.text, now):
            return not any(_is_the_same_day(spelling, read(text)) for text in self._given)
        time = spelling.time
        if time is None or is_now(spelling.text, now, with_time=True):
            return False
        has_hours = any(each.time and is_now(each.text, now, with_time=True) for each in self._nows)
        given = (each.time.second for each in map(read, self._given) if each.time)
        return has_hours and time.second not in given

    def _now_of(self, line: Line) -> Now:
        calls = self._cassette.calls
        return now_of(line, calls[:1] + calls[-1:], self._zone)


def answer_of(line: Line) -> tuple[bytes, set[str]]:
    """Its body, and the texts in that."""
    try:
        response = line.response.restore() if line.response else None
    except ValueError:  # That is reported when the line is asked for.
        return b"", set()
    body = response.body if response else bytes(line.result)
    return body, texts_in(body, response.header("content-type") if response else "")


def _times_in_the_answer(line: Line) -> set[str]:
    body, texts = answer_of(line)
    texts |= {number.decode() for number in _NUMBER.findall(body)}
    texts -= {value.decode(errors="replace") for value in _STAMPED.findall(body)}
    return set(_standing_alone(texts))


def _standing_alone(texts: Iterable[str]) -> Iterator[str]:
    """An id or a signature may hold `4Mar` or eight digits by chance."""
    for text in texts:
        for match in masks.times_in(text):
            start, end = match.span()
            before, after = text[max(0, start - 2) : start], text[end : end + 1]
            is_joined = re.search(r"(?<!\\)[\w+/]\Z", before) or after.isalnum()
            if not is_joined or re.match(r"\d{4}-\d\d-\d\d", match[0]):
                yield match[0]


def _until_its_end(now: Now, line: Line) -> Now:
    longer = int(line.seconds) + _SKEW_SECONDS
    return now._replace(spans=[(first, more + longer, zone) for first, more, zone in now.spans])


def _is_later(spelling: Spelling, now: Now) -> bool:
    """Whether today may overtake it. One that does not tell its day may be of any."""
    if spelling.epoch is not None:
        return any(spelling.epoch > first for first, _, _ in now.spans)
    day = last_day(now)
    if day is None or not spelling.is_a_whole_date:
        return True
    days = (
        (each["y"] + 2000 if each["y"] < 100 else each["y"], each["m"], each["d"])
        for each in _readings(spelling)
    )
    return max(days) >= (day.year, day.month, day.day)


def _is_the_same_day(one: Spelling, other: Spelling) -> bool:
    """`March 5` is a way to say `2027-03-05`."""
    pairs = product(_readings(one), _readings(other))
    return any(ours.items() <= theirs.items() for ours, theirs in pairs)


def _readings(spelling: Spelling) -> Iterator[dict[str, int]]:
    for order in spelling.orders:
        fields = zip(order, spelling.fields, strict=True)
        yield {letter: field.number for letter, field in fields if letter != "w"}
