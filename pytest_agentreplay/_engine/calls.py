"""A call's place in its cassette and in its test's list of calls."""

from __future__ import annotations

from dataclasses import dataclass

from .._cassette.lines import Line
from .._matching.stored import StoredRequest
from .._support.model import Request, Response
from .answer import restore


@dataclass(slots=True, eq=False)
class SentCall:
    """A call as this run saw it."""

    line: Line
    request: Request | None
    """`None` for a call inside a replayed function, and for a function."""
    replayed: bool
    phase: str
    kept: Response | None = None
    is_as_stored: bool = False
    """Then its response is not kept: a long stream takes many times the memory of its line."""

    @property
    def response(self) -> Response | None:
        if self.is_as_stored and self.kept is None:
            self.kept = restore(
                self.line, None, self.request.method if self.request else ""
            ).response
        return self.kept


@dataclass(slots=True, eq=False)
class Reservation:
    """The key that a live call was given when it was sent, and what its line will hold."""

    line: Line
    stable: StoredRequest
    exchange: SentCall | None
    """`None` for a call that goes live but is in the cassette already."""
