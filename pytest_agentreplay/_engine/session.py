"""One cassette while it is open. `decide` is where every call's fate is settled."""

from __future__ import annotations

import contextlib
import os
import re
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from .. import _ambient, _endpoints
from .._cassette.lines import Line, Totals
from .._cassette.reading import load
from .._errors import AgentReplayError, CassetteMiss, Halt
from .._hosts import Target, target_of
from .._matching.content import Parsed, parse_request
from .._matching.matcher import Matcher, Unmatched
from .._matching.stable import Stabiliser, Stable
from .._model import Mode, Request
from .._printable import printable
from .._redact.secrets import Secrets
from .._settings import Settings, parse_volatile
from . import active, offline
from .answer import Answer, local_answer, restore
from .entries import Exchange, Slot
from .hooks import normalize
from .playback import Playback
from .scope import Fate, fate_of
from .tape import Tape

if TYPE_CHECKING:
    from .recording import Recording
    from .scribe import Scribe

AnyHalt = TypeVar("AnyHalt", bound=Halt)


@dataclass(frozen=True, slots=True)
class Advice:
    """What to tell the user to do, which depends on how the cassette was opened."""

    record: Callable[[], str] = lambda: 'open the cassette with mode="record"'
    fresh: Callable[[], str] = lambda: 'open the cassette with mode="fresh"'
    settings_file: Path = Path("pyproject.toml")
    other_names: Callable[[], list[Path]] = list
    """Cassettes beside this one that no test owns. One may be this test's, under an old name."""


@dataclass(frozen=True, slots=True)
class Borrowed:
    """An answer that was given to another request, or kept by another recorder."""

    answer: Answer
    drifted: bool


class Unfinished(Protocol):
    def save_as_it_stands(self) -> None: ...


