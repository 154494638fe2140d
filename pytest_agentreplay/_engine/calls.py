"""A call as a session is asked about it and holds it, and what a session can make of one."""

from __future__ import annotations

import enum
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from msgspec import Struct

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


class SentCall(Struct, eq=False):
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
    proxy: str = ""
    """The name of the proxy that it came through, if that one's traffic is watched."""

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


class Hit(Struct, eq=False):
    """A line that answers a call."""

    line: Line
    editor: Editor | None
    """It puts today's values into what the line holds."""
    answer: Answer
    """With those values. For a function it tells only how the run ended."""

    @property
    def result(self) -> bytes:
        """What a function gave, as JSON, with today's values."""
        from .._wire.results import rewrite_result

        stored = bytes(self.line.result)
        return rewrite_result(stored, self.editor) if self.editor else stored


@dataclass(slots=True, eq=False)
class Reservation:
    """The key that a live call holds from when it is sent, until it is completed or given up."""

    call: SentCall
    unmatched: Unmatched
    is_withdrawn: bool = False
    """Then it is never written."""
    gates: Sequence[Gate] = ()
    """Each must admit it before it is sent."""


class Caller(Struct, frozen=True):
    """Who would wait if a live call had to."""

    thread: object
    """Or a child process."""
    task: Any = None
    """Without one, the whole thread is blocked."""

    def holds_up(self, other: Caller) -> bool:
        return self.thread == other.thread and (self.task is None or self.task is other.task)

    @property
    def has_ended(self) -> bool:
        """Only a task of asyncio tells."""
        return hasattr(self.task, "done") and bool(self.task.done())


Gate = Callable[[Reservation, Caller], bool]
"""Whether a live call may be sent now. If it never may, that is raised as a refusal."""


class Question(Struct, frozen=True):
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


class ToPlay(Struct, frozen=True):
    """The verdict that a request is answered here."""

    answer: Answer
    what: str = ""
    """How a message names the call."""
    line: Line | None = None
    is_made_up: bool = False
    """Whether it is ours, and not that of the cassette or of a source."""


class ToRecord(NamedTuple):
    """The verdict that a request is sent. Without a reservation, its answer is only learnt from."""

    reservation: Reservation | None
    method: str
    cookie: str | None
    """The header to send in place of the caller's, which holds stand-ins."""


Verdict = ToPlay | ToRecord | None
"""An outcome as plain values, which can be sent to a child. `None` lets the request out."""


class Unfinished(Protocol):
    """A live call that may still be going when its test ends."""

    def save_as_it_stands(self) -> None: ...
