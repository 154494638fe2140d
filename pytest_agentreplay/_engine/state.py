"""The state of a session: its file, settings, secrets and calls, under one lock.

It decides nothing. What it hands out is a copy, or is never changed again.
"""

from __future__ import annotations

import contextlib
import functools
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Final

from msgspec import structs

from .._cassette.lines import Line
from .._cassette.reading import Cassette
from .._matching.matcher import Matcher
from .._matching.stored import StoredForms
from .._matching.surroundings import Surroundings
from .._matching.volatile.home import homes
from .._matching.volatile.machine import Machine
from .._matching.volatile.places import resolve
from .._providers.known.bedrock import aws_profile
from .._secrets.secrets import Secrets
from .._support.clock import SeenClock, real_time
from .._support.folders import Folders
from .._support.locks import native_lock
from .._support.model import Editor, Mode, Request
from .._support.settings import Settings
from . import context
from .calls import SentCall
from .file import CassetteFile
from .hooks import normalize
from .offline import carries_a_stand_in
from .preparing import import_ahead, may_have_a_loop
from .reading import Reading

if TYPE_CHECKING:
    from .writer import LineWriter


class SessionState:
    """All that a session knows, with the ways to add to that and to look at it."""

    def __init__(
        self, file: CassetteFile, mode: Mode, settings: Settings, hooks: Any, machine: Machine
    ) -> None:
        self.path: Final = file.path
        self.mode: Final = mode
        self.hooks: Final = hooks
        self._file: Final = file
        self._folders: list[tuple[str, str]] = []
        self._today: Final = functools.partial(_todays, machine.folders, self._folders)
        self._machine: Final = structs.replace(machine, folders=self._today)

        self.lock: Final = native_lock()
        """An observer that keeps state beside the session's takes it too."""
        self.settings = settings
        """Only `change_settings` changes it."""
        self._secrets = Secrets(hooks.pytest_agent_replay_redact, settings.secrets)
        forms, rules = (
            StoredForms(self._secrets, self._machine),
            functools.partial(normalize, hooks),
        )
        around = Surroundings(self._secrets, self._machine, forms, rules, [], SeenClock())
        self._reading: Final = Reading(file, mode, settings, around)
        self._names: dict[str, object] = {}
        self._prepared_for: object = None
        self._sent = 0
        self._calls: list[SentCall] = []
        self._warnings: tuple[str, ...] = ()
        self._notices: set[str] = set()
        self._tearing_down = False
        self._first_recorded: float | None = None

    # What a test tells it

    @contextlib.contextmanager
    def secrets(self) -> Iterator[Secrets]:
        """All that are known by now. There is no other way to them, so none can be forgotten."""
        with self.lock:
            yield self._secrets.up_to_date()

    def redact(self, text: str) -> str:
        with self.lock:
            return self._secrets.up_to_date().redact(text)

    def change_settings(self, change: Callable[[Settings], Settings]) -> None:
        with self.lock:
            self.settings = change(self.settings)
            self._reading.change_settings(self.settings)

    def declare_volatile(self, value: str) -> None:
        with self.lock:
            self._matcher.around.declared.append(value)
            # Values pair up by their order, so a function that is skipped must still declare its.
            for parent in context.parents_in(self):
                parent.declared.append(value)

    def declare_pattern(self, pattern: re.Pattern[str]) -> None:
        self.change_settings(lambda now: replace(now, volatile=(*now.volatile, pattern)))

    def declare_folder(self, kind: str, folder: str) -> None:
        with self.lock:
            if (kind, folder) not in self._folders:
                self._folders.append((kind, folder))

    def claim_name(self, name: str, identity: object) -> bool:
        """Whether no other recorded function has had this name."""
        with self.lock:
            return self._names.setdefault(name, identity) == identity

    def warn(self, warning: str) -> None:
        with self.lock:
            if warning not in self._warnings:
                self._warnings += (warning,)

    def notice(self, text: str) -> None:
        """Add a line to the summary. Unlike a warning, it cannot fail a run."""
        with self.lock:
            self._notices.add(self.redact(text))

    def begin_teardown(self) -> None:
        with self.lock:
            self._tearing_down = True

    # Its file

    def prepare(self) -> None:
        """Read all that a hit needs, so that an event loop can be given one at once."""
        with self.lock:
            if self._prepared_for is None:
                may_record = self.mode.may_record
                if may_have_a_loop():
                    import_ahead(may_record=may_record)
                self._file.read_ahead(may_record=may_record)
            self._prepared_for = today = self._today()
            resolve(today)

    @property
    def is_prepared(self) -> bool:
        return self._prepared_for == self._today()

    def _read_aws_profile(self) -> None:
        self._machine.aws_profile.update({"region": ""} | aws_profile())

    def catch_up(self) -> None:
        """Go on from what other processes of this run have written since the cassette was read."""
        with self.lock:
            self._file.resume()
            if self._reading.begun:
                self._matcher.extend(self._file.reread(), self._writer.run)
            else:
                self._file.forget_what_was_read()

    def hold_back(self) -> None:
        """Record beside the cassette even if there is none, so that this must be accepted."""
        with self.lock:
            if self.mode is Mode.FRESH and not self._sent:
                self._file.hold_back()

    # What it shows

    @property
    def sent(self) -> int:
        """How many calls the cassette has been asked for."""
        return self._sent

    @property
    def warnings(self) -> Sequence[str]:
        return self._warnings

    @property
    def notices(self) -> set[str]:
        with self.lock:
            return set(self._notices)

    @property
    def has_written(self) -> bool:
        return self._file.written

    @property
    def unaccepted(self) -> Path | None:
        """The file with its recording, if that has not replaced the cassette."""
        return self._file.target if self._file.awaits_acceptance else None

    def first_recorded(self) -> float:
        """When the cassette's first call was sent, in seconds since 1970. It never changes."""
        from .._matching.clock.now import first_recorded

        with self.lock:
            if self._first_recorded is None:
                recorded = None if self.mode is Mode.OFF else first_recorded(self.cassette())
                self._first_recorded = round(recorded or real_time(), 3)
            return self._first_recorded

    def calls(self, start: int = 0) -> list[SentCall]:
        """In the order sent."""
        return self._calls[start:]

    def cassette(self, *, with_own_lines: bool = False) -> Cassette:
        if self._reading.begun and not with_own_lines:
            return self._matcher.cassette  # An event loop must not wait for a line to be written.
        with self.lock:
            is_outdated = with_own_lines and self._file.written
            return self._file.reread() if is_outdated else self._matcher.cassette

    def used(self) -> set[Line]:
        with self.lock:
            return {*self._matcher.used, *(call.line for call in self._calls)}

    def editor(self, line: Line) -> Editor | None:
        with self.lock:
            return self._matcher.editor(line, 0)

    def carries_a_stand_in(self, request: Request) -> bool:
        with self.lock:
            known = self._machine.replayed
            return carries_a_stand_in(request, known, self._secrets, self._matcher.used)

    # Built when first needed, with the lock held

    @property
    def _may_record(self) -> bool:
        return self._reading.may_record

    @functools.cached_property
    def _matcher(self) -> Matcher:
        matcher = self._reading.matcher()
        self._warnings += tuple(matcher.cassette.warnings)
        return matcher

    @functools.cached_property
    def _writer(self) -> LineWriter:
        from .writer import LineWriter

        return LineWriter(self._file, self._matcher)


def _todays(known: Callable[[], Folders], declared: list[tuple[str, str]]) -> Folders:
    run = known()
    return Folders(run.root, run.basetemp, run.tmp_path, tuple(declared), homes())
