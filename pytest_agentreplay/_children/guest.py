"""What a host keeps for each child: how it came to be, and its live calls."""

from __future__ import annotations

import itertools
from dataclasses import dataclass, field, replace

import msgspec

from .._cassette.responses import ABSENT
from .._engine.answer import Answer, Result
from .._engine.calls import Reservation, SentCall
from .._engine.session import Session
from .._support.clock import clock
from .._support.locks import native_lock
from .._support.model import Ending, Response
from .gate import Gate
from .tickets import Tickets

_numbers = itertools.count(1)


class Receipt(Reservation):
    """What a child gets for a reservation. It has no `unmatched`, which stays with the parent."""

    def __init__(self, call: SentCall, number: int) -> None:
        self.call = call
        self.is_withdrawn = False
        self.number = number


class LiveCall:
    """A child's live call, with what has arrived of its answer.

    The child may be killed, or still be waiting when its test ends. Then that much is saved.
    """

    def __init__(self, session: Session, reservation: Reservation) -> None:
        self.session = session
        self.reservation = reservation
        self._lock = native_lock()
        self._began = clock()
        self._head: Response | None = None
        self._chunks: list[bytes] = []

    def add(self, part: Response | bytes) -> None:
        if isinstance(part, Response):
            self._head = part
        else:
            self._chunks.append(part)

    def complete(self, outcome: Answer | Result) -> None:
        with self._lock:
            self.session.complete(self.reservation, outcome)

    def save_as_it_stands(self) -> None:
        with self._lock:  # The child may complete the call just now.
            if self.reservation.call.recorded:
                return
            chunks = self._chunks[:]
            response = replace(self._head, body=b"".join(chunks)) if self._head else None
            sizes, seconds = list(map(len, chunks)), clock() - self._began
            self.complete(Answer(response, ending=Ending.OPEN, chunks=sizes, seconds=seconds))


@dataclass(eq=False)
class Guest:
    """One child, for as long as it is connected."""

    tickets: Tickets
    gate: Gate
    kind: str = "child"
    """Or `forked`."""
    forked_under: Session | None = None
    live_calls: dict[int, LiveCall] = field(default_factory=dict)
    """By the numbers of the receipts that the child still holds."""

    def keep(self, live: LiveCall) -> Receipt:
        number = next(_numbers)
        self.live_calls[number] = live
        return Receipt(without_bodies(live.reservation.call), number)


def without_bodies(call: SentCall) -> SentCall:
    """A copy that is cheap to send. A function's result is still in its line."""
    line = msgspec.structs.replace(call.line, request=ABSENT, response=None)
    return SentCall(call.kind, call.origin, line, None, call.phase)
