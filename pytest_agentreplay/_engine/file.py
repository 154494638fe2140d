"""The file behind a session: where its lines go, and when a new cassette replaces the old."""

from __future__ import annotations

import contextlib
import enum
import os
import tempfile
from collections import deque
from collections.abc import Collection, Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from .._cassette.lines import AnyLine, Line
from .._cassette.reading import Cassette, as_utf8, cause_of, load
from .._support import disk
from .._support.errors import AgentReplayError
from .._support.model import Content, Mode

if TYPE_CHECKING:
    from .._cassette.writing import Appender


def new_path(path: Path) -> Path:
    return path.with_name(path.name + ".new")


class Renewal(enum.Enum):
    """The way in which a session's new calls get into its cassette."""

    NONE = "none"
    """They are appended, and nothing old goes."""
    FRESH = "fresh"
    """They replace the whole cassette."""
    UPDATE = "update"
    """They join it, and the calls that are unused or outdated go."""
    DRAFT = "draft"
    """They have borrowed their answers, and replace the calls that lent those."""


class CassetteFile:
    """A cassette on disk, as one session reads it and adds to it."""

    def __init__(self, path: Path, *, fresh: bool = False) -> None:
        self.path = path
        self.written = False
        self.renewal = Renewal.FRESH if fresh else Renewal.NONE
        self._ignores_old = fresh
        self.target = new_path(path) if fresh and disk.exists(path) else path
        """Where lines go."""
        self._appender: Appender | None = None
        self._rescue: Appender | None = None
        self._waiting: deque[tuple[AnyLine, Content | None, bool]] = deque()
        self._is_held = False
        self.seemed_writable = False
        """It stands in for `check_writable` where an event loop cannot wait for that."""

    @cached_property
    def cassette(self) -> Cassette:
        if self._ignores_old and not disk.is_folder(self.path):
            return Cassette(self.path)
        return load(self.path if self._ignores_old else self.target)

    @property
    def swept(self) -> Path:
        """The cassette that a secret is taken out of, when it comes to light."""
        return self.path

    @property
    def outdated(self) -> Collection[Line]:
        """The old calls that may not stay beside the new ones."""
        return ()

    @property
    def waiting(self) -> Collection[Line]:
        """The calls that an earlier run has paid for, and that are not yet in the cassette."""
        return ()

    def read_ahead(self, *, may_record: bool) -> None:
        """Trouble is left for the first call to report."""
        with contextlib.suppress(AgentReplayError, OSError):
            self.cassette  # noqa: B018
            if may_record:
                nearest = next(filter(disk.found_at, (self.target, *self.target.parents)))
                is_usable = disk.is_file if nearest == self.target else disk.is_folder
                self.seemed_writable = is_usable(nearest) and disk.may_write(nearest)

    def forget_what_was_read(self) -> None:
        vars(self).pop("cassette", None)

    def reread(self) -> Cassette:
        return load(self.target)

    def last_finished_run(self) -> str:
        """On disk now. A cassette that has just been recorded need not be parsed to tell."""
        with contextlib.suppress(OSError):
            if b"finished" not in as_utf8(disk.read(self.target)):
                return ""
        return next((each.run for each in reversed(self.reread().finishes)), "")

    def hold_back(self) -> None:
        self.target = new_path(self.path)

    def resume(self) -> None:
        """Go on with the fresh cassette that this same run has begun."""
        if self._ignores_old and not self.written:
            self._ignores_old = False
            self.target = new_path(self.path) if disk.exists(new_path(self.path)) else self.path
            self.forget_what_was_read()

    @property
    def awaits_acceptance(self) -> bool:
        """Whether `target` has calls of this session that the cassette lacks."""
        return self.target != self.path and (self.written or not self._ignores_old)

    @property
    def left_waiting(self) -> Path | None:
        """A newer recording that another run has left beside the cassette."""
        new = new_path(self.path)
        return new if new != self.target and disk.is_file(new) else None

    def check_writable(self) -> None:
        """Before a call is paid for."""
        if self._appender and not self._rescue:
            return
        try:
            disk.make_folder(self.target.parent)
            if disk.found_at(self.target):
                disk.opened(self.target, "a").close()
            else:
                tempfile.TemporaryFile(dir=self.target.parent).close()
            if self._rescue:
                raise OSError("an earlier write failed")
        except OSError as error:
            raise AgentReplayError(
                f"{self.target}: cannot write the cassette: {cause_of(error, self.target)}. "
                "The call was not made."
            ) from None
        self._open()

    def append(self, line: AnyLine, content: Content | None = None, *, sync: bool = False) -> None:
        self._waiting.append((line, content, sync))
        if not self._is_held:
            self._is_held = True
            self._release()

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        """Lines that come within are written at its end. The caller has the session's lock.

        The garbage collector may close a dropped stream at any moment, even while this thread has
        the file's lock. Writing that stream's line at once would wait for the lock for ever.
        """
        if self._is_held:
            yield
            return
        self._is_held = True
        try:
            yield
        finally:
            self._release()

    def _release(self) -> None:
        try:
            if self._waiting:
                self._write(*self._waiting.popleft())
        finally:
            if self._waiting:
                self._release()  # One that fails must not take the rest with it.
            self._is_held = False

    def _write(self, line: AnyLine, content: Content | None, sync: bool) -> None:
        try:
            if self._rescue:
                self._rescue.append(line, content)
                return
            if self._ignores_old and not self.written:
                disk.remove(new_path(self.path))
            self._open().append(line, content, sync=sync)
            self.written = True
        except OSError as error:
            self.seemed_writable = False
            message = f"{self.target}: cannot write the cassette: {cause_of(error, self.target)}."
            raise AgentReplayError(message + self._rescued(line, content)) from None

    def close(self) -> None:
        """Lets go of the file. A later line opens it again."""
        for appender in filter(None, (self._appender, self._rescue)):
            appender.close()

    def accept(self) -> None:
        """Replace the cassette with the new recording."""
        from .._cassette.changing import Replacement, apply

        self.close()
        (applied,) = apply([Replacement(self.path, self.target)])
        if applied.problem:
            raise AgentReplayError(applied.problem)
        self.target, self._appender = self.path, None

    def _open(self) -> Appender:
        if self._appender is None:
            from .._cassette.writing import Appender

            self._appender = Appender(self.target)
        return self._appender

    def _rescued(self, line: AnyLine, content: Content | None) -> str:
        """A call that was paid for goes into a copy of the cassette, on another disk with luck."""
        from .._cassette.writing import Appender
        from .._support import files

        if content is None:
            return " Its calls are all there."
        for folder in tempfile.gettempdir(), os.path.expanduser("~"):
            with contextlib.suppress(OSError):
                copy = Path(tempfile.mkdtemp(prefix="agent-replay-", dir=folder), self.target.name)
                if disk.is_file(self.target):
                    with disk.opened(copy, "w") as file:
                        files.append(file, disk.read(self.target))
                with contextlib.closing(Appender(copy)) as rescue:
                    rescue.append(line, content, sync=True)
                self._rescue = rescue
                return f"\nThe recording is safe in {copy}. Move that file to {self.target}."
        return " No other folder could take the last call either."


class NoFile(CassetteFile):
    """The cassette of mode `off`, where calls are watched but nothing is read or written."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.cassette = Cassette(path, finished=True)

    def check_writable(self) -> None:
        pass

    def append(self, line: AnyLine, content: Content | None = None, *, sync: bool = False) -> None:
        pass


def file_for(path: Path, mode: Mode) -> CassetteFile:
    return NoFile(path) if mode is Mode.OFF else CassetteFile(path, fresh=mode is Mode.FRESH)
