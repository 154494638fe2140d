"""Every message that a child can send, each with the way in which the parent answers it.

A message and its reply are plain values. They name a session by its name in the registry, a live
call by the number of its receipt, and a line by its key.
"""

from __future__ import annotations

import dataclasses
import re
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple, Protocol, TypeVar

import msgspec

from .._cassette.lines import Key
from .._cassette.reading import Cassette
from .._engine import proxies
from .._engine.answer import Answer, Result
from .._engine.calls import Hit, Reservation, SentCall, ToRecord, Verdict
from .._engine.handler import receiver_outside, verdict_on
from .._engine.runtime import runtime
from .._engine.session import Session
from .._matching.content import Parsed
from .._secrets.secrets import Secrets
from .._support.errors import AgentReplayError, Refusal
from .._support.hosts import Target
from .._support.jobs import Job
from .._support.model import Ending, Mode, Request, Response
from .._support.settings import Settings
from . import registry
from .guest import Guest, LiveCall, without_bodies
from .registry import session_named

Reply = TypeVar("Reply", covariant=True)


class Message(Protocol[Reply]):
    """Any of the classes below."""

    def answer(self, guest: Guest) -> Reply:
        """It runs in the parent, within all that the child was within. What it raises is sent."""


class Envelope(NamedTuple):
    """A message, with where it comes from, and what the child has to tell since its last."""

    message: Message[Any]
    ticket: int
    caller: tuple[int, int]
    """The child's thread and task."""
    job: Job | None
    functions: list[tuple[bytes, str]]
    """The recorded ones that the child runs there, outermost first: their sessions and keys."""
    phase: str
    serving: int
    generated: list[str]
    """The UUIDs that the child has made."""
    released: list[int]
    """The receipts that it no longer holds."""


# About the parent


class InForce(NamedTuple):
    """Asks for the session that a call belongs to, and for the ports of the proxies."""

    def answer(self, guest: Guest) -> tuple[bytes | None, set[int]]:
        session = runtime.current()
        entry = registry.entries.get(session) if isinstance(session, Session) else None
        return entry.name if entry else None, proxies.ports.copy()


class Forking(NamedTuple):
    """Says that the sender is about to be made by a fork."""

    def answer(self, guest: Guest) -> None:
        session = runtime.current()
        guest.kind = "forked"
        guest.forked_under = session if isinstance(session, Session) else None


class NewTicket(NamedTuple):
    """Asks for a ticket that the child can give to a child of its own."""

    def answer(self, guest: Guest) -> int:
        return guest.tickets.issue()


class ClaimOutside(NamedTuple):
    """Asks whether a call is of interest although no cassette is open."""

    target: Target

    def answer(self, guest: Guest) -> bool:
        outside = receiver_outside()
        return outside is not None and outside.claims(self.target)


class SendOutside(NamedTuple):
    """Asks for the answer to such a call."""

    request: Request

    def answer(self, guest: Guest) -> Answer | None:
        outside = receiver_outside()
        playback = outside.send(self.request) if outside else None
        return playback.answer if playback else None


# The course of a call


class Send(NamedTuple):
    """Asks for the verdict on a request that an adapter has claimed."""

    session: bytes
    request: Request
    parent: str | None

    def answer(self, guest: Guest) -> Verdict:
        session = session_named(self.session)
        verdict = verdict_on(session, self.request, self.parent)
        if not isinstance(verdict, ToRecord) or verdict.reservation is None:
            return verdict
        live = LiveCall(session, verdict.reservation)
        session.follow(live)
        return verdict._replace(reservation=guest.keep(live))


class Decide(NamedTuple):
    """Asks for the decision on a run of a recorded function or a window."""

    session: bytes
    parsed: Parsed

    def answer(self, guest: Guest) -> Hit | Reservation:
        session = session_named(self.session)
        decision = session.decide(self.parsed)
        if isinstance(decision, Reservation):
            return guest.keep(LiveCall(session, decision))
        # The editor stays here, so the child gets a line that has today's values already.
        line = msgspec.structs.replace(decision.line, result=msgspec.Raw(decision.result))
        return Hit(line, None, decision.answer)


class Progress(NamedTuple):
    """Brings the head or a chunk of a live call. `None` says that no more will come."""

    receipt: int
    part: Response | bytes | None

    def answer(self, guest: Guest) -> None:
        live = guest.live_calls[self.receipt]
        if self.part is None:
            live.session.forget(live)
        else:
            live.add(self.part)


class Complete(NamedTuple):
    """Has a live call's line written, and asks for the fields that this fills in."""

    receipt: int
    outcome: Answer | Result

    def answer(self, guest: Guest) -> tuple[Ending, int | None, float, str]:
        live = guest.live_calls[self.receipt]
        live.complete(self.outcome)
        line = live.reservation.call.line
        return line.ending, line.overlaps, line.seconds, line.at


class GiveUp(NamedTuple):
    """Takes back a call that cannot go live, and asks for its miss."""

    receipt: int

    def answer(self, guest: Guest) -> Refusal:
        live = guest.live_calls[self.receipt]
        return live.session.give_up(live.reservation)


