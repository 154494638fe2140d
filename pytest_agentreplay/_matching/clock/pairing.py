"""The pairing of a test's times with those of its cassette. They need not pair one to one."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property, partial

from ..._cassette.lines import Line
from ..._cassette.reading import Cassette
from ..._support.model import Edit, Editor
from ..._support.project_texts import texts_under
from ..._wire.canonical import encode
from ..surroundings import Surroundings
from .masks import Time
from .now import Move, Now, move, now_of
from .origins import Origins
from .quotes import Quotes
from .spellings import read
from .worked_out import WorkedOut, answer_of

_Pair = tuple[Time, Time]


class TimePairing:
    """The times that one test has been forgiven."""

    def __init__(self, cassette: Cassette, around: Surroundings) -> None:
        self._cassette = cassette
        self._clock = around.clock
        self._folders = around.machine.folders
        self._moves: dict[tuple[str, str, str], Move] = {}
        """By the run, the recorded time and today's."""
        self._quotes: dict[str, Quotes] = {}
        self._last: dict[str, list[_Pair]] = {}
        """By run, those of the last request. The next turn mostly begins with them."""
        self._moved_lines: set[Line] = set()
        self._verdicts: dict[tuple[str, str, Time], bool] = {}
        self._worked_out: dict[str, WorkedOut] = {}
        self.written: set[str] = set()
        """Those of today's times that are now by chance, since the project has them as literals."""
        self.has_kept_dates = False
        """Whether an answer that quotes the date was given as it was recorded."""

    @property
    def now(self) -> Now:
        return Now(self._clock.spans)

    def then(self, line: Line) -> Now:
        calls = self._cassette.calls
        return now_of(line, calls[:1] + calls[-1:], zone=self._clock.spans[-1][2])

    def move(self, line: Line, old: str, new: str) -> Move | None:
        """`None` unless each is the "now" of its run."""
        key = line.run, old, new
        if key not in self._moves and (found := move(old, self.then(line), new, self.now)):
            self._moves[key] = found
        return self._moves.get(key)

    def forgives(self, line: Line, old: str, new: Time) -> bool:
        found = self.move(line, old, new.text)
        if found is None or _has_ticked(old, new.text):
            return found is not None
        key = line.run, old, new
        if key not in self._verdicts:
            is_in_utc = not move(old, self.then(line), new.text, self.now, in_utc_too=False)
            if is_written := self._origins.is_written(new, found.today, old):
                self.written.add(new.text)
            self._verdicts[key] = not (is_written or (is_in_utc and self._origins.is_local(new)))
        return self._verdicts[key]

    def agree(self, line: Line, recorded: Sequence[Time], today: Sequence[Time]) -> bool:
        if len(recorded) != len(today):
            return False
        pairs = list(zip(recorded, today, strict=True))
        return all(
            old.text == new.text or self.forgives(line, old.text, new)
            for old, new in pairs[self._known(line, pairs) :]
        )

    def bind(self, line: Line, recorded: Sequence[Time], today: Sequence[Time]) -> None:
        """Note what the line's answer may quote. Its times agree with today's."""
        if not recorded:
            return
        pairs = list(zip(recorded, today, strict=False))
        quotes, known = self._quotes.setdefault(line.run, Quotes()), self._known(line, pairs)
        if not known:
            quotes.begin_again()
        for old, new in pairs[known:]:
            quotes.note(old, new.text, self._moves.get((line.run, old.text, new.text)))
        self._last[line.run] = pairs
        if recorded != today:
            self._moved_lines.add(line)

    def editor(self, line: Line) -> Editor | None:
        quotes = self._quotes.get(line.run)
        if quotes is None or not self._moved_lines:
            return None
        return partial(self._edits, line, quotes)

    def _edits(self, line: Line, quotes: Quotes, text: str) -> list[Edit]:
        """Most answers quote no time, so the others are looked at only for one that does."""
        edits = quotes.edits(text) if line in self._moved_lines else quotes.instants_in(text)
        if not edits:
            return []
        if line.run not in self._worked_out:
            self._worked_out[line.run] = WorkedOut(self._cassette, line.run, self.now.spans[-1][2])
        found = self._worked_out[line.run]
        if found.keeps_all(line, (text[each.start : each.end] for each in edits)):
            self.has_kept_dates = True
            return []
        return quotes.instants_in(text) if found.keeps_days(line) else edits

    @cached_property
    def _origins(self) -> Origins:
        return Origins(texts_under(self._folders().root), self._is_in_the_cassette)

    def _is_in_the_cassette(self, text: str) -> bool:
        for line in reversed(self._cassette.calls):
            content = self._cassette.content(line)
            sent = encode([content.url, content.query, content.body]).decode() if content else ""
            if any(text in each for each in (sent, *answer_of(line)[1])):
                return True
        return False

    def _known(self, line: Line, pairs: list[_Pair]) -> int:
        last = self._last.get(line.run, [])
        return len(last) if pairs[: len(last)] == last else 0


def _has_ticked(old: str, new: str) -> bool:
    """Whether they differ by the second, which no edit does by chance."""
    one, other = read(old).time, read(new).time
    if not (one and other):
        return read(new).epoch is not None
    return other.precision == 1 and one.second != other.second
