"""The times of one recording run that an answer may quote, and today's for each of them."""

from __future__ import annotations

from collections import Counter
from datetime import date

from ..._support.model import Edit
from .masks import Time, time_at, times_in
from .now import Move
from .spellings import Spelling, read


class Quotes:
    """What the requests so far have shown of each recorded time: today's, or that it is fixed."""

    def __init__(self) -> None:
        self._after_words: dict[tuple[str, str], list[str]] = {}
        """In the order sent, since two that were equal may be a second apart today."""
        self._moved: dict[str, str] = {}
        self._fixed: dict[str, None] = {}
        self._days: dict[date, date] = {}
        self._hours: dict[str, str] = {}

    def note(self, old: Time, new: str, move: Move | None) -> None:
        """With no `move`, the time is the same in both runs."""
        self._after_words.setdefault((old.words, old.text), []).append(new)
        if move is None:
            self._fixed[old.text] = None
            return
        self._moved[old.text] = new
        then, today = read(old.text), read(new)
        if then.names_a_day and move.then != move.today:
            self._days[move.then] = move.today
        if then.time and today.time:
            self._hours[then.time.digits] = today.time.digits
            if then.time.digits[2:3] == ":" and not then.time.digits[-1].isalpha():
                for length in len("09:30"), len("09:30:00"):
                    self._hours[then.time.digits[:length]] = today.time.digits[:length]

    def begin_again(self) -> None:
        """For a request that does not go on from the last."""
        self._after_words.clear()

    def instants_in(self, text: str) -> list[Edit]:
        """For the answer to a request that had no time. A mere date in it is its own."""
        return [
            Edit(*match.span(), self._moved[match[0]])
            for match in times_in(text)
            if match[0] in self._moved and match[0] not in self._fixed and _is_instant(match[0])
        ]

    def edits(self, text: str) -> list[Edit]:
        edits, seen = [], Counter[tuple[str, str]]()
        for match in times_in(text):
            time = time_at(match).words, match[0]
            if time not in self._after_words:  # The request may have had only one word before it.
                time = time[0].rpartition(" ")[2], match[0]
            if time[0] and (news := self._after_words.get(time)):
                new = news[min(seen[time], len(news) - 1)]
                seen[time] += 1
            else:
                new = self._today(read(match[0]))
            if new != match[0]:
                edits.append(Edit(*match.span(), new))
        return edits

    def _today(self, old: Spelling) -> str:
        # `Friday` or `March 10` is a quote only after the same words. Each comes round again.
        is_a_part = old.fields and not (old.is_a_whole_date or old.time)
        if is_a_part or old.text in self._fixed:
            return old.text
        if old.text in self._moved:
            return self._moved[old.text]
        text = self._on_todays_day(old) if old.fields else old.text
        time = old.time
        is_of_then = text != old.text or not old.fields
        if time and is_of_then and time.digits in self._hours and time.digits not in self._fixed:
            return text.replace(time.digits, self._hours[time.digits], 1)
        return text

    def _on_todays_day(self, old: Spelling) -> str:
        """The model has spelt the day in a way of its own. `01/01` could be either order."""
        for then, today in self._days.items() if old.is_a_whole_date else ():
            news = {old.of_day(today, order) for order in old.orders if old.is_of(then, order)}
            if len(news) == 1 and not any(_names(text, then) for text in self._fixed):
                return news.pop()
        return old.text


def _names(text: str, day: date) -> bool:
    spelling = read(text)
    return spelling.names_a_day and any(spelling.is_of(day, order) for order in spelling.orders)


def _is_instant(text: str) -> bool:
    spelling = read(text)
    return spelling.epoch is not None or bool(spelling.time and spelling.names_a_day)
