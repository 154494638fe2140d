"""One cassette while it is open. `decide` is where every call's scope is settled."""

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

from .._cassette.lines import Line, Totals
from .._cassette.reading import load
from .._matching.content import Parsed, parse_request
from .._matching.matcher import Matcher, Unmatched
from .._matching.stored import StoredForms, StoredRequest
from .._providers import endpoints
from .._secrets.secrets import Secrets
from .._support import ambient
from .._support.errors import AgentReplayError, CassetteMiss, Refusal
from .._support.hosts import Target, target_of
from .._support.model import Mode, Request
from .._support.printable import printable
from .._support.settings import Settings, parse_volatile
from . import active, offline
from .answer import Answer, local_answer, restore
from .calls import Reservation, SentCall
from .file import CassetteFile
from .hooks import normalize
from .playback import Playback
from .scope import Scope, scope_of

if TYPE_CHECKING:
    from .recording import Recording
    from .writer import LineWriter

AnyRefusal = TypeVar("AnyRefusal", bound=Refusal)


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
        file: CassetteFile,
        mode: Mode,
        settings: Settings,
        hooks: Any,
        *,
        owner: str = "",
        advice: Advice = Advice(),
        root: str = "",
    ) -> None:
        self.file = file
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
        self.halt_type: Callable[[type[Refusal]], type[Refusal]] = lambda kind: kind
        """Lets a test runner mix in a class of its own."""
        self.before_call: Callable[[], None] | None = None
        """Lets processes that share the cassette take turns."""
        self.parse: Callable[[Request], Parsed] = parse_request
        """Lets a test's own filters take values out of a request."""
        self.on_halt: list[Callable[[Refusal], None]] = []
        self.on_write: list[Callable[[], None]] = []
        self.on_close: list[Callable[[bool], None]] = []
        self.totals: Callable[[], Totals | None] = lambda: None
        self.tearing_down = False

        self.sent = 0
        self.exchanges: list[SentCall] = []
        self.recordings: set[Unfinished] = set()
        self.refusals: list[Refusal] = []
        self.warnings: dict[str, None] = {}
        self.closed = False

        self._root = root
        self._other_folders: tuple[tuple[str, str], ...] = ()
        self._lock = threading.RLock()
        self._unlearnt: list[tuple[Request | None, tuple[str, ...]]] = []
        self._passed = False

    @cached_property
    def matcher(self) -> Matcher:
        cassette = self.file.cassette
        self.warnings |= dict.fromkeys(cassette.warnings)
        return Matcher(
            cassette,
            self.settings,
            StoredForms(self.secrets, self._folders),
            lambda content: normalize(self.hooks, self.settings, content),
        )

    @cached_property
    def may_record(self) -> bool:
        finished = self.mode is Mode.AUTO and self.file.cassette.finished
        return self.mode.may_record and not finished

    @property
    def may_go_live(self) -> bool:
        return self.may_record and self.fallback is None

    @property
    def shown_path(self) -> str:
        return shown(self.file.path)

    def claims(self, target: Target) -> bool:
        return self.override is not None or self._scope(target) is not Scope.LEAVE

    def send(self, request: Request, parent: str | None = None) -> Playback | Recording | None:
        """`None` lets the call out unrecorded."""
        if self.override and (answer := self.override(request)):
            return Playback(answer, self)
        target = target_of(request.url)
        scope = self._scope(target)
        if scope is Scope.LEAVE:
            return None
        with self._lock:
            try:
                return self._send(request, target, scope, parent)
            except AgentReplayError as error:
                raise self.refusal(error) from None

    def _send(
        self, request: Request, target: Target, scope: Scope, parent: str | None
    ) -> Playback | Recording | None:
        if scope is Scope.TELEMETRY:
            goes_out = self.may_go_live and not offline.why_not_live(request, target)
            return None if goes_out else Playback(local_answer())
        if scope is Scope.LIVE:
            self._check_credentials(request, target)
            return None
        parsed = self.parse(request)
        if scope is Scope.CAPTURE_IF_MODEL and not endpoints.names_a_model(parsed.content.body):
            return None
        body = parsed.content.body
        if endpoints.is_login(target, body):
            if self.may_go_live:
                return None
            return offline.answer_login(target, body, may_record=self.mode.may_record)
        is_token = endpoints.is_token_exchange(target, body)
        outcome = self.decide("call", parsed, request, parent)
        if isinstance(outcome, SentCall):
            if not (is_token and self.may_go_live):
                return self._playback(outcome, parsed)
            # A recorded token is redacted, and the calls that follow may need a real one.
            outcome = Reservation(outcome.line, StoredRequest(parsed.content, [], []), None)
        elif outcome.exchange and outcome.exchange.replayed:
            return self._playback(outcome.exchange, parsed)
        from .recording import Recording

        recording = Recording(self, outcome, request.method)
        self.recordings.add(recording)
        return recording

    def decide(
        self, kind: str, parsed: Parsed, request: Request | None = None, parent: str | None = None
    ) -> SentCall | Reservation:
        """A hit, or the reservation to record a live call in. A miss is raised."""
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
                self.exchanges.append(SentCall(found, request, True, active.phase.get()))
                return self.exchanges[-1]
            borrowed = self.fallback(request, found) if self.fallback and request else None
            if borrowed is None and not (self.may_go_live if request else self.may_record):
                raise self._miss(found)
            if borrowed is None and request:
                self._check_credentials(request, target_of(request.url))
            line = self._writer.begin(kind, found, parsed, seq)
            line.teardown, line.phase = self.tearing_down, self.secrets.redact(active.phase.get())
            self.exchanges.append(SentCall(line, request, bool(borrowed), active.phase.get()))
            reservation = Reservation(line, found.stable, self.exchanges[-1])
            if borrowed:
                line.drifted = borrowed.drifted
                self.save(reservation, borrowed.answer)
            return reservation

    def save(self, reservation: Reservation, answer: Answer) -> None:
        with self._lock:
            if reservation.exchange is None:
                if answer.response:
                    self.secrets.learn_response(answer.response)
                return
            reservation.exchange.kept = answer.response
            with self._halting():
                self._writer.store(answer, reservation.line)
            self.write(reservation, answer.response.body if answer.response else b"")

    def write(self, reservation: Reservation, answer: bytes = b"") -> None:
        """Append the reservation's line, which holds its answer by now."""
        with self._lock, self._halting():
            self._writer.write(reservation, answer)
            if self._passed:  # The call outlived its test, whose cassette must stay finished.
                self._writer.finish(self.owner, self.totals())
            if self.closed:
                self.file.close()
            for callback in self.on_write:
                callback()

    def catch_up(self) -> None:
        """Take in the calls that other processes have written since the cassette was read."""
        with self._lock:
            if "matcher" in vars(self):
                self.matcher.extend(load(self.file.target), self._writer.run)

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
        from .._explain.miss import unused_report

        with self._lock:
            try:
                unused = [
                    line for line in self.matcher.unused() if teardown_too or not line.teardown
                ]
            except AgentReplayError as error:
                self.refusal(error)
                return
            if unused and not self.refusals:
                self.halt(CassetteMiss, *unused_report(self, unused[::-1]))

    def halt(self, kind: type[AnyRefusal], message: str, cause: str = "") -> AnyRefusal:
        """An exception to raise. It is also noted, so that swallowing it is no use."""
        self.learn_secrets()
        error = self.halt_type(kind)(*(printable(self.secrets.redact(t)) for t in (message, cause)))
        error.phase = active.phase.get()
        self.refusals.append(error)
        for callback in self.on_halt:
            callback(error)
        return error  # type: ignore[return-value]

    def refusal(self, error: AgentReplayError) -> Refusal:
        message = str(error)
        named = self.file.path.name in message
        return self.halt(Refusal, message if named else f"{self.shown_path}: {message}")

    def close(self, *, passed: bool, accept: bool = True) -> None:
        """`passed` finishes the cassette. A fresh one then replaces the old, if `accept`."""
        try:
            for recording in list(self.recordings):
                recording.save_as_it_stands()
            with self._lock, self._halting():
                if self.file.written:
                    self.learn_secrets()
                    self._writer.scrub()
                    for name in self.secrets.too_short():
                        self.warnings[f"The value of {name} is too short to be redacted."] = None
                self._passed = passed and not self.refusals
                for callback in self.on_close:
                    callback(self._passed)
                if self._passed and self.exchanges:
                    if self.file.written or (self.may_record and not self.file.cassette.finished):
                        self._writer.finish(self.owner, self.totals())
                    if accept and self.file.awaits_acceptance:
                        self.file.accept()
        finally:
            with self._lock:
                self.closed = True
                self.file.close()

    def _playback(self, exchange: SentCall, parsed: Parsed) -> Playback:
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
        from .._explain.miss import report

        return self.halt(CassetteMiss, *report(self, unmatched))

    def _check_credentials(self, request: Request, target: Target) -> None:
        if refusal := offline.why_not_live(request, target):
            raise self.halt(Refusal, refusal)

    def _folders(self) -> ambient.Folders:
        folders = ambient.Folders(self._root) if self._root else ambient.folders
        return folders._replace(others=self._other_folders) if self._other_folders else folders

    def _scope(self, target: Target) -> Scope:
        return scope_of(target, self.settings.live_hosts, self.settings.record_hosts)

    @cached_property
    def _writer(self) -> LineWriter:
        from .writer import LineWriter

        return LineWriter(self.matcher, self.file)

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
