"""A session is one cassette while it is open. Its `decide` settles hit, miss or record.

It is complete when it is built, and changes only through its methods, under its one lock.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Concatenate, Final, ParamSpec, Protocol, TypeVar

from .._cassette.lines import VERSION, Line, Totals
from .._explain.advice import Advice
from .._matching.content import Parsed, parse_request
from .._matching.matcher import Matcher, Unmatched
from .._matching.volatile.machine import Machine
from .._support.blocking import WouldBlock, about_to_block, is_an_attempt
from .._support.errors import AgentReplayError, Refusal
from .._support.hosts import Target, receiver_of
from .._support.model import CallKind, Mode, Request, Response
from .._support.printable import printable, shown
from .._support.settings import Settings
from .._support.tasks import this_caller
from .._wire.histories import Histories
from . import context
from .answer import Answer, Result, restore, with_todays_ids
from .apps import Apps, mistaken_for_an_app
from .backlog import Backlog, Job
from .calls import Hit, Origin, Reservation, SentCall
from .file import CassetteFile
from .kept import Keeper
from .offline import check_credentials
from .order import EndingOrder
from .sources import Fallback, Source
from .state import SessionState

if TYPE_CHECKING:
    from .._explain.miss import Circumstances

P = ParamSpec("P")
T = TypeVar("T")


class Observer:
    """A follower of a session. It is called with the lock held, and may raise a refusal."""

    def before_call(self, session: Session) -> None:
        """The cassette is about to be asked."""

    def unanswered(self, session: Session, unmatched: Unmatched, matcher: Matcher) -> None:
        """The cassette has no line for a call."""

    def before_live_call(self, session: Session, parsed: Parsed) -> None:
        """Nothing has answered, so the call is about to be made."""

    def written(self, session: Session, call: SentCall) -> None:
        """The call's line is on disk."""

    def refused(self, session: Session, refusal: Refusal) -> None:
        """A call has missed, or was stopped for another reason."""

    def closing(self, session: Session, passed: bool) -> None:
        """The test has ended, and the cassette is about to be finished if it passed."""


class Unfinished(Protocol):
    """A live call that may still be going when its test ends."""

    def save_as_it_stands(self) -> None: ...


@dataclass
class Setup:
    """All that a session is built from."""

    file: CassetteFile
    mode: Mode
    settings: Settings
    hooks: Any
    owner: str = ""
    """The name of the test or fixture."""
    advice: Advice = field(default_factory=Advice)
    is_wide: bool = False
    """Whether it is a wide fixture's, and so stays open while tests run."""
    sources: list[Source] = field(default_factory=list)
    fallback: Fallback | None = None
    observers: list[Observer] = field(default_factory=list)
    guess: Callable[[Unmatched, Matcher], Line | None] = lambda unmatched, matcher: None
    """An estimate goes on past a missing call with the line of another. Its test cannot pass."""
    parse: Callable[[Request, Histories], Parsed] = parse_request
    """A test's own filters may take values out of a request."""
    raised_as: Callable[[type[Refusal]], type[Refusal]] = lambda kind: kind
    """A test runner may mix in a class of its own."""
    totals: Callable[[Session], Totals | None] = lambda session: None


def _refusing(method: Callable[Concatenate[Session, P], T]) -> Callable[Concatenate[Session, P], T]:
    """Runs a method under the lock. What goes wrong in it is noted, and raised as a refusal."""

    @functools.wraps(method)
    def locked(session: Session, /, *args: P.args, **keywords: P.kwargs) -> T:
        with session._lock:
            try:
                return method(session, *args, **keywords)
            except (AgentReplayError, Refusal) as error:
                raise session.refuse(error) from None

    return locked


