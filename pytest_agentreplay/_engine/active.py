"""Which cassette a call belongs to, and the door through which every adapter comes in.

A test's cassette is open for the whole process, so a call from any thread, pool or loop belongs
to the test that is running when it is sent. A `use_cassette` block also marks its own context,
so that blocks which run side by side keep their calls apart.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, Protocol

from .._support.hosts import Target, target_of

if TYPE_CHECKING:
    from .._support.model import Request
    from .playback import Playback
    from .recording import Recording
    from .session import Session


class Receiver(Protocol):
    def claims(self, target: Target) -> bool: ...

    def send(self, request: Request) -> Playback | Recording | None:
        """`None` lets the call out unrecorded. Make it, like a recording, inside `live()`."""


stack: list[Session | None] = []
"""The last is the one in force. `None` stands for a test or fixture that is left alone."""
outside: Receiver | None = None
"""Takes the calls that no cassette is open for."""
proxies: set[int] = set()
"""The loopback ports of our own proxies. What is sent there is decided there."""
other_recorders: tuple[Callable[[], bool], ...] = ()
"""Each tells whether another recorder has a cassette open."""

own: ContextVar[Session | None] = ContextVar("agent_replay_own", default=None)
parent: ContextVar[Sequence[Any] | None] = ContextVar("agent_replay_parent", default=None)
"""The recorded function that is running: its session, and the name of its key."""
phase: ContextVar[str] = ContextVar("agent_replay_phase", default="")

_live: ContextVar[bool] = ContextVar("agent_replay_live", default=False)
in_flight: list[None] = []
"""An entry for each call that is inside `live()` now, in any thread."""


def current() -> Session | None:
    session = own.get()
    if session is not None and not session.closed:
        return session
    top = stack[-1:]
    return top[0] if top else None


def claim(url: str) -> Receiver | None:
    """Who decides about a call to `url`. `None` leaves it alone, body unread."""
    receiver = current() or outside
    if receiver is None or is_live():
        return None
    try:
        target = target_of(url)
    except ValueError:
        return None  # The client has its own words for a bad URL.
    if target.loopback and target.port in proxies:
        return None
    return receiver if receiver.claims(target) else None


@contextlib.contextmanager
def live() -> Iterator[None]:
    """Around a call that was let out: clients under it don't claim it again, nor does the guard."""
    token = _live.set(True)
    in_flight.append(None)
    try:
        yield
    finally:
        in_flight.pop()
        _live.reset(token)


def is_live() -> bool:
    """Whether what leaves from here has been let out, by us or by another recorder."""
    return _live.get() or (bool(other_recorders) and any(is_open() for is_open in other_recorders))


def leave(session: Session | None) -> None:
    """Take the last entry for `session` off the stack. Blocks in threads end in any order."""
    if session is not None:
        stack.remove(session)
    else:
        del stack[len(stack) - 1 - stack[::-1].index(None)]
