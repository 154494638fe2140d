"""The fallback, which is the source of answers that a session asks after its cassette.

It may raise a `Refusal`, which the session then notes.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Protocol

from msgspec import Struct

from .._cassette.lines import Line, Unstored, Volatile
from .._matching.matcher import Matcher, Unmatched
from .._support.model import Request
from .answer import Answer


class Borrowed(Struct, frozen=True):
    """An answer that was given to another request, or kept by another recorder."""

    answer: Answer
    drifted: bool = False
    changes: Sequence[str] = ()
    """How today's request differs from the one that it was given to."""
    at: str | None = None
    """When the provider gave it. `None` dates it today."""
    replaces: Line | None = None
    """The line of this cassette that had it."""
    unstored: tuple[Unstored, ...] = ()
    """What the source does not tell of the request."""
    is_sent_today: bool = True
    """False where the request is as old as the answer, and so has the time of that."""
    call: Unmatched | None = None
    """What is stored in the place of today's call, if that lacks what the recording had."""
    volatile: Volatile | None = None
    """The recording's values that go with `call`."""


class Fallback(Protocol):
    """A source that is asked in place of the network. What it answers is recorded."""

    def borrow(self, request: Request, unmatched: Unmatched, matcher: Matcher) -> Borrowed | None:
        """It runs with the session's lock held, and may use `matcher` only for that long."""
