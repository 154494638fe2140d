"""One run of a function, from its key to its line.

A live result goes through JSON too, so the caller gets what replay will give, secrets excepted.
"""

from __future__ import annotations

import contextlib
import json
import threading
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NoReturn

import msgspec

from .._engine import context
from .._engine.answer import Answer, Result
from .._engine.calls import Hit, Reservation
from .._engine.playback import Playback
from .._engine.recording import Writes
from .._engine.session import AnySession
from .._matching.attributes import CLOSURE, PATCHED
from .._matching.content import Parsed
from .._secrets.stand_ins import REDACTED
from .._support.clock import clock
from .._support.errors import AgentReplayError, CassetteMiss, Refusal
from .._support.model import CallKind, Content, Ending, Response
from .._support.printable import shown
from .._support.tasks import is_on_a_loop, this_caller
from .._wire.canonical import content_hash, parse
from . import changes, credentials, threads
from .changes import Subject
from .classes import Classes
from .exceptions import decode_error, encode_error
from .objects import with_those_within
from .receivers import skipped_on_replay
from .values import REDACTED_UUID, Encoder, Unstorable, decode, dumps

UNSTORABLE = "a value cannot be stored"
UNSTORABLE_ARGUMENT = "an argument cannot be stored"


def request_for(
    kind: CallKind, name: str, fields: dict[str, Any], source: Mapping[str, str] = {}
) -> Parsed:
    """`source` has the fingerprints of the function's source."""
    words: dict[str, str] = {}
    if not fields.keys().isdisjoint(["self", "cls", "bound-to", PATCHED, CLOSURE]):
        fields = credentials.without_words(fields, words)
    marks = {**source, **{f":value of {place}": mark for place, mark in words.items()}}
    body, text = parse(dumps(fields))
    content = Content(kind.method, name, {}, {}, "json", body)
    return Parsed(kind, content, content_hash(content, text), text=text, marks=marks)


def decide(session: AnySession, parsed: Parsed) -> Hit | Reservation:
    __tracebackhide__ = True
    if context.serving.get():
        session.model_called()
    return session.decide(parsed)


def begin(
    session: AnySession,
    name: str,
    decision: Hit | Reservation,
    classes: Classes,
    receivers: Sequence[object],
    subjects: Sequence[Subject] = (),
) -> Replayed | Live:
    __tracebackhide__ = True
    if isinstance(decision, Hit):
        return Replayed(session, name, classes, decision)
    return Live(session, name, classes, decision, receivers, subjects)


class Replayed:
    """A run that is skipped, since its result is known."""

    def __init__(
        self, session: AnySession, name: str, classes: Classes, source: Hit | bytes
    ) -> None:
        """A `source` that is bytes is the result of an earlier call in this very run."""
        self._session = session
        self._name = name
        self._classes = classes
        self._line = line = source.line if isinstance(source, Hit) else None
        self._ending = line.ending if line else Ending.COMPLETE
        self._seconds = line.seconds if line else 0.0
        with self._reading():
            data = source.result if isinstance(source, Hit) else source
            self.document: dict[str, Any] = dict(json.loads(data))
            for value in self.document.get("declared", ()) if line else ():
                session.declare_volatile(str(value))
        if REDACTED.encode() in data and b'"uuid"' in data:
            # Where it is sent on, the recorded request has a secret too.
            with session.secrets() as secrets:
                secrets.declare(str(REDACTED_UUID))

    def items(self) -> list[Any]:
        with self._reading():
            return [decode(item, self._classes) for item in self.document.get("yielded", ())]

    def result(self) -> Any:
        """Returns or raises, as the function did."""
        __tracebackhide__ = True
        if self._ending is not Ending.COMPLETE:
            self._past_the_end()
        if self._line and (turn := self._session.order.turn(self._line)):
            turn.take()
        with self._reading():
            if "raised" not in self.document:
                return decode(self.document["returned"], self._classes)
            error = decode_error(self.document["raised"], self._classes, self._refusal_of_use)
        raise error

    async def awaited(self) -> Any:
        """Lets other tasks run, as a live call does. A cancelled one waits for that again."""
        __tracebackhide__ = True
        waits = self._ending in (Ending.CANCELLED, Ending.OPEN)
        if waits:
            answer = Answer(None, ending=self._ending, seconds=self._seconds)
        else:
            answer = Answer(Response(200))
        playback = Playback(answer, self._session, self._name, self._line)
        await playback.ahead(lambda failure: AgentReplayError("The cassette was closed."))
        return self.result()

    def _refusal_of_use(self, attribute: str) -> Refusal:
        return self._session.refuse(
            Refusal(
                f"The code uses {attribute} of the exception that {self._name} raised, but that "
                "attribute cannot be stored.\n  Catch the exception inside the function, and "
                "return or raise the plain values that the caller needs.",
                "an attribute of a recorded exception cannot be stored",
            )
        )

    def _past_the_end(self) -> NoReturn:
        raise self._session.refuse(
            CassetteMiss(
                f"The test takes more from {self._name} than was recorded.\n"
                f"  cassette: {shown(self._session.path)}\n"
                f"  The recording was {self._ending.value} after {len(self.items())} items.\n"
                f"  To record it again: {self._session.advice.fresh()}",
                "read past the end of a recorded generator",
            )
        )

    @contextlib.contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            raise self._session.refuse(
                Refusal(
                    f"The recorded result of {self._name} cannot be used: {error}.\n"
                    f"  cassette: {shown(self._session.path)}\n"
                    f"  To record it again: {self._session.advice.fresh()}",
                    "a recorded result cannot be used",
                )
            ) from None


