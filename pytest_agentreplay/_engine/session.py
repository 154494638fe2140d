"""A session is one cassette while it is open. It settles hit, miss or record for every call.

That takes three steps. `_needs` names what must first be fetched from the disk or the system.
`_look_up` decides, and touches neither. `_carry_out` does what was decided.

A session is complete when it is built, and changes only through its methods, under its one lock.
"""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from types import ModuleType
from typing import TYPE_CHECKING, Any, Concatenate, Final, ParamSpec, Protocol, TypeVar

from msgspec import Struct, field, structs

from .._cassette.lines import CallLine, FinishedLine, Key, Line, Totals, Unstored
from .._explain.advice import Advice
from .._matching.content import Parsed, parse_request
from .._matching.fingerprints import PORT
from .._matching.matcher import Matcher, Unmatched
from .._matching.volatile.machine import Machine
from .._matching.volatile.places import ports_in
from .._secrets.secrets import Author
from .._secrets.stand_ins import REDACTED
from .._support.errors import AgentReplayError, Refusal
from .._support.hosts import Target, receiver_of
from .._support.model import CallKind, Mode, Request, Response
from .._support.printable import printable, shown
from .._support.settings import Settings
from .._support.tasks import this_caller
from . import context
from .answer import Answer, Result, restore, with_todays_ids
from .apps import Apps, mistaken_for_an_app
from .backlog import Backlog, Job
from .calls import Caller, Gate, Hit, Origin, Outcome, Question, Reservation, SentCall, Unfinished
from .fallback import Fallback
from .file import CassetteFile, Renewal
from .kept import LONG, Keeper
from .offline import check_credentials
from .order import EndingOrder
from .parent import ParentSession
from .proof import refuse_in_a_proof
from .reading import Reading
from .scope import RULES, Action, Scope, Stance
from .sequences import OutOfSequence, Sequences
from .state import SessionState

if TYPE_CHECKING:
    from .._explain.miss import Circumstances
    from .sweep import Sweeper

P = ParamSpec("P")
T = TypeVar("T")
Need = Callable[[], object]
"""It fetches something from the disk or the system, or waits."""

_WITH_FILES = frozenset(
    [Action.SEND, Action.VISIT, Action.RENEW, Action.RECORD, Action.BORROW, Action.MISS]
)
"""The actions that an event loop leaves to a thread. Even the report of a miss reads files."""
_STAND_IN = REDACTED.encode()
_FAKE_FILES = (
    "pyfakefs hides the real file system, so the cassette cannot be used.\n  The call "
    "was not made. Put it between fs.pause() and fs.resume(), or use tmp_path."
)


def files_are_real() -> bool:
    """False under pyfakefs, where a cassette would be looked for in vain, and then lost."""
    name: object = os  # It puts an object of its own in this name, in every module.
    return isinstance(name, ModuleType)


class Observer:
    """A follower of a session. It is called with the lock held, and may raise a refusal."""

    def need(self, session: Session) -> Need | None:
        """What must be done before the cassette is asked, if that takes a file or a wait."""

    def unanswered(self, session: Session, unmatched: Unmatched, matcher: Matcher) -> Line | None:
        """The cassette has no line for a call. An estimate gives that of another, to go on with."""

    def before_live_call(self, session: Session, parsed: Parsed) -> Gate | None:
        """Nothing has answered, so the call is about to be made. A gate can keep it waiting."""

    def skipping(self, session: Session, lines: Iterable[Line]) -> None:
        """A recorded function is about to be replayed, so these calls within it are not made."""

    def written(self, session: Session, call: SentCall) -> None:
        """The call's line is on disk."""

    def refused(self, session: Session, refusal: Refusal) -> None:
        """A call has missed, or was stopped for another reason."""

    def closing(self, session: Session, passed: bool) -> None:
        """The test has ended, and the cassette is about to be finished if it passed."""


class Runner:
    """What runs the tests, as far as a session must know it. This one is for a plain block."""

    def raised_as(self, kind: type[Refusal]) -> type[Refusal]:
        """The class in which a refusal is raised."""
        return kind

    def totals_of(self, session: Session) -> Totals | None:
        """What the session's calls add up to, for its `finished` line."""
        return None


class Source(Protocol):
    """A source of answers that is asked before the cassette. What it answers is never recorded."""

    is_listed: bool
    """Whether the calls that it answers are among the test's `calls`."""
    is_in_use: bool
    """If so, it is asked about every call, also one that we would leave alone."""

    def answer(self, request: Request, session: Session) -> Answer | None:
        """It runs without the session's lock, so it may wait, make calls, or raise a refusal."""


