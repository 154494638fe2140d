"""The file behind an update: the old cassette less its outdated calls, and a `.new` to add to.

The old cassette is never written here. The `.new` begins as a copy of it, so that it can be
reviewed and accepted like any other, and what it has beyond that copy is *waiting*: paid for by an
update that has not been settled, and replayed by the next.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from .._cassette.lines import AnyLine, Line
from .._cassette.merging import Side, joined
from .._cassette.reading import Cassette, as_utf8, cause_of, load
from .._cassette.stamps import stamp, stamps
from .._support import disk
from .._support.clock import date
from .._support.errors import AgentReplayError
from .._support.model import Content
from .file import CassetteFile, Renewal, new_path

_DAY = 24 * 60 * 60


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


class UpdateFile(CassetteFile):
    """A cassette as an update sees it. `may_renew` is asked once, and only if a line is due."""

    def __init__(self, path: Path, cutoff: Cutoff, may_renew: Callable[[], bool]) -> None:
        super().__init__(path)
        self.renewal = Renewal.UPDATE
        self.target = new_path(path)
        self.side = Side.LATER
        """Whose answers count, if git has merged the cassette."""
        self._cutoff = cutoff
        self._may_renew = may_renew
        self._outdated: Collection[Line] = ()
        self._waiting_calls: list[Line] = []
        self._goes_on = False

    @cached_property
    def cassette(self) -> Cassette:
        return self.reread()

    @property
    def outdated(self) -> Collection[Line]:
        """They count as missing."""
        return self._outdated

    @property
    def waiting(self) -> Collection[Line]:
        """Also those that do not answer, since they are too old or the cassette has their key."""
        return self._waiting_calls

    def reread(self) -> Cassette:
        old, new = self._old, load(self.target)
        known = stamps(old.lines)
        self._waiting_calls = [line for line in new.answers.values() if stamp(line) not in known]
        hidden = {*self.outdated, *_due(self.waiting, self._cutoff.waiting)}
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

    def note_replayed(self, lines: Iterable[Line]) -> None:
        """If any of these was waiting, this session goes on with the recording that paid for it.

        That recording is unfinished then, since no `finished` line counts all its calls yet.
        """
        runs = {line.run for line in self.waiting}  # A line that is read again is another object.
        if any(line.run in runs for line in lines):
            self._goes_on = True
            self.cassette = replace(self.cassette, finished=False)

    @property
    def awaits_acceptance(self) -> bool:
        return self.written or self._goes_on

    def accept(self) -> None:
        """It is settled when the run is over."""

    @cached_property
    def _old(self) -> Cassette:
        old = load(self.path, self._joined)
        due = _due(old.calls, self._cutoff.recorded)
        if due and self._may_renew():
            self._outdated = dict.fromkeys(due)
        return old

    def _joined(self, data: bytes) -> bytes:
        return joined(data, self.path, self.side)

    def _copy_the_old(self) -> None:
        from .._support import files

        if self._appender is None and disk.found_at(self.path):
            try:
                with files.locked(self.target) as file:
                    if not file.read(1):
                        files.replace(self.target, as_utf8(self._joined(disk.read(self.path))))
            except OSError as error:
                cause = cause_of(error, self.target)
                raise AgentReplayError(
                    f"{self.target}: cannot write the cassette: {cause}. The call was not made."
                ) from None


def remove_bare_copy(path: Path) -> None:
    """A call that was refused at the last moment leaves a `.new` that has nothing of its own."""
    with contextlib.suppress(OSError):
        if new_path(path).read_bytes() in (b"", path.read_bytes()):
            new_path(path).unlink()


def remove_settled(path: Path) -> None:
    """A kill may come between the rewrite of a cassette and the removal of its `.new` file."""
    with contextlib.suppress(OSError, AgentReplayError):
        new = load(new_path(path))
        last = new.finishes[-1].run if new.finished and new.finishes else ""
        if last and last in {line.run for line in load(path).finishes}:
            new_path(path).unlink()


def _due(lines: Iterable[Line], before: str) -> list[Line]:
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
