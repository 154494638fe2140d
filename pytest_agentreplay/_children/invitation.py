"""An invitation, which is all that a child needs to take part in its parent's cassettes."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import Any

from .._clients.adapters import intercepting
from .._engine.runtime import runtime
from .._providers.variables import replace_placeholders, set_placeholders
from .._support.errors import Refusal
from .._support.patching import Patches
from .channel import Address
from .host import Host, issue_ticket
from .link import Link, OutsideOfParent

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

    def __reduce__(self) -> tuple[Any, ...]:
        return _accepted, tuple(vars(self).values())


@contextlib.contextmanager
def invite(follow: Follow, process: Any = None) -> Iterator[Invitation]:
    """A child with no cassette of its own passes its children on to its parent."""
    name, placeholders = os.urandom(8) if process else b"", set_placeholders()
    if (link := runtime.link) and not runtime.sessions:
        yield Invitation(link.address, name, link.ticket_for_child(), placeholders, follow)
        return
    with Host.opened(name, process) as host:
        yield Invitation(host.address, name, issue_ticket(), placeholders, follow)


def _accepted(*fields: Any) -> Invitation:
    invitation = Invitation(*fields)
    if not (runtime.link and runtime.link.address == invitation.address):
        link = Link(invitation.address, invitation.name, invitation.ticket * bool(invitation.name))
        try:
            link.connect()
        except Refusal:
            if not invitation.name:
                return invitation  # The task has waited in its queue until its block was over.
        join(link, invitation.follow)
    replace_placeholders(invitation.placeholders)  # Its module may build a client on import.
    return invitation


def join(link: Link, follow: Follow) -> None:
    """From now on, the calls of this process are decided at the other end of `link`."""
    runtime.link, runtime.outside = link, OutsideOfParent(link)  # type: ignore[assignment]
    runtime.generated.untold = []
    for patches in intercepting(), follow(), runtime.patched(_tell_before_sending):
        _for_life.enter_context(patches)


def _tell_before_sending(patches: Patches) -> None:
    """A UUID that is made here may be sent to a model by the process that we hand it to."""

    def telling(send: Callable[..., None]) -> Callable[..., None]:
        def tell_and_send(*args: Any, **keywords: Any) -> None:
            if runtime.link:
                runtime.link.tell()
            send(*args, **keywords)

        return tell_and_send

    for name in "send", "send_bytes":
        base = Connection.__mro__[1]  # Of Windows's pipes too.
        patches.set(base, name, telling(getattr(base, name)))
