"""A test's script, which is the source of answers after its routes and before its cassette.

Each reply answers one call. Its ids come from its place in the script, and never from the order in
which calls arrive, so they are the same in every run.
"""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

from .._engine.answer import Answer
from .._engine.session import Observer, Session
from .._support.errors import Refusal
from .._support.locks import native_lock
from .._support.model import Request

if TYPE_CHECKING:
    from .replies import Queued


class Script(Observer):
    """The source of answers behind `Replay.script`. Replies load only if a test has any."""

    is_listed = True

    def __init__(
        self,
    ) -> None:
        self._process = os.getpid()
        self._lock = native_lock()
        self._waiting: tuple[Queued, ...] = ()
        self.is_in_use = False
        """Whether a reply is waiting."""
        self._count = 0

    def add(self, replies: Sequence[object], when: object) -> None:
        from .replies import queued

        with self._lock:
            self._waiting += queued(replies, when, self._count + 1)
            self.is_in_use = bool(self._waiting)
            self._count += len(replies)

    def answer(self, request: Request, session: Session) -> Answer | None:
        if request.method != "POST":
            return None
        from .model_call import ModelCall

        if call := ModelCall.of(request, session):
            for reply in self._waiting:
                if reply.is_for(call.view) and self._take(reply):
                    return Answer(call.answer(reply))
        return None

    def check_all_used(self, session: Session) -> None:
        """Notes a miss if a reply is left. A forked child has only an outdated copy of them."""
        if self._waiting and not session.refusals and os.getpid() == self._process:
            from .replies import unused_report

            session.refuse(unused_report(self._waiting, self._count, session))

    def refused(self, session: Session, refusal: Refusal) -> None:
        """The refusal says to record the call, which may not be what the test is after."""
        if self._count and not self._waiting and session.has_lacked_a_line:
            session.notice("the script was used up, and a later call may need a reply too")

    def _take(self, reply: Queued) -> bool:
        """False if another thread was quicker."""
        with self._lock:
            before = self._waiting
            self._waiting = tuple(each for each in before if each is not reply)
            self.is_in_use = bool(self._waiting)
            return len(self._waiting) < len(before)