class Session(SessionState):
    """An open cassette, with the calls that have been made to it."""

    def __init__(self, setup: Setup, machine: Machine) -> None:
        super().__init__(setup.file, setup.mode, setup.settings, setup.hooks, machine)
        self.owner: Final = setup.owner
        self.is_wide: Final = setup.is_wide
        self.advice: Final = setup.advice
        self.order: Final = EndingOrder(self.cassette, self.notice)
        self.backlog: Final = Backlog()
        self._sources: Final = tuple(setup.sources)
        self._fallback: Final = setup.fallback
        self._observers: Final = tuple(setup.observers)
        self._parse: Final = setup.parse
        self._guess: Final = setup.guess
        self._raised_as: Final = setup.raised_as
        self._totals: Final = setup.totals

        self._histories = Histories()
        self._keeper = Keeper()
        self._apps = Apps()
        self._unfinished: set[Unfinished] = set()
        self._refusals: tuple[Refusal, ...] = ()
        self._passed = self._closed = False

    def without_blocking(self, decide: Callable[[], T]) -> T | Job[T]:
        """What `decide` gives. If that takes a file or a wait, the job that will give it."""
        if not self.backlog and self.is_prepared and self._lock.acquire(blocking=False):
            sent, token = self._sent, is_an_attempt.set(True)
            try:
                return decide()
            except WouldBlock:
                self._sent = sent
            finally:
                is_an_attempt.reset(token)
                self._lock.release()

        def in_a_thread() -> T:
            self.prepare()
            return decide()

        return self.backlog.add(in_a_thread)

    # Deciding

    def parse(self, request: Request) -> Parsed:
        return self._parse(request, self._histories)

    def has_a_source(self) -> bool:
        return any(source.is_in_use() for source in self._sources)

    def ask_sources(self, request: Request) -> Answer | None:
        """The answer of the first source that has one. Ask this before `decide`."""
        for source in self._sources:
            try:
                answer = source.answer(request)
            except Refusal as refusal:
                raise self.refuse(refusal) from None
            if answer and source.is_listed:
                line = Line(v=VERSION, type=CallKind.HTTP.line_type)
                with self._lock:
                    self._unlearnt.append((request.headers, ()))
                    self._note(None, Origin.GIVEN, line, request).kept = answer.response
            if answer:
                return answer
        return None

    @_refusing
    def decide(
        self,
        parsed: Parsed,
        request: Request | None = None,
        parent: str | None = None,
        again: Hit | None = None,
    ) -> Hit | Reservation:
        """A hit, or the reservation to record a live call in. A miss is raised.

        A call that may repeat gets `again` in place of a miss, and is not counted.
        """
        for observer in self._observers:
            observer.before_call(self)
        return self._decide(parsed, request, parent, again)

    def _decide(
        self, parsed: Parsed, request: Request | None, parent: str | None, again: Hit | None = None
    ) -> Hit | Reservation:
        matcher, seq = self._matcher, self._sent
        parent = context.parent_name(self) if parent is None else parent
        self._sent += 1
        self._unlearnt.append((request.headers if request else {}, parsed.credentials))
        child = context.child.get()
        if (copy := child and child.released_copy) and self.mode is not Mode.FRESH:
            self._known_secrets()
            if shared := copy.find(parsed, parent):
                call = self._note(parsed, Origin.REPLAYED, shared, request)
                return self._hit(call, parsed, copy.matcher)
        found: Line | Unmatched | None = matcher.as_sent(parsed, parent)
        if found is None:
            self._known_secrets()  # A plain hit does not pay for this.
            found = matcher.find(parsed, parent)
        if isinstance(found, Unmatched) and again and not self._fallback:
            self._sent = seq
            return again
        if isinstance(found, Unmatched):
            for observer in self._observers:
                observer.unanswered(self, found, matcher)
            found = self._guess(found, matcher) or found
        if isinstance(found, Line):
            self.order.sent(found, seq, is_live=False)
            return self._hit(self._note(parsed, Origin.REPLAYED, found, request), parsed)
        fallback = self._fallback if request else None
        borrowed = fallback.borrow(request, found, matcher) if fallback and request else None
        if borrowed is None:
            if fallback or not self._may_record:
                raise self._miss(found)
            if request:
                self._check_stand_ins(request)
                check_credentials(request)
            for observer in self._observers:
                observer.before_live_call(self, parsed)
        line = self._writer.begin(found, parsed, seq, teardown=self._tearing_down)
        line.depth = self._apps.depth()
        origin = Origin.REPLAYED if borrowed else Origin.LIVE
        reservation = Reservation(self._note(parsed, origin, line, request), found)
        if borrowed is None:
            self.order.sent(line, seq, is_live=True)
            return reservation
        line.drifted = borrowed.drifted
        self.complete(reservation, borrowed.answer, borrowed.at)
        return self._hit(reservation.call, parsed)

    @_refusing
    def decide_on_loopback(
        self, parsed: Parsed, request: Request, target: Target, may_be_shared: bool = False
    ) -> Hit | Reservation | None:
        """As `decide`, for a server that may be an app. `None` lets the call reach it."""
        for observer in self._observers:
            observer.before_call(self)
        if self._apps.owns(target, parsed, context.parent_name(self), self._matcher, may_be_shared):
            if self._file.written and (note := self._apps.further_note(target)):
                self._writer.note_app(note, self._apps.depth())
            return None
        decision = self._decide(parsed, request, None)
        self._apps.decided(target, decision)
        return decision

    @_refusing
    def model_called(self) -> None:
        """Tell it before deciding. A server that is answering here is thereby an app."""
        if self._may_record:
            about_to_block()
        if (shown := self._apps.model_called()) is None:
            return
        for reservation in reversed(shown.calls):
            self._withdraw(reservation)
        if shown.note:
            self._writer.note_app(shown.note, shown.depth)

    def loopback_ports(self) -> list[int]:
        """Those of the servers that may be answering the test now."""
        with self._lock:
            return self._apps.ports()

    def _withdraw(self, reservation: Reservation) -> None:
        line, reservation.is_withdrawn = reservation.call.line, True
        assert line.key
        self._calls.remove(reservation.call)
        self._matcher.give_back(line.key)
        self.order.forget(line)
        if self._sent == line.seq + 1:
            self._sent = line.seq

    @_refusing
    def complete(
        self, reservation: Reservation, outcome: Answer | Result, at: str | None = None
    ) -> None:
        """Write a live call's line. Of a call that is completed again, the later line counts."""
        if reservation.is_withdrawn:
            return
        if isinstance(outcome, Answer):
            reservation.call.kept = outcome.response
        self.order.ended(reservation.call.line)
        self._writer.write(reservation, outcome, at)
        if self._passed:  # The call outlived its test, whose cassette must stay finished.
            self._writer.finish(self.owner, self._totals(self))
        if self._closed:
            self._file.close()
        for observer in self._observers:
            observer.written(self, reservation.call)

    def give_up(self, reservation: Reservation) -> Refusal:
        """Take back a call that cannot go live after all, and give the miss to raise."""
        with self._lock:
            self.order.forget(reservation.call.line)
            self._calls.remove(reservation.call)
            return self.refuse(self._miss(reservation.unmatched))

    def refuse(self, error: Refusal | AgentReplayError) -> Refusal:
        """The exception to raise. It is also noted, so that swallowing it is no use."""
        if isinstance(error, AgentReplayError):
            is_named = self.path.name in str(error)
            error = Refusal(str(error) if is_named else f"{shown(self.path)}: {error}")
        if error.phase is not None:
            return error
        child = context.child.get()
        message = (
            f"{error}\n  The call was made in a {child.kind} process." if child else str(error)
        )
        with self.secrets() as secrets:
            texts = (printable(secrets.redact(text)) for text in (message, error.cause))
            refusal = self._raised_as(type(error))(*texts)
            refusal.phase = context.phase.get()
            refusal.within = [each.name for each in context.parents_in(self)]
            refusal.thread = this_caller()[0]
            self._refusals += (refusal,)
            for observer in self._observers:
                observer.refused(self, refusal)
        return refusal

    def _note(
        self, parsed: Parsed | None, origin: Origin, line: Line, request: Request | None
    ) -> SentCall:
        kind, repeated = (parsed.kind, parsed.repeated) if parsed else (CallKind.HTTP, (0, 0))
        request = request and self._keeper.keep(request, repeated)
        self._calls.append(call := SentCall(kind, origin, line, request, context.phase.get()))
        return call

    def _hit(self, call: SentCall, parsed: Parsed, matcher: Matcher | None = None) -> Hit:
        line, matcher = call.line, matcher or self._matcher
        within = matcher.cassette.within(line) if call.request is None else []
        if line.v == 1:
            self._replayed_v1 += line, *within
        for inner in within:
            matcher.used.add(inner)
            # A phase that was begun inside the function is not begun today.
            phase = call.phase if inner.phase in ("", line.phase) else inner.phase
            self._calls.append(SentCall(inner.kind, Origin.REPLAYED, inner, None, phase))
        editor = matcher.editor(line, parsed.port)
        stored = restore(line, editor, parsed.content.method)
        answer = with_todays_ids(stored, parsed.content)
        call.is_as_stored = editor is None and answer is stored
        call.kept = None if call.is_as_stored else answer.response
        return Hit(line, editor, answer)

    def _check_stand_ins(self, request: Request) -> None:
        if self.carries_a_stand_in(request):
            raise Refusal(
                f"A live call to {receiver_of(request.url)} would carry a replayed secret, "
                "which is only a stand-in.\n  The call was not made.\n"
                f"  To record the whole test anew: {self.advice.fresh()}",
                "a live call would carry a stand-in",
            )

    def _miss(self, unmatched: Unmatched) -> Refusal:
        from .._explain.miss import report

        return report(self._circumstances(), unmatched)

    def _circumstances(self) -> Circumstances:
        from .._explain.miss import Circumstances

        if self._may_record and self._fallback:
            why = "No live call is made while answers are taken from older recordings."
        elif self._may_record:
            why = "A replayed conversation cannot go on live."
        elif self.mode is not Mode.AUTO:
            why = "Replay mode does not record."
        else:
            cause = "the cassette is finished" if self.mode.may_record else "CI is set"
            why = f"Recording is off, because {cause}."
        where = self._sent, context.phase.get()
        is_first, waiting = not self._refusals, self._file.left_waiting
        return Circumstances(self._matcher, self.advice, *where, why, is_first, waiting)

    # What a test or an adapter tells it

    @_refusing
    def with_markers(self, text: str) -> str:
        """From now on, answers that name its folders and ports are replayed with today's."""
        return self._matcher.versions.current.with_markers(text)

    def follow(self, call: Unfinished) -> None:
        self._unfinished.add(call)  # One step needs no lock, and an event loop must not wait.

    def arrived(self, call: Unfinished, part: Response | bytes) -> None:
        """The head or a chunk of a live call. A child passes it on, since it may be killed."""

    def forget(self, call: Unfinished) -> None:
        self._unfinished.discard(call)

    # Its end

    def check_all_used(self, *, teardown_too: bool = True) -> None:
        """Notes a miss if a recorded call was not made."""
        from .._explain.miss import unused_report

        with self._lock:
            try:
                self._matcher.used.update(self.used().intersection(self._matcher.unused()))
                unused = [
                    each for each in self._matcher.unused() if teardown_too or not each.teardown
                ]
                if unused and not self._refusals:
                    self.refuse(unused_report(self._circumstances(), unused[::-1]))
            except AgentReplayError as error:
                self.refuse(error)

    def close(self, *, passed: bool, accept: bool = True) -> None:
        """`passed` finishes the cassette. A fresh one then replaces the old, if `accept`."""
        self.backlog.wait()
        self.order.close()
        try:
            for call in list(self._unfinished):  # Each takes its own lock before ours.
                with contextlib.suppress(Refusal):
                    call.save_as_it_stands()
            self.backlog.wait()
            with contextlib.suppress(Refusal):
                self._finish(passed, accept)
        finally:
            with self._lock:
                self._closed = True
                self._file.close()

    @_refusing
    def _finish(self, passed: bool, accept: bool) -> None:
        file = self._file
        if file.written:
            self._writer.scrub()
            for name in self._secrets.too_short():
                self.warn(f"The value of {name} is too short to be redacted.")
        if passed and (port := self._apps.mistaken()):
            self.refuse(mistaken_for_an_app(port, self.path, self.advice))
        self._passed = passed and not self._refusals
        for observer in self._observers:
            observer.closing(self, self._passed)
        if self._passed and any(call.origin is not Origin.GIVEN for call in self._calls):
            if file.written or (self._may_record and not file.cassette.finished):
                self._writer.finish(self.owner, self._totals(self))
            if accept and file.awaits_acceptance:
                file.accept()

    # What it shows

    @property
    def refusals(self) -> Sequence[Refusal]:
        return self._refusals

    @property
    def closed(self) -> bool:
        return self._closed

    def run(
        self, function: Callable[Concatenate[Session, P], T], *args: P.args, **keywords: P.kwargs
    ) -> T:
        """Call `function` in the session's own process, which knows the UUIDs of all children."""
        return function(self, *args, **keywords)

    @_refusing
    def may_go_live(self) -> bool:
        return self._may_record and self._fallback is None
