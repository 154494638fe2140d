"""The parent's note of a child's live call, which is saved if the child never ends the call."""

from __future__ import annotations

from dataclasses import replace

from .._engine.answer import Answer
from .._engine.calls import Reservation
from .._engine.session import Session
from .._support.clock import clock
from .._support.model import Ending, Response


class UnderWay:
    """What has arrived so far. The child may be killed, or still be waiting when its test ends."""

    def __init__(self, session: Session, reservation: Reservation) -> None:
        self._session = session
        self._reservation = reservation
        self._began = clock()
        self._head: Response | None = None
        self._chunks: list[bytes] = []
        session.follow(self)

    def add(self, part: Response | bytes) -> None:
        if isinstance(part, Response):
            self._head = part
        else:
            self._chunks.append(part)

    def save_as_it_stands(self) -> None:
        with self._session.secrets():  # For its lock: the child may complete the call just now.
            if self._reservation.call.recorded:
                return
            chunks = self._chunks[:]
            response = self._head and replace(self._head, body=b"".join(chunks))
            sizes, seconds = list(map(len, chunks)), clock() - self._began
            answer = Answer(response, ending=Ending.OPEN, chunks=sizes, seconds=seconds)
            self._session.complete(self._reservation, answer)
