"""The file behind an update: the old cassette less its outdated calls, and a `.new` to add to.

The old cassette is never written here. The `.new` begins as a copy of it, so that it can be
reviewed and accepted like any other, and what it has beyond that copy is *waiting*: paid for by an
update that has not been settled, and replayed by the next.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from .._cassette.lines import AnyLine, Line
from .._cassette.reading import Cassette, as_utf8, cause_of, load
from .._support.errors import AgentReplayError
from .._support.model import Content
from .file import CassetteFile, new_path

Stamp = tuple[str, int]
_DAY = 24 * 60 * 60


def stamp(line: Line) -> Stamp:
    """A renewed call has the key of the one that it replaces, so keys cannot tell lines apart."""
    return line.run, line.seq


class Cutoff(NamedTuple):
    """The dates before which a line is too old, spelt as in its `at`. Empty for no limit."""

    recorded: str = ""
    waiting: str = ""

    @classmethod
    def of(cls, days: float | None, now: float) -> Cutoff:
        """Whatever the age, a call that was paid for today is not paid for again."""
        if days is None:
            return cls()
        return cls(date(now - days * _DAY), date(now - max(days, 1) * _DAY))


def date(seconds: float) -> str:
    second, millisecond = divmod(int(max(seconds, 0) * 1000), 1000)
    return f"{time.strftime('%Y-%m-%dT%H:%M:%S', time.gmtime(second))}.{millisecond:03}Z"


class UpdateFile(CassetteFile):
    """A cassette as an update sees it. `may_renew` is asked once, and only if a line is due."""

    def __init__(self, path: Path, cutoff: Cutoff, may_renew: Callable[[], bool]) -> None:
        super().__init__(path)
        self.target = new_path(path)
        self._cutoff = cutoff
        self._may_renew = may_renew
        self.outdated: Collection[Line] = ()
        """The old lines that count as missing."""
        self.waiting: list[Line] = []
        """Also those that do not answer, since they are too old or the cassette has their key."""
        self.held_back = False
        """Whether outdated lines are replayed all the same."""

    @cached_property
    def cassette(self) -> Cassette:
        return self.reread()

    def reread(self) -> Cassette:
        old, new = self._old, load(self.target)
        known = set(map(stamp, [*old.answers.values(), *old.superseded]))
        self.waiting = [line for line in new.answers.values() if stamp(line) not in known]
        hidden = {*self.outdated, *_outdated(self.waiting, self._cutoff.waiting)}
        answers = {key: line for key, line in old.answers.items() if line not in hidden}
        for line in self.waiting:
            if line not in hidden and not (line.key in answers and old.stands(answers[line.key])):
                answers[line.key] = line
        # Lines that do not answer may still hold volatile values of their run.
        lines = *old.superseded, *old.answers.values(), *self.waiting
        others = [line for line in lines if answers.get(line.key) is not line]
        others += [line for line in new.superseded if stamp(line) not in known]
        finished = {line.run for line in old.finishes}
        return replace(
            old,
            answers=answers,
            superseded=others,
            parts=new.parts | old.parts,
            apps=old.apps + new.apps,
            finishes=old.finishes + [line for line in new.finishes if line.run not in finished],
        )

    def outdated_within(self, line: Line) -> list[Line]:
        """The outdated calls that were made inside `line`, at any depth."""
        return [each for each in self._old.within(line) if each in self.outdated]

    def check_writable(self) -> None:
        self._copy_the_old()
        super().check_writable()

    def append(self, line: AnyLine, content: Content | None = None, *, sync: bool = False) -> None:
        self._copy_the_old()
        super().append(line, content, sync=sync)

    def resume(self) -> None:
        if not self.written:
            vars(self).pop("cassette", None)

    @property
    def awaits_acceptance(self) -> bool:
        return False  # It is settled when the run is over.

    @cached_property
    def _old(self) -> Cassette:
        old = load(self.path)
        due = _outdated(old.calls, self._cutoff.recorded)
        self.held_back = bool(due) and not self._may_renew()
        self.outdated = () if self.held_back else dict.fromkeys(due)
        return old

    def _copy_the_old(self) -> None:
        from .._support import files

        if self._appender is None and self.path.exists():
            try:
                with files.locked(self.target) as file:
                    if not file.read(1):
                        files.replace(self.target, as_utf8(self.path.read_bytes()))
            except OSError as error:
                cause = cause_of(error, self.target)
                raise AgentReplayError(
                    f"{self.target}: cannot write the cassette: {cause}. The call was not made."
                ) from None


def _outdated(lines: Iterable[Line], before: str) -> list[Line]:
    """A function must run again to make a call within it, and a conversation is made whole."""
    lines = list(lines)
    due = {line.name for line in lines if line.drifted or line.at < before}
    if not due:
        return []
    due |= {name[:index] for name in due for index, sign in enumerate(name) if sign == "/"}
    return [
        line
        for line in lines
        if line.name in due or (line.key.parent in due and line.kind.is_websocket)
    ]
