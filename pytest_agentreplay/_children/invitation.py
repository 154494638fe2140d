"""An invitation, which is all that a child needs to take part in its parent's cassettes."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any

from .._clients.adapters import intercepting
from .._engine.runtime import runtime
from .._providers.variables import replace_placeholders, set_placeholders
from .._support.errors import Refusal
from .._support.patching import Patches
from .host import Host
from .link import Address, Link
from .remote import RemoteParent, joined_parent

Follow = Callable[[], contextlib.AbstractContextManager[None]]
"""Makes a child invite its own children in turn."""

_for_life = contextlib.ExitStack()


@dataclass(frozen=True)
class Invitation:
    """The way to a host, and where the child's calls belong there. Unpickling it accepts it."""

    address: Address
    name: bytes
    """Of a new process. A task has none."""
    ticket: int
    placeholders: dict[str, str]
    follow: Follow

    def parent(self) -> RemoteParent:
        """The parent as the invited process sees it. Nothing is connected yet."""
        return RemoteParent(Link(self.address, self.name or os.urandom(8)), self.ticket)

    def __reduce__(self) -> tuple[Any, ...]:
        return _accepted, tuple(vars(self).values())


@contextlib.contextmanager
def invite(follow: Follow, process: BaseProcess | None = None) -> Iterator[Invitation]:
    """Around the start of `process`, or the making of a task."""
    name = os.urandom(8) if process else b""
    parent, placeholders = joined_parent(), set_placeholders()
    if parent and not runtime.sessions:  # With no cassette of its own, it passes its children on.
        yield Invitation(parent.link.address, name, parent.ticket_for_child(), placeholders, follow)
        return
    with Host.opened(name, process) as host:
        yield Invitation(host.address, name, host.tickets.issue(), placeholders, follow)


def _accepted(*fields: Any) -> Invitation:
    invitation, joined = Invitation(*fields), joined_parent()
    if joined is None or joined.link.address != invitation.address:
        parent = invitation.parent()
        if not invitation.name:
            parent.ticket = 0  # That of a task holds only once the task runs.
        try:
            parent.link.connect()
        except Refusal:
            if not invitation.name:
                return invitation  # The task has waited in its queue until its block was over.
        join(parent, invitation.follow)
    replace_placeholders(invitation.placeholders)  # Its module may build a client on import.
    return invitation


def join(parent: RemoteParent, follow: Follow) -> None:
    """Have the calls of this process decided by `parent` from now on."""
    runtime.parent, runtime.outside = parent, None
    runtime.generated.untold = []
    for patches in intercepting(), follow(), runtime.patched(_tell_before_sending):
        _for_life.enter_context(patches)


def _tell_before_sending(patches: Patches) -> None:
    """A UUID that is made here may be sent to a model by the process that we hand it to."""

    def telling(send: Callable[..., None]) -> Callable[..., None]:
        def tell_and_send(*args: Any, **keywords: Any) -> None:
            parent = joined_parent()
            if parent:
                parent.tell_of_ids()
            send(*args, **keywords)

        return tell_and_send

    for name in "send", "send_bytes":
        base = Connection.__mro__[1]  # Of Windows's pipes too.
        patches.set(base, name, telling(getattr(base, name)))