class TakeTurn(NamedTuple):
    """Ends a call that overlaps others: at its turn if it `waits`, or else at once."""

    session: bytes
    key: Key
    waits: bool

    def answer(self, guest: Guest) -> None:
        session = session_named(self.session)
        lines = (call.line for call in reversed(session.calls()) if call.line.key == self.key)
        line = next(lines, None)  # A call that turned out to be one to an app has none.
        # As with the proxy, the caller is in a process that we cannot watch.
        turn = session.order.turn_among_others(line, is_proxied=True) if line else None
        if turn is None:
            return
        woken = threading.Event()
        if self.waits and turn.join(woken.set):
            guest.gate.wait_for(woken)
        turn.end()


class Refuse(NamedTuple):
    """Has a refusal noted, so that it fails the test, and asks for the exception to raise."""

    session: bytes
    error: Refusal | AgentReplayError

    def answer(self, guest: Guest) -> Refusal:
        return session_named(self.session).refuse(self.error)


# What a session is told

Topic = Literal[
    "volatile", "folder", "secret", "credential", "response", "variables", "model call",
    "warning", "notice", "event",
]  # fmt: skip


class Tell(NamedTuple):
    """Brings a session news that needs no reply."""

    session: bytes
    topic: Topic
    value: object

    def answer(self, guest: Guest) -> None:
        session = session_named(self.session)
        match self.topic, self.value:
            case "volatile", str(value):
                session.declare_volatile(value)
            case "volatile", re.Pattern() as pattern:
                session.declare_pattern(pattern)
            case "folder", (str(kind), str(folder)):
                session.declare_folder(kind, folder)
            case "model call", None:
                session.model_called()
            case "warning", str(text):
                session.warn(text)
            case "notice", str(text):
                session.notice(text)
            case "event", dict(event):
                registry.entries[session].events.add(session, event)
            case _:
                with session.secrets() as secrets:
                    self._teach(secrets)

    def _teach(self, secrets: Secrets) -> None:
        match self.topic, self.value:
            case "secret", (str() | re.Pattern()) as value:
                secrets.declare(value)
            case "credential", str(value):
                secrets.learn(value)
            case "response", Response() as response:
                secrets.learn_response(response)
            case "variables", dict(variables):
                secrets.learn_variables(variables)
            case _:
                raise TypeError(f"This is no news of {self.topic}: {type(self.value)}")


class ClaimName(NamedTuple):
    """Asks whether no other recorded function has had this name."""

    session: bytes
    name: str
    identity: object

    def answer(self, guest: Guest) -> bool:
        return session_named(self.session).claim_name(self.name, self.identity)


# What a session shows


class FirstRecorded(NamedTuple):
    """Asks when the session's test was first recorded."""

    session: bytes

    def answer(self, guest: Guest) -> float:
        return session_named(self.session).first_recorded()


class Status(NamedTuple):
    """What a session can tell of itself without reading its cassette."""

    path: Path
    mode: Mode
    is_wide: bool
    how_to_record_anew: str
    settings: Settings
    sent: int
    closed: bool
    refusals: Sequence[Refusal]
    has_a_source: bool


class AskStatus(NamedTuple):
    """Asks for a session's status."""

    session: bytes

    def answer(self, guest: Guest) -> Status:
        session = session_named(self.session)
        return Status(
            session.path,
            session.mode,
            session.is_wide,
            session.advice.fresh(),
            session.settings,
            session.sent,
            session.closed,
            session.refusals,
            session.has_a_source(),
        )


class MayGoLive(NamedTuple):
    """Asks whether a call that the cassette lacks would be made."""

    session: bytes

    def answer(self, guest: Guest) -> bool:
        return session_named(self.session).may_go_live()


class ReadCassette(NamedTuple):
    """Asks for the lines of the cassette."""

    session: bytes
    with_own_lines: bool

    def answer(self, guest: Guest) -> Cassette:
        cassette = session_named(self.session).cassette(with_own_lines=self.with_own_lines)
        return dataclasses.replace(cassette)  # Without what it has cached.


class ListCalls(NamedTuple):
    """Asks for the calls so far: as a test is shown them, or else only for their lines."""

    session: bytes
    as_shown: bool

    def answer(self, guest: Guest) -> list[SentCall]:
        session = session_named(self.session)
        if not self.as_shown:
            return [without_bodies(call) for call in session.calls()]
        from .._review.session_calls import shown_calls

        session.backlog.wait()
        return shown_calls(session)


class OrderSet(NamedTuple):
    """Asks for the order of a set's items. Only the parent knows the UUIDs of all children."""

    session: bytes
    texts: list[str]

    def answer(self, guest: Guest) -> list[int]:
        from .._functions.sets import order_of

        return order_of(session_named(self.session), self.texts)


class AdmitToProxy(NamedTuple):
    """Asks for a pass by which a program or a native client of the child's uses the proxy."""

    session: bytes
    caller: Any

    def answer(self, guest: Guest) -> tuple[str, ...]:
        from .._clients.proxy.gateway import admit

        return admit(session_named(self.session), self.caller)


class OpenMcpDoor(NamedTuple):
    """Asks for a door by which the stub of an MCP server calls the parent itself."""

    session: bytes
    environment: dict[str, str]
    temporary: dict[str, str]
    """The names from `tempfile` that the child has made, which the server's command may hold."""

    def answer(self, guest: Guest) -> tuple[str, str]:
        from .._clients.mcp.serving import open_door

        runtime.generated.temporary.update(self.temporary)
        return open_door(session_named(self.session), self.environment)
