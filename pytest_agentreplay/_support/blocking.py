"""The attempt to decide a call on an event loop, which ends where it would touch a file."""

from __future__ import annotations

from contextvars import ContextVar

is_an_attempt: ContextVar[bool] = ContextVar("agent_replay_is_an_attempt", default=False)


class WouldBlock(BaseException):
    """The end of an attempt. It is made again, from its start, in a thread."""


def about_to_block() -> None:
    """Call it before anything has changed that a second attempt would change again."""
    if is_an_attempt.get():
        raise WouldBlock