class Filter(Protocol):
    """A test's own rules for values that must not be in its requests."""

    def filtered_out(self, parsed: Parsed) -> Parsed: ...


class Setup(Struct):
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
    sources: list[Source] = []
    fallback: Fallback | None = None
    observers: list[Observer] = []
    filters: list[Filter] = []
    runner: Runner = field(default_factory=Runner)
    sequences: Sequences = field(default_factory=Sequences)
    attempt: int = 1
    """Of its test, under `--agent-replay-retry`."""


class _Decision(Struct, frozen=True):
    """What is to be done with a call, and what the cassette has for it."""

    action: Action
    question: Question
    found: Line | Unmatched | None = None
    seq: int = 0


def _refusing(method: Callable[Concatenate[Session, P], T]) -> Callable[Concatenate[Session, P], T]:
    """Runs a method under the lock. What goes wrong in it is noted, and raised as a refusal."""

    @functools.wraps(method)
    def locked(session: Session, /, *args: P.args, **keywords: P.kwargs) -> T:
        with session.lock:
            try:
                return method(session, *args, **keywords)
            except (AgentReplayError, Refusal) as error:
                raise session.refuse(error) from None

    return locked


def _is_recording(reading: Reading, fallback: Fallback | None) -> bool:
    return fallback is None and reading.may_record


