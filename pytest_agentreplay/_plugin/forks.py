"""The misses of forked children, which have only a copy of the session, and must tell of them."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable

from .._engine.runtime import runtime
from .._engine.session import Observer, Session, Setup
from .._support.errors import CassetteMiss, Refusal

_END_OF_REFUSAL, _END_OF_FIELD = "\0", "\x1f"  # Their text has no control characters.


class Forks(Observer):
    """The pipe by which forked children tell of their refusals."""

    def __init__(self, cleanup: contextlib.ExitStack, outside: Callable[[Refusal], None]) -> None:
        self._outside = outside
        self._pipe = None
        if hasattr(os, "fork"):
            reader, writer = os.pipe()
            os.set_blocking(reader, False)
            os.set_blocking(writer, False)  # A full pipe holds misses enough.
            self._pipe = (
                cleanup.enter_context(open(reader, "rb", buffering=0)),  # noqa: SIM115
                cleanup.enter_context(open(writer, "wb", buffering=0)),  # noqa: SIM115
            )

    def pytest_agentreplay_opening(self, setup: Setup) -> None:
        setup.observers.append(self)

    def refused(self, session: Session, refusal: Refusal) -> None:
        if self._pipe and os.getpid() != session.process:
            fields = "miss" * isinstance(refusal, CassetteMiss), refusal.cause, str(refusal)
            text = _END_OF_FIELD.join(fields) + _END_OF_REFUSAL
            with contextlib.suppress(OSError, ValueError):  # The run is over.
                self._pipe[1].write(text.encode(errors="replace"))

    def deliver(self) -> None:
        """Note the children's refusals in the cassette that is in force."""
        data = self._pipe[0].read() if self._pipe and not self._pipe[0].closed else None
        if not data:
            return
        session = runtime.innermost
        for text in filter(None, data.decode(errors="replace").split(_END_OF_REFUSAL)):
            is_miss, cause, message = ["", "", *text.split(_END_OF_FIELD)][-3:]
            kind = CassetteMiss if is_miss else Refusal
            message += "\n  The call was made in a forked process."
            if session:
                session.refuse(kind(message, cause))
            else:
                self._outside(kind(message, cause))
