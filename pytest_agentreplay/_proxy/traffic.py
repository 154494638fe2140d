"""What went through one proxy. Several may serve a cassette at once."""

from __future__ import annotations

from dataclasses import dataclass, field

from .._errors import Halt
from .._model import Request


@dataclass(frozen=True, slots=True, repr=False)
class Traffic:
    requests: list[Request] = field(default_factory=list)
    halts: list[Halt] = field(default_factory=list)

    def raise_first_halt(self) -> None:
        """Without the frames of the server's thread, which say nothing to the user."""
        __tracebackhide__ = True
        if self.halts:
            raise self.halts[0].with_traceback(None) from None

    def mentions(self, text: str) -> bool:
        return any(
            any(text in value for value in request.headers.values())
            or text.encode(errors="replace") in request.body
            for request in self.requests[::-1]
        )