class Session(SessionState):
    """An open cassette, with the calls that have been made to it."""

    def __init__(self, setup: Setup, machine: Machine, apps: Apps, sweeper: Sweeper | None) -> None:
        """A session that may not record has no `sweeper`, and so changes no file."""
        super().__init__(setup.file, setup.mode, setup.settings, setup.hooks, machine)
        self.owner: Final = setup.owner
        self.is_wide: Final = setup.is_wide
        self.advice: Final = setup.advice
        self.order: Final = EndingOrder(self._reading.cassette, self._notices.add)
        self.backlog: Final = Backlog()
        self.totals: Totals | None = None
        """Those of the `finished` line, once this session has written one."""
        self.has_lacked_a_line = False
        """Whether the last call that it was asked for had none."""
        self.models_let_out: Final[list[Request]] = []
        """The calls to live hosts that may have run a model, by their addresses alone."""
        self._sources: Final = tuple(setup.sources)
        self._fallback: Final = setup.fallback
        self._observers: Final = tuple(setup.observers)
        self._filters: Final = tuple(setup.filters)
        self._runner: Final = setup.runner
        self._attempt: Final = setup.attempt
        self._sequences: Final = setup.sequences
        is_recording = functools.partial(_is_recording, self._reading, setup.fallback)
        self._sequences.begin(self._reading.matcher, self.advice, is_recording)
        self._apps: Final = apps
        self._sweeper: Final = sweeper

        self._keeper = Keeper()
        self._unfinished: set[Unfinished] = set()
        self._refusals: tuple[Refusal, ...] = ()
        self._passed = self._closed = False
        self._original: ParentSession | None = None

    # What is asked of it

    def parse(self, request: Request) -> Parsed:
        parsed = parse_request(request)
        for each in self._filters:
            parsed = each.filtered_out(parsed)
        return parsed

    def has_a_source(self) -> bool:
        return any(source.is_in_use for source in self._sources)

    def ask_sources(self, request: Request) -> Answer | None:
        """The answer of the first source that has one. Ask this before `settle`."""
        for source in self._sources:
            try:
                answer = source.answer(request, self) if source.is_in_use else None
            except Refusal as refusal:
                raise self.refuse(refusal) from None
            if answer and source.is_listed:
                line = CallLine(key=Key("", 0))  # It is in no cassette.
                with self.lock:
                    self._secrets.unlearnt.append((request.headers, ()))
                    self._note(CallKind.HTTP, Origin.GIVEN, line, request).kept = answer.response
            if answer:
                return answer
        return None

    def decide(
        self, parsed: Parsed, request: Request | None = None, parent: str | None = None
    ) -> Hit | Reservation:
        """As `settle`, for a call that belongs in the cassette whatever its address."""
        outcome = self.settle(Question(parsed, request, parent))
        assert not isinstance(outcome, Action)
        return outcome

    def settle(self, question: Question) -> Outcome:
        """Decide a call, and do what follows from that. A miss is raised."""
        child = context.child.get()
        if child and child.forked_under and child.forked_under.has_line_of_a_fork(question):
            outcome: Outcome = child.forked_under._settle(question)
            return outcome
        return self._settle(question)

    def settle_soon(self, question: Question, then: Callable[[Outcome], T]) -> T | Job[T]:
        """As `settle`, on an event loop. Gives what `then` makes of the outcome, or a job for that.

        A call waits behind all that is in the backlog, so calls are decided in the order sent.
        """
        if self.backlog.jobs or not self.lock.acquire(blocking=False):
            return self.backlog.add(lambda: then(self.settle(question)))
        try:
            decision = self._look_up_if_ready(question)
            if decision is None:
                return self.backlog.add(lambda: then(self.settle(question)))
            if decision.action in _WITH_FILES:
                return self.backlog.add(lambda: then(self._carry_out(decision)))
            outcome = self._carry_out(decision)
        finally:
            self.lock.release()
        return then(outcome)

    @_refusing
    def has_line_of_a_fork(self, question: Question) -> bool:
        """Whether an older release left a forked child's call here, where the fork was made."""
        if self._closed or question.parsed is None:
            return False
        lines = [line for line in self.cassette().calls if Unstored.PROCESS in line.unstored]
        return self._matcher.would_find(lines, question.parsed, self._parent_of(question))

    @_refusing
    def _settle(self, question: Question) -> Outcome:
        for need in self._needs(question):
            need()
        return self._carry_out(self._look_up(question))

    @_refusing
    def _look_up_if_ready(self, question: Question) -> _Decision | None:
        return None if any(self._needs(question)) else self._look_up(question)

    # The three steps

    def _needs(self, question: Question) -> Iterator[Need]:
        """Each may tell what more is needed, so it is fetched before the next is asked for."""
        parsed, machine = question.parsed, self._machine
        if parsed and not files_are_real():
            raise AgentReplayError(_FAKE_FILES)
        if not self.is_prepared:
            yield self.prepare
        if parsed is None:
            return
        for observer in self._observers:
            if need := observer.need(self):
                yield need
        if question.server and self._apps.must_ask_about(question.server, self._matcher):
            yield functools.partial(self._apps.ask_about, question.server, self._matcher)
        named = {parsed.port} if parsed.port else set()
        # Only a request that is not found as it was sent is searched for what may differ.
        line = self._matcher.as_sent(parsed, self._parent_of(question))
        if line and line.fingerprints.get(PORT) == str(parsed.port):
            return  # It is the port of the recording, whoever has it today.
        if line is None:
            named |= ports_in(parsed.text, question.request.url if question.request else "")
            if ".amazonaws.com" in parsed.content.url and not machine.aws_profile:
                yield self._read_aws_profile
            if self._matcher.cassette.calls:
                from .._support.project_texts import texts_under

                # They tell a date that is written from the clock's.
                texts = texts_under(machine.folders().root)
                if not texts.are_read:
                    yield texts.read
        if named and machine.ports.unknown(named):
            yield functools.partial(machine.ports.look_up, named)

    def _look_up(self, question: Question) -> _Decision:
        parsed, request, scope = question.parsed, question.request, question.scope
        parent = self._parent_of(question)
        if (
            parsed
            and question.server
            and self._apps.owns(question.server, parsed, parent, self._matcher)
        ):
            scope = Scope.APP
        with_a_line, otherwise = RULES[scope, self._stance]
        if with_a_line is None or parsed is None:
            return _Decision(otherwise, question)
        self._secrets.unlearnt.append((request.headers if request else {}, parsed.credentials))
        veto = self._sequences.judge(parsed) if scope is Scope.CAPTURE else None
        found = self._matcher.find(parsed, parent, veto)
        action = with_a_line if isinstance(found, Line) else otherwise
        if action is Action.REPEAT:
            if question.earlier:
                return _Decision(action, question)  # It is not counted as a call.
            action = Action.MISS
        # A replayed token cannot be exchanged for a real one.
        if action is Action.RENEW and request and self.carries_a_stand_in(request):
            action = Action.REPLAY
        self._sent += 1
        return _Decision(action, question, found, self._sent - 1)

    @_refusing
    def _carry_out(self, decision: _Decision) -> Outcome:
        action, question = decision.action, decision.question
        found, seq = decision.found, decision.seq
        if found is None:
            if action is Action.VISIT and question.server:
                self._note_visit(question.server)
            if action is Action.SEND and question.request:
                self._let_out(question.request)
            return action
        self.has_lacked_a_line = isinstance(found, Unmatched)
        if isinstance(found, Unmatched):
            guesses = [each.unanswered(self, found, self._matcher) for each in self._observers]
            found = next(filter(None, guesses), found)
        outcome: Hit | Reservation
        if isinstance(found, Line):
            outcome = self._replay(question, found, seq)
        elif action is Action.RECORD:
            outcome = self._record(question, found, seq)
        elif action is Action.BORROW:
            outcome = self._borrow(question, found, seq)
        else:
            raise self._miss(found, seq + 1)
        if question.server:
            self._apps.decided(question.server, outcome)
        return action if action is Action.RENEW else outcome

    def _parent_of(self, question: Question) -> str:
        if question.parent is not None:
            return question.parent
        return context.parent_name(self) if context.parent.get() else ""

    @functools.cached_property
    def _stance(self) -> Stance:
        if _is_recording(self._reading, self._fallback):
            return Stance.RECORDING
        return Stance.BORROWING if self._fallback else Stance.OFFLINE

    # What it does with a call

    def _replay(self, question: Question, line: Line, seq: int) -> Hit:
        assert question.parsed
        self.order.sent(line, seq, is_live=False)
        if question.scope is Scope.CAPTURE:
            self._sequences.replayed(question.parsed, line)
        call = self._note(question.parsed.kind, Origin.REPLAYED, line, question.request)
        return self._hit(call, question.parsed)

    def _record(self, question: Question, unmatched: Unmatched, seq: int) -> Reservation:
        if question.scope is Scope.CAPTURE:
            self._sequences.check_live_call(unmatched.sent.parsed)
        if request := question.request:
            self._check_stand_ins(request)
            check_credentials(request)
        gates = [each.before_live_call(self, unmatched.sent.parsed) for each in self._observers]
        if self._file.renewal is Renewal.UPDATE or isinstance(unmatched.obstacle, OutOfSequence):
            unmatched = structs.replace(unmatched, key=self._matcher.key_of_edited(unmatched))
        # These two may be on an event loop, and neither has headers that would show a secret.
        if not (unmatched.kind.is_code or unmatched.kind is CallKind.MESSAGE):
            self._sweep()
        if self._sweeper and (taken := self._sweeper.file.keys):
            unmatched = structs.replace(
                unmatched, key=self._matcher.key_beside(unmatched.key, taken)
            )
        reservation = self._reserve(Origin.LIVE, question, unmatched, seq)
        if question.scope is Scope.CAPTURE:
            self._sequences.recording(unmatched.sent.parsed, reservation.call.line)
        self.order.sent(reservation.call.line, seq, is_live=True)
        reservation.gates = list(filter(None, gates))
        return reservation

    @_refusing
    def admits(self, reservation: Reservation, caller: Caller) -> bool:
        """Whether a live call may be sent now. One that is refused is taken back."""
        try:
            return all(gate(reservation, caller) for gate in reservation.gates)
        except Refusal:
            self._withdraw(reservation)
            raise

    def _borrow(self, question: Question, unmatched: Unmatched, seq: int) -> Hit:
        assert self._fallback
        request = question.request
        borrowed = self._fallback.borrow(request, unmatched, self._matcher) if request else None
        if borrowed is None:
            raise self._miss(unmatched, seq + 1)
        reservation = self._reserve(Origin.REPLAYED, question, borrowed.call or unmatched, seq)
        line = reservation.call.line
        line.drifted, line.unstored = borrowed.drifted, borrowed.unstored
        if (kept := borrowed.volatile) and line.volatile:
            line.volatile = structs.replace(kept, env=kept.env | line.volatile.env)
        if not borrowed.is_sent_today:
            line.clock = []
        self.complete(reservation, borrowed.answer, borrowed.at)
        return self._hit(reservation.call, unmatched.sent.parsed)

    def _reserve(
        self, origin: Origin, question: Question, unmatched: Unmatched, seq: int
    ) -> Reservation:
        line = self._writer.begin(unmatched, seq, teardown=self._tearing_down)
        line.now = self._first_recorded
        line.depth = (
            self._apps.depth() if context.serving.get() or context.is_from_an_app.get() else 0
        )
        return Reservation(self._note(unmatched.kind, origin, line, question.request), unmatched)

    def _sweep(self) -> None:
        """What has turned out to be a secret leaves the run's files before it is sent."""
        secrets = self._secrets.up_to_date()
        if self._sweeper and (secrets.unswept or self._sweeper.file.found):
            with self._file.held():
                self._sweeper.sweep(secrets)

    def _let_out(self, request: Request) -> None:
        """A call to a live host is not recorded, but it may still carry or give away a secret."""
        refuse_in_a_proof(receiver_of(request.url))
        self._check_stand_ins(request, is_live_host=True)
        check_credentials(request)
        if request.method == "POST":
            from .._providers.bodies import ParsedCall
            from .._providers.shares import may_run_a_model

            if may_run_a_model(ParsedCall(request, None)):
                self.models_let_out.append(Request("POST", request.url, {}))
        self._secrets.unlearnt.append((request.headers, ()))
        if self._stance is Stance.RECORDING:
            self._sweep()

    def _note_visit(self, server: Target) -> None:
        if self._file.written and (note := self._apps.further_note(server)):
            self._writer.note_app(note, self._apps.depth())

    @_refusing
    def model_called(self) -> None:
        """Note that a model was called. If a local server made the call, it is the test's app."""
        if (shown := self._apps.model_called()) is None:
            return
        for reservation in reversed(shown.calls):
            self._withdraw(reservation)
        if shown.note:
            self._writer.note_app(shown.note, shown.depth)

    def loopback_ports(self) -> list[int]:
        """Those of the servers that may be answering the test now."""
        with self.lock:
            return self._apps.ports()

    def _withdraw(self, reservation: Reservation) -> None:
        line, reservation.is_withdrawn = reservation.call.line, True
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
        if reservation.is_withdrawn or self.is_a_copy:
            return
        if isinstance(outcome, Answer):
            reservation.call.kept = outcome.response
        self.order.ended(reservation.call.line)
        self._writer.write(reservation, outcome, at)
        if self._passed:  # The call outlived its test, whose cassette must stay finished.
            self._write_finished()
        if self._closed:
            self._file.close()
        for observer in self._observers:
            observer.written(self, reservation.call)

    def give_up(self, reservation: Reservation) -> Refusal:
        """Take back a call that cannot go live after all, and give the miss to raise."""
        with self.lock:
            self.order.forget(reservation.call.line)
            self._calls.remove(reservation.call)
            return self.refuse(self._miss(reservation.unmatched, self._sent))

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
            refusal = self._runner.raised_as(type(error))(*texts)
            refusal.phase = context.phase.get()
            refusal.within = [each.name for each in context.parents_in(self)]
            refusal.rules = error.rules
            refusal.thread = this_caller()[0]
            self._refusals += (refusal,)
            for observer in self._observers:
                observer.refused(self, refusal)
        return refusal

    def _note(
        self, kind: CallKind, origin: Origin, line: Line, request: Request | None
    ) -> SentCall:
        if request and len(request.body) >= LONG:
            request = self._keeper.keep(request)
        call = SentCall(kind, origin, line, request, context.phase.get(), proxy=context.proxy.get())
        self._calls.append(call)
        return call

    def _hit(self, call: SentCall, parsed: Parsed) -> Hit:
        line, matcher = call.line, self._matcher
        if call.request is None:  # A function is skipped, and so are the calls that it made.
            within = matcher.cassette.within(line)
            matcher.mark_used(within)
            for observer in self._observers:
                observer.skipping(self, within)
            for inner in within:
                # A phase that was begun inside the function is not begun today.
                phase = call.phase if inner.phase in ("", line.phase) else inner.phase
                self._calls.append(SentCall(inner.kind, Origin.REPLAYED, inner, None, phase))
        editor = matcher.editor(line, parsed.port)
        stored = restore(line, editor, parsed.content.method)
        if self._secrets.unlearnt and stored.response and _STAND_IN in stored.response.body:
            self._secrets.up_to_date()  # Today's request may hold the secret that it stands for.
            editor = matcher.editor(line, parsed.port)
            stored = restore(line, editor, parsed.content.method)
        if self._may_record and stored.response:
            self._note_model_answer(line, parsed, stored.response)
        answer = with_todays_ids(stored, parsed.content)
        call.is_as_stored = editor is None and answer is stored
        call.kept = None if call.is_as_stored else answer.response
        return Hit(line, editor, answer)

    def _note_model_answer(self, line: Line, parsed: Parsed, response: Response) -> None:
        """A later call may be recorded, and send back a password that this answer made up."""
        from .storing import author_of

        if author_of(parsed.content, response) is Author.MODEL:
            self._secrets.note_model_answer(lambda: restore(line, None).response)

    def _check_stand_ins(self, request: Request, *, is_live_host: bool = False) -> None:
        if not self.carries_a_stand_in(request):
            return
        if is_live_host:
            step = "Add the host that hands out the secret to agent_replay_live_hosts too."
        else:
            step = f"To record the whole test anew: {self.advice.fresh()}"
        raise Refusal(
            f"A live call to {receiver_of(request.url)} would carry a replayed secret, "
            f"which is only a stand-in.\n  The call was not made.\n  {step}",
            "a live call would carry a stand-in",
        )

    def _miss(self, unmatched: Unmatched, number: int) -> Refusal:
        from .._explain.miss import report

        return report(self._circumstances(number), unmatched)

    def _circumstances(self, number: int) -> Circumstances:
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
        where = number, context.phase.get()
        is_first, waiting = not self._refusals, self._file.left_waiting
        return Circumstances(self._matcher, self.advice, *where, why, is_first, waiting)

    # What a test or an adapter tells it

    @_refusing
    def with_markers(self, text: str) -> str:
        """From now on, answers that name its folders and ports are replayed with today's."""
        self._machine.ports.look_up(ports_in(b"", text))
        return self._matcher.around.forms.with_markers(text)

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

        if self.is_a_copy:
            return
        with self.lock:
            try:
                self._matcher.mark_used(self.used().intersection(self._matcher.unused()))
                unused = [
                    each for each in self._matcher.unused() if teardown_too or not each.teardown
                ]
                if unused and not self._refusals:
                    self.refuse(unused_report(self._circumstances(self._sent), unused[::-1]))
            except AgentReplayError as error:
                self.refuse(error)

    def check_sequences(self) -> None:
        """Notes a refusal if the calls so far have met a service in the wrong state."""
        with self.lock:
            if not self._refusals and (fault := self._sequences.fault_in(self._calls)):
                self.refuse(fault)

    def close(self, *, passed: bool, accept: bool = True) -> None:
        """`passed` finishes the cassette. A fresh one then replaces the old, if `accept`."""
        if self.is_a_copy:
            return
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
            with self.lock:
                self._closed = True
                if self._sweeper:
                    self._sweeper.close()
                self._file.close()

    @_refusing
    def _finish(self, passed: bool, accept: bool) -> None:
        file = self._file
        if file.written:
            self._secrets.unswept += self._writer.issued
            self._sweep()
            self._writer.scrub()
            for name in self._secrets.too_short():
                self.warn(f"The value of {name} is too short to be redacted.")
        matcher = self._reading.begun
        if passed and matcher and (port := self._apps.mistaken(matcher)):
            self.refuse(mistaken_for_an_app(port, self.path, self.advice))
        if passed:
            self.check_sequences()
        self._passed = passed and not self._refusals
        for observer in self._observers:
            observer.closing(self, self._passed)
        if self._passed and any(call.origin is not Origin.GIVEN for call in self._calls):
            if file.written or (self._may_record and not file.cassette.finished):
                self._write_finished()
            if accept and file.awaits_acceptance:
                file.accept()

    @_refusing
    def finish_without_calls(self) -> None:
        """Write a cassette that says only that its owner is covered."""
        self._write_finished()

    def _write_finished(self) -> None:
        self.totals = self._runner.totals_of(self)
        line = FinishedLine(owner=self.owner, totals=self.totals, now=self._first_recorded)
        line.order, line.attempts = self.order.ends(), self._attempt
        self._writer.finish(line)

    # What it shows

    @property
    def refusals(self) -> Sequence[Refusal]:
        return self._refusals

    @property
    def closed(self) -> bool:
        return self._closed

    @property
    def original(self) -> AnySession:
        """The session that decides for this one: itself, unless a fork has copied it."""
        return self._original or self

    @property
    def is_a_copy(self) -> bool:
        """Whether a forked child has it. It then writes nothing, whatever the child runs into."""
        return self._original is not None

    def hand_over(self, original: ParentSession) -> None:
        """Note that this is a forked child's copy of `original`."""
        self._original = original

    @_refusing
    def may_go_live(self) -> bool:
        return self._stance is Stance.RECORDING


AnySession = Session | ParentSession
"""What adapters and recorded functions work on, since they may be running in a child."""
