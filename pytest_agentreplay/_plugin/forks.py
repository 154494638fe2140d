"""A forked child has a copy of the open cassette, so it must tell its parent of a miss."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable

from .._engine import active
from .._engine.session import Session
from .._support.errors import CassetteMiss, Refusal

_END_OF_HALT, _END_OF_FIELD = "\0", "\x1f"  # A halt's text has no control characters.


class Forks:
    def __init__(self, cleanup: contextlib.ExitStack, homeless: Callable[[Refusal], None]) -> None:
        self._homeless = homeless
        self._pipe = None
        if hasattr(os, "fork"):
            reader, writer = os.pipe()
            os.set_blocking(reader, False)
            os.set_blocking(writer, False)  # A full pipe holds misses enough.
            self._pipe = (
                cleanup.enter_context(open(reader, "rb", buffering=0)),  # noqa: SIM115
                cleanup.enter_context(open(writer, "wb", buffering=0)),  # noqa: SIM115
            )

    def follow(self, session: Session) -> None:
        opener = os.getpid()

        def tell(halt: Refusal) -> None:
            if self._pipe and os.getpid() != opener:
                fields = "miss" * isinstance(halt, CassetteMiss), halt.cause, str(halt)
                text = _END_OF_FIELD.join(fields) + _END_OF_HALT
                with contextlib.suppress(OSError, ValueError):  # The run is over.
                    self._pipe[1].write(text.encode(errors="replace"))

        session.on_halt.append(tell)

    def deliver(self) -> None:
        """Note the children's refusals in the cassette that is in force."""
        data = self._pipe[0].read() if self._pipe and not self._pipe[0].closed else None
        if not data:
            return
        session = active.stack[-1] if active.stack else None
        for text in filter(None, data.decode(errors="replace").split(_END_OF_HALT)):
            is_miss, cause, message = ["", "", *text.split(_END_OF_FIELD)][-3:]
            kind = CassetteMiss if is_miss else Refusal
            message += "\n  The call was made in a forked process."
            if session:
                session.halt(kind, message, cause)
            else:
                self._homeless(kind(message, cause))