class Live:
    """A run that is recorded. Make it inside `running`; end with `returned`, `raised` or `stop`."""

    def __init__(
        self,
        session: AnySession,
        name: str,
        classes: Classes,
        reservation: Reservation,
        receivers: Sequence[object],
        subjects: Sequence[Subject],
    ) -> None:
        self.document: dict[str, Any] = {}
        self._session = session
        self._name = name
        self._classes = classes
        self._reservation = reservation
        self._receivers = with_those_within(session, list(receivers)) if receivers else []
        self._subjects = subjects
        self._thread = this_caller()[0]
        self._writes = Writes(session, is_on_a_loop=False)
        self._began = clock()
        self._refusals = len(session.refusals)
        self._parent = context.Parent(session, reservation.call.line.name, context.parent.get())
        self._is_running = False

    @property
    def key_name(self) -> str:
        return self._parent.name

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        self._is_running = True
        try:
            with contextlib.ExitStack() as stack:
                stack.enter_context(threads.followed())
                stack.enter_context(context.holding(context.parent, self._parent))
                for receiver in self._receivers:
                    stack.enter_context(skipped_on_replay(self._session, receiver))
                apart = {subject.id for subject in self._subjects}
                for subject in self._subjects:
                    stack.enter_context(subject.watched(apart))
                yield
        finally:
            self._is_running = False

    def awaited(self) -> None:
        """Its caller is a task, so its line is written in a thread, which it must await."""
        self._writes = Writes(self._session, is_on_a_loop=is_on_a_loop())

    def keep_if_unfinished(self) -> None:
        """The cassette may close while a generator is half read, or a task is waiting."""
        self._session.follow(self)

    def yielded(self, item: Any) -> Any:
        copy, stored = self._copied(item, "an item")
        self.document.setdefault("yielded", []).append(stored)
        return copy

    def returned(self, value: Any) -> Any:
        copy, self.document["returned"] = self._copied(value, "the result")
        self.stop(Ending.COMPLETE)
        return copy

    def take_turn(self) -> None:
        """Callers must see their runs end as the lines were written, since replay goes by that."""
        call = self._reservation.call
        if call.recorded and (turn := self._session.order.turn(call.line)):
            turn.take()

    async def written(self) -> None:
        await self._writes.done()

    async def atake_turn(self) -> None:
        await self.written()
        call = self._reservation.call
        if call.recorded and (turn := self._session.order.turn(call.line)):
            await turn.atake()

    def raised(self, error: Exception) -> None:
        self.document["raised"], lost = encode_error(error, Encoder(self._classes))
        if lost:
            self._session.notice(
                f"{self._name} raised {type(error).__name__} with attributes that cannot be "
                f"stored, so code that uses them fails on replay: {', '.join(lost)}"
            )
        self.stop(Ending.COMPLETE)

    def stop(self, ending: Ending | None) -> None:
        """`None` writes nothing. Only the first call counts."""
        if self._parent.has_ended:
            return
        if ending and (outlived := changes.outliving(self._parent, self._subjects)):
            self.document["outlived"] = outlived
        self._parent.has_ended = True
        self._session.forget(self)
        self._note_changes()
        if ending and not (self._session.closed and ending is not Ending.COMPLETE):
            self._save(ending)

    def save_as_it_stands(self) -> None:
        self._note_changes()
        self._save(Ending.OPEN if self._is_running else Ending.ABANDONED)

    def refusal(self, problem: str, cure: str) -> Refusal:
        self.stop(None)
        message = f"Cannot record {self._name}: {problem}.\n  {cure}"
        return self._session.refuse(Refusal(message, UNSTORABLE))

    def _note_changes(self) -> None:
        for subject in self._subjects:
            if change := subject.end():
                self.document.setdefault("changes", {})[subject.name] = msgspec.to_builtins(change)

    def _may_have_served(self, refusal: Refusal) -> bool:
        """Whether its thread may have worked for this run, through a queue."""
        if refusal.within or refusal.cause in (UNSTORABLE, UNSTORABLE_ARGUMENT):
            return False
        return refusal.thread not in (self._thread, threading.main_thread().ident)

    def _save(self, ending: Ending) -> None:
        refusals = self._session.refusals[self._refusals :]
        if any(self.key_name in each.within for each in refusals):
            return  # The function may have swallowed that, and made up an answer.
        for subject in self._subjects:
            if refusal := subject.refusal_of_its_result():
                raise refusal
        is_in_doubt = any(map(self._may_have_served, refusals))
        document = self.document
        if self._parent.declared:
            document["declared"] = self._parent.declared
        has = "raised" in document, "yielded" in document
        result = Result(dumps(document), ending, clock() - self._began, *has, is_in_doubt)
        self._writes.add(partial(self._session.complete, self._reservation, result))

    def _copied(self, value: Any, what: str) -> tuple[Any, Any]:
        """The value as replay will give it, and as it is stored."""
        try:
            stored = Encoder(self._classes).encode(value, what)
            return decode(json.loads(dumps(stored)), self._classes), stored
        except Exception as error:
            problem = str(error) if isinstance(error, Unstorable) else f"{what} raised {error!r}"
            raise self.refusal(
                problem,
                "Return JSON values, tuples, sets, bytes, dates, or the dataclasses and pydantic "
                "models that the return annotation names.",
            ) from None
