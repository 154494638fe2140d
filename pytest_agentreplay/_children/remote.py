"""A child's view of its parent and of the parent's sessions. Each method sends a message."""

from __future__ import annotations

import contextlib
import functools
import os
import pickle
import re
import weakref
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

from .._cassette.lines import Key
from .._cassette.reading import Cassette
from .._engine import context, proxies
from .._engine.answer import Answer, Result
from .._engine.calls import Hit, Reservation, SentCall, ToRecord, Unfinished, Verdict
from .._engine.recording import Recording
from .._engine.runtime import runtime
from .._explain.advice import Advice
from .._matching.content import Parsed
from .._providers.variables import set_placeholders
from .._support.errors import AgentReplayError, Refusal
from .._support.hosts import Target
from .._support.jobs import this_job
from .._support.locks import native_lock
from .._support.model import Mode, Request, Response
from .._support.settings import Settings
from .._support.tasks import this_caller
from . import messages
from .guest import Receipt
from .link import Link
from .messages import Envelope, Message, Status, Topic
from .turns import RemoteTurns

T = TypeVar("T")


class RemoteParent:
    """The `ParentProcess` of a child."""

    def __init__(self, link: Link, ticket: int) -> None:
        self.link = link
        self.ticket = ticket
        """That of the running task, or else of the process. It holds for all of its threads."""
        self.placeholders = set_placeholders()
        """Those that the process has between tasks."""
        self.unfinished: set[Unfinished] = set()
        self.receipts: weakref.WeakSet[Receipt] = weakref.WeakSet()
        """Those of this process. One that came along in a fork is another's to complete."""
        self._lock = native_lock()
        self._released: list[int] = []
        self._sessions: weakref.WeakValueDictionary[bytes, RemoteSession]
        self._sessions = weakref.WeakValueDictionary()
        self._latest: RemoteSession | None = None
        """It is kept alive from one call to the next, for what it has cached."""
        self._ports: set[int] = set()

    def ask(self, message: Message[T]) -> T:
        """Have the parent answer, within the function and phase that we are in."""
        __tracebackhide__ = True
        # Before a fork, the child's link is used by the process that forks.
        untold = runtime.generated.untold if runtime.parent is self else None
        envelope = Envelope(
            message,
            self.ticket,
            this_caller(),
            this_job(),
            _running_functions(),
            context.phase.get(),
            context.serving.get(),
            _taken(untold or []),
            _taken(self._released),
        )
        reply: T
        reply, error = pickle.loads(self.link.exchange(pickle.dumps(envelope)))
        if error is not None:
            raise error
        return reply

    def current(self) -> RemoteSession | None:
        name, ports = self.ask(messages.InForce())
        proxies.ports.difference_update(self._ports - ports)
        proxies.ports.update(ports)
        self._ports = ports
        session = self._latest = self.session_named(name) if name else None
        return session

    def claims(self, target: Target) -> bool:
        return self.ask(messages.ClaimOutside(target))

    def answer(self, request: Request) -> Answer | None:
        return self.ask(messages.SendOutside(request))

    def session_named(self, name: bytes) -> RemoteSession:
        """The same object each time, since sessions are told apart by their identity."""
        with self._lock:
            return self._sessions.setdefault(name, RemoteSession(self, name))

    def take_over_from(self, earlier: RemoteParent) -> None:
        """In a forked grandchild, which has copies of the sessions that its own parent had."""
        for name, session in earlier._sessions.items():
            session.parent, self._sessions[name] = self, session

    def hold(self, reservation: Reservation | None) -> None:
        """The parent keeps a live call for as long as its receipt is alive here."""
        if isinstance(reservation, Receipt):
            self.receipts.add(reservation)
            weakref.finalize(reservation, self._released.append, reservation.number).atexit = False

    def ticket_for_child(self) -> int:
        if context.parent.get() or context.phase.get():
            return self.ask(messages.NewTicket())
        return self.ticket

    def tell_of_ids(self) -> None:
        """Let the parent know of the UUIDs that have been made here. Any message does that."""
        if runtime.generated.untold:
            with contextlib.suppress(Refusal):
                self.ask(messages.InForce())

    def leave(self) -> None:
        """Save the calls that are under way, since the process is about to end."""
        for call in list(self.unfinished):
            with contextlib.suppress(Refusal):
                call.save_as_it_stands()
        self.tell_of_ids()


