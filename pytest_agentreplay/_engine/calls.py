"""A call as a session is asked about it and holds it, and what a session can make of one."""

from __future__ import annotations

import enum
from dataclasses import dataclass
from typing import NamedTuple

from .._cassette.lines import Line
from .._matching.content import Parsed
from .._matching.matcher import Unmatched
from .._support.hosts import Target
from .._support.model import CallKind, Editor, Request, Response
from .answer import Answer, restore
from .scope import Action, Scope


class Origin(enum.Enum):
    """Where a call's answer came from."""

    REPLAYED = enum.auto()
    LIVE = enum.auto()
    GIVEN = enum.auto()
    """By a source of answers. Such a call has no key, and its line is never written."""


@dataclass(slots=True, eq=False)
class SentCall:
    """A call as this run saw it. Only its session changes it."""

    kind: CallKind
    origin: Origin
    line: Line
    request: Request | None
    """`None` for a call inside a replayed function, and for a function."""
    phase: str
    kept: Response | None = None
    is_as_stored: bool = False
    """Then its response is not kept: a long stream takes many times the memory of its line."""

    @property
    def response(self) -> Response | None:
        if self.is_as_stored and self.request and self.kept is None:
            self.kept = restore(self.line, None, self.request.method).response
        return self.kept

    @property
    def replayed(self) -> bool:
        return self.origin is Origin.REPLAYED

    @property
    def recorded(self) -> bool:
        """Whether it went live, and its line has been written."""
        return self.origin is Origin.LIVE and bool(self.line.at)


@dataclass(slots=True, eq=False)
class Hit:
    """A line that answers a call."""

    line: Line
    editor: Editor | None
    """It puts today's values into what the line holds."""
    answer: Answer
    """With those values. For a function it tells only how the run ended."""


@dataclass(slots=True, eq=False)
class Reservation:
    """The key that a live call holds from when it is sent, until it is completed or given up."""

    call: SentCall
    unmatched: Unmatched
    is_withdrawn: bool = False
    """Then it is never written."""


class Question(NamedTuple):
    """A call that a session is to decide."""

    parsed: Parsed | None
    """`None` where the address shows that no cassette has the call, and so its body is not read."""
    request: Request | None = None
    """`None` for a function."""
    parent: str | None = None
    """The name of the line that it is filed under. `None` stands for the running function's."""
    scope: Scope = Scope.CAPTURE
    server: Target | None = None
    """Its address, if that may be an app's."""
    earlier: Hit | None = None
    """The answer to an exchange of tokens that it repeats."""


Outcome = Hit | Reservation | Action
"""An answer, a live call to record, or what else the adapter is to do."""