class Session:
    def __init__(
        self,
        tape: Tape,
        mode: Mode,
        settings: Settings,
        hooks: Any,
        *,
        owner: str = "",
        advice: Advice = Advice(),
        root: str = "",
    ) -> None:
        self.tape = tape
        self.mode = mode
        self.settings = settings
        self.hooks = hooks
        self.owner = owner
        self.advice = advice
        self.secrets = Secrets(hooks.pytest_agent_replay_redact, settings.secrets)

        self.override: Callable[[Request], Answer | None] | None = None
        """Asked before the cassette. What it answers is not recorded."""
        self.fallback: Callable[[Request, Unmatched], Borrowed | None] | None = None
        """Asked in place of the network. What it answers is recorded."""
        self.halt_type: Callable[[type[Halt]], type[Halt]] = lambda kind: kind
        """Lets a test runner mix in a class of its own."""
        self.before_call: Callable[[], None] | None = None
        """Lets processes that share the cassette take turns."""
        self.parse: Callable[[Request], Parsed] = parse_request
        """Lets a test's own filters take values out of a request."""
        self.on_halt: list[Callable[[Halt], None]] = []
        self.on_write: list[Callable[[], None]] = []
        self.on_close: list[Callable[[bool], None]] = []
        self.totals: Callable[[], Totals | None] = lambda: None
        self.tearing_down = False

        self.sent = 0
        self.exchanges: list[Exchange] = []
        self.recordings: set[Unfinished] = set()
        self.halts: list[Halt] = []
        self.warnings: dict[str, None] = {}
        self.closed = False

        self._root = root
        self._other_folders: tuple[tuple[str, str], ...] = ()
        self._lock = threading.RLock()
        self._unlearnt: list[tuple[Request | None, tuple[str, ...]]] = []
        self._passed = False

    @cached_property
    def matcher(self) -> Matcher:
        cassette = self.tape.cassette
        self.warnings |= dict.fromkeys(cassette.warnings)
        return Matcher(
            cassette,
            self.settings,
            Stabiliser(self.secrets, self._folders),
            lambda content: normalize(self.hooks, self.settings, content),
        )

    @cached_property
    def may_record(self) -> bool:
        finished = self.mode is Mode.AUTO and self.tape.cassette.finished
        return self.mode.may_record and not finished

    @property
    def may_go_live(self) -> bool:
        return self.may_record and self.fallback is None

    @property
    def shown_path(self) -> str:
        return shown(self.tape.path)

    def claims(self, target: Target) -> bool:
        return self.override is not None or self._fate(target) is not Fate.LEAVE

    def send(self, request: Request, parent: str | None = None) -> Playback | Recording | None:
        """`None` lets the call out unrecorded."""
        if self.override and (answer := self.override(request)):
            return Playback(answer, self)
        target = target_of(request.url)
        fate = self._fate(target)
        if fate is Fate.LEAVE:
            return None
        with self._lock:
            try:
                return self._send(request, target, fate, parent)
            except AgentReplayError as error:
                raise self.refusal(error) from None

    def _send(
        self, request: Request, target: Target, fate: Fate, parent: str | None
    ) -> Playback | Recording | None:
        if fate is Fate.TELEMETRY:
            goes_out = self.may_go_live and not offline.why_not_live(request, target)
            return None if goes_out else Playback(local_answer())
        if fate is Fate.LIVE:
            self._check_credentials(request, target)
            return None
        parsed = self.parse(request)
        if fate is Fate.CAPTURE_IF_MODEL and not _endpoints.names_a_model(parsed.content.body):
            return None
        body = parsed.content.body
        if _endpoints.is_login(target, body):
            if self.may_go_live:
                return None
            return offline.answer_login(target, body, may_record=self.mode.may_record)
        is_token = _endpoints.is_token_exchange(target, body)
        outcome = self.decide("call", parsed, request, parent)
        if isinstance(outcome, Exchange):
            if not (is_token and self.may_go_live):
                return self._playback(outcome, parsed)
            # A recorded token is redacted, and the calls that follow may need a real one.
            outcome = Slot(outcome.line, Stable(parsed.content, [], []), None)
        elif outcome.exchange and outcome.exchange.replayed:
            return self._playback(outcome.exchange, parsed)
        from .recording import Recording

        recording = Recording(self, outcome, request.method)
        self.recordings.add(recording)
        return recording

    def decide(
        self, kind: str, parsed: Parsed, request: Request | None = None, parent: str | None = None
    ) -> Exchange | Slot:
        """A hit, or the slot to record a live call in. A miss is raised."""
        if parent is None:
            within = active.parent.get()
            parent = within[1] if within and within[0] is self else ""
        with self._lock:
            if self.before_call:
                self.before_call()
            matcher, seq = self.matcher, self.sent
            self.sent += 1
            self._unlearnt.append((request, parsed.credentials))
            found: Line | Unmatched | None = None
            if kind != "window":
                found = matcher.as_sent(parsed, parent)
            if found is None:
                self.learn_secrets()
                found = (matcher.find_window if kind == "window" else matcher.find)(parsed, parent)
            if isinstance(found, Line):
                self.exchanges.append(Exchange(found, request, True, active.phase.get()))
                return self.exchanges[-1]
            borrowed = self.fallback(request, found) if self.fallback and request else None
            if borrowed is None and not (self.may_go_live if request else self.may_record):
                raise self._miss(found)
            if borrowed is None and request:
                self._check_credentials(request, target_of(request.url))
            line = self._scribe.begin(kind, found, parsed, seq)
            line.teardown, line.phase = self.tearing_down, self.secrets.redact(active.phase.get())
            self.exchanges.append(Exchange(line, request, bool(borrowed), active.phase.get()))
            slot = Slot(line, found.stable, self.exchanges[-1])
            if borrowed:
                line.drifted = borrowed.drifted
                self.save(slot, borrowed.answer)
            return slot

    def save(self, slot: Slot, answer: Answer) -> None:
        with self._lock:
            if slot.exchange is None:
                if answer.response:
                    self.secrets.learn_response(answer.response)
                return
            slot.exchange.kept = answer.response
            with self._halting():
                self._scribe.store(answer, slot.line)
            self.write(slot, answer.response.body if answer.response else b"")

    def write(self, slot: Slot, answer: bytes = b"") -> None:
        """Append the slot's line, which holds its answer by now."""
        with self._lock, self._halting():
            self._scribe.write(slot, answer)
            if self._passed:  # The call outlived its test, whose cassette must stay finished.
                self._scribe.finish(self.owner, self.totals())
            if self.closed:
                self.tape.close()
            for callback in self.on_write:
                callback()

    def catch_up(self) -> None:
        """Take in the calls that other processes have written since the cassette was read."""
        with self._lock:
            if "matcher" in vars(self):
                self.matcher.extend(load(self.tape.target), self._scribe.run)

    def declare_volatile(self, value: str | re.Pattern[str]) -> None:
        with self._lock:
            if isinstance(value, str):
                self.matcher.declared.append(value)
            else:
                volatile = (*self.settings.volatile, parse_volatile(value))
                self.settings = self.matcher.settings = replace(self.settings, volatile=volatile)

    def declare_folder(self, kind: str, folder: str) -> None:
        with self._lock:
            self._other_folders += ((kind, folder),)

    def learn_secrets(self) -> None:
        """Only what is written or shown needs them, so a plain hit does not pay for this."""
        with self._lock:
            self.secrets.learn_environment()
            for request, credentials in self._unlearnt:
                self.secrets.learn_headers(request.headers.items() if request else ())
                for credential in credentials:
                    self.secrets.learn(credential)
            self._unlearnt.clear()

    def check_all_used(self, *, teardown_too: bool = True) -> None:
        """Notes a failure if a recorded call was not made."""
        from .miss import unused_report

        with self._lock:
            try:
                unused = [
                    line for line in self.matcher.unused() if teardown_too or not line.teardown
                ]
            except AgentReplayError as error:
                self.refusal(error)
                return
            if unused and not self.halts:
                self.halt(CassetteMiss, *unused_report(self, unused[::-1]))

    def halt(self, kind: type[AnyHalt], message: str, cause: str = "") -> AnyHalt:
        """An exception to raise. It is also noted, so that swallowing it is no use."""
        self.learn_secrets()
        error = self.halt_type(kind)(*(printable(self.secrets.redact(t)) for t in (message, cause)))
        error.phase = active.phase.get()
        self.halts.append(error)
        for callback in self.on_halt:
            callback(error)
        return error  # type: ignore[return-value]

    def refusal(self, error: AgentReplayError) -> Halt:
        message = str(error)
        named = self.tape.path.name in message
        return self.halt(Halt, message if named else f"{self.shown_path}: {message}")

    def close(self, *, passed: bool, accept: bool = True) -> None:
        """`passed` finishes the cassette. A fresh one then replaces the old, if `accept`."""
        try:
            for recording in list(self.recordings):
                recording.save_as_it_stands()
            with self._lock, self._halting():
                if self.tape.written:
                    self.learn_secrets()
                    self._scribe.scrub()
                    for name in self.secrets.too_short():
                        self.warnings[f"The value of {name} is too short to be redacted."] = None
                self._passed = passed and not self.halts
                for callback in self.on_close:
                    callback(self._passed)
                if self._passed and self.exchanges:
                    if self.tape.written or (self.may_record and not self.tape.cassette.finished):
                        self._scribe.finish(self.owner, self.totals())
                    if accept and self.tape.awaits_acceptance:
                        self.tape.accept()
        finally:
            with self._lock:
                self.closed = True
                self.tape.close()

    def _playback(self, exchange: Exchange, parsed: Parsed) -> Playback:
        line, content = exchange.line, parsed.content
        try:
            editor = self.matcher.editor(line, parsed.port)
            answer = restore(line, editor, content.method)
        except ValueError as error:
            raise AgentReplayError(
                f"the response of call {line.name} is malformed: {error}"
            ) from None
        exchange.is_as_stored = editor is None
        exchange.kept = answer.response if editor else None
        return Playback(answer, self, f"{content.method} {content.url}")

    def _miss(self, unmatched: Unmatched) -> CassetteMiss:
        from .miss import report

        return self.halt(CassetteMiss, *report(self, unmatched))

    def _check_credentials(self, request: Request, target: Target) -> None:
        if refusal := offline.why_not_live(request, target):
            raise self.halt(Halt, refusal)

    def _folders(self) -> _ambient.Folders:
        folders = _ambient.Folders(self._root) if self._root else _ambient.folders
        return folders._replace(others=self._other_folders) if self._other_folders else folders

    def _fate(self, target: Target) -> Fate:
        return fate_of(target, self.settings.live_hosts, self.settings.record_hosts)

    @cached_property
    def _scribe(self) -> Scribe:
        from .scribe import Scribe

        return Scribe(self.matcher, self.tape)

    @contextlib.contextmanager
    def _halting(self) -> Iterator[None]:
        try:
            yield
        except AgentReplayError as error:
            raise self.refusal(error) from None


def shown(path: Path) -> str:
    """As short as it can be typed from here."""
    try:
        return str(path.relative_to(os.getcwd()))
    except (ValueError, OSError):
        return str(path)