class RemoteSession:
    """A `ParentSession`."""

    def __init__(self, parent: RemoteParent, name: bytes) -> None:
        self.parent = parent
        self.name = name
        self.order = RemoteTurns(self._take_turn)
        self._told_variables: dict[str, str] = {}

    # What it shows

    @property
    def original(self) -> RemoteSession:
        return self

    @property
    def path(self) -> Path:
        return self._first_status.path

    @property
    def mode(self) -> Mode:
        return self._first_status.mode

    @property
    def is_wide(self) -> bool:
        return self._first_status.is_wide

    @property
    def advice(self) -> Advice:
        return Advice(fresh=lambda: self._first_status.how_to_record_anew)

    @property
    def settings(self) -> Settings:
        return self._status().settings

    @property
    def sent(self) -> int:
        return self._status().sent

    @property
    def closed(self) -> bool:
        try:
            return self._status().closed
        except Refusal:  # The parent has let go of it, or has ended.
            return True

    @property
    def refusals(self) -> Sequence[Refusal]:
        return self._status().refusals

    def has_a_source(self) -> bool:
        return self._status().has_a_source

    def may_go_live(self) -> bool:
        return self.parent.ask(messages.MayGoLive(self.name))

    def cassette(self, *, with_own_lines: bool = False) -> Cassette:
        if with_own_lines:
            return self.parent.ask(messages.ReadCassette(self.name, with_own_lines=True))
        return self._cassette_as_opened

    def calls(self) -> list[SentCall]:
        return self.parent.ask(messages.ListCalls(self.name, as_shown=False))

    def shown_calls(self) -> list[SentCall]:
        return self.parent.ask(messages.ListCalls(self.name, as_shown=True))

    def order_of_set(self, texts: list[str]) -> list[int]:
        return self.parent.ask(messages.OrderSet(self.name, texts))

    def _status(self) -> Status:
        return self.parent.ask(messages.AskStatus(self.name))

    @functools.cached_property
    def _first_status(self) -> Status:
        return self._status()

    @functools.cached_property
    def _cassette_as_opened(self) -> Cassette:
        return self.parent.ask(messages.ReadCassette(self.name, with_own_lines=False))

    # The course of a call

    def verdict_on(self, request: Request, parent: str | None) -> Verdict:
        __tracebackhide__ = True
        self._tell_of_variables()
        verdict = self.parent.ask(messages.Send(self.name, request, parent))
        if isinstance(verdict, ToRecord):
            self.parent.hold(verdict.reservation)
        return verdict

    def decide(self, parsed: Parsed) -> Hit | Reservation:
        __tracebackhide__ = True
        self._tell_of_variables()
        decision = self.parent.ask(messages.Decide(self.name, parsed))
        if isinstance(decision, Reservation):
            self.parent.hold(decision)
        return decision

    def follow(self, call: Unfinished) -> None:
        self.parent.unfinished.add(call)

    def arrived(self, call: Unfinished, part: Response | bytes | None) -> None:
        receipt = self._receipt(call.reservation) if isinstance(call, Recording) else None
        if receipt:
            self.parent.ask(messages.Progress(receipt, part))

    def forget(self, call: Unfinished) -> None:
        self.parent.unfinished.discard(call)
        self.arrived(call, None)

    def complete(self, reservation: Reservation, outcome: Answer | Result) -> None:
        receipt, line = self._receipt(reservation), reservation.call.line
        if receipt:
            self._tell_of_variables()
            written = self.parent.ask(messages.Complete(receipt, outcome))
            line.ending, line.overlaps, line.seconds, line.at = written

    def give_up(self, reservation: Reservation) -> Refusal:
        return self.parent.ask(messages.GiveUp(self._receipt(reservation)))

    def refuse(self, error: Refusal | AgentReplayError) -> Refusal:
        self._tell_of_variables()
        return self.parent.ask(messages.Refuse(self.name, error))

    def open_mcp_door(self) -> tuple[str, str]:
        self._tell_of_variables()
        temporary = runtime.generated.temporary.copy()
        return self.parent.ask(messages.OpenMcpDoor(self.name, dict(os.environ), temporary))

    def admit_to_proxy(self, caller: Any) -> tuple[str, ...]:
        self._tell_of_variables()
        return self.parent.ask(messages.AdmitToProxy(self.name, caller))

    def _receipt(self, reservation: Reservation | None) -> int:
        """Its number, or 0 if the call is not this process's."""
        if isinstance(reservation, Receipt) and reservation in self.parent.receipts:
            return reservation.number
        return 0

    def _take_turn(self, key: Key, waits: bool) -> None:
        self.parent.ask(messages.TakeTurn(self.name, key, waits))

    # What it is told

    @contextlib.contextmanager
    def secrets(self) -> Iterator[_RemoteSecrets]:
        yield _RemoteSecrets(self)

    def declare_volatile(self, value: str) -> None:
        self.tell("volatile", value)
        for function in context.parents_in(self):  # The parent has only their names.
            function.declared.append(value)

    def declare_pattern(self, pattern: re.Pattern[str]) -> None:
        self.tell("volatile", pattern)

    def declare_folder(self, kind: str, folder: str) -> None:
        self.tell("folder", (kind, folder))

    def claim_name(self, name: str, identity: object) -> bool:
        return self.parent.ask(messages.ClaimName(self.name, name, identity))

    def first_recorded(self) -> float:
        return self.parent.ask(messages.FirstRecorded(self.name))

    def model_called(self) -> None:
        self.tell("model call", None)

    def warn(self, warning: str) -> None:
        self.tell("warning", warning)

    def notice(self, text: str) -> None:
        self.tell("notice", text)

    def add_event(self, event: dict[str, Any]) -> None:
        self.tell("event", event)

    def tell(self, topic: Topic, value: object) -> None:
        self.parent.ask(messages.Tell(self.name, topic, value))

    def _tell_of_variables(self) -> None:
        """The child may have secrets in its environment that the parent has not."""
        variables = dict(os.environ)
        if variables != self._told_variables:
            self.tell("variables", variables)
            self._told_variables = variables


class _RemoteSecrets:
    """A `Learner`. It holds no lock in the parent, since a child that is killed would keep it."""

    def __init__(self, session: RemoteSession) -> None:
        self._session = session

    def declare(self, value: str | re.Pattern[str]) -> None:
        self._session.tell("secret", value)

    def learn(self, value: str) -> None:
        self._session.tell("credential", value)

    def learn_response(self, response: Response) -> None:
        self._session.tell("response", response)


def joined_parent() -> RemoteParent | None:
    """`None` in a process that is no child of ours."""
    return runtime.parent if isinstance(runtime.parent, RemoteParent) else None


def _running_functions() -> list[tuple[bytes, str]]:
    functions = []
    each = context.parent.get()
    while each:
        if isinstance(each.session, RemoteSession) and not each.has_ended:
            functions.append((each.session.name, each.name))
        each = each.outer
    return functions[::-1]


def _taken(items: list[T]) -> list[T]:
    """Empty a list that other threads may add to, or take from."""
    taken = []
    with contextlib.suppress(IndexError):
        while True:
            taken.append(items.pop())
    return taken[::-1]
