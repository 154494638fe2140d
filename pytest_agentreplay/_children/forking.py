"""What is done around a fork, so that the child asks its parent's sessions and not its copies."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator

from .._engine import context, proxies
from .._engine.runtime import runtime
from .._support.errors import Refusal
from . import messages, registry
from .host import Host
from .invitation import Invitation, join
from .remote import RemoteParent, joined_parent


def around_fork(inviting: contextlib.AbstractContextManager[Invitation | None]) -> Iterator[None]:
    """It yields for the fork, and goes on in both processes."""
    forker = os.getpid()
    with inviting as invitation:
        parent = _connected_ahead(invitation) if invitation else None
    host = Host.running
    with host.gate.shut() if host else contextlib.nullcontext():
        yield
    if os.getpid() == forker:
        if parent:
            parent.link.close()
        return
    if host:
        host.disown()
    if invitation and parent:
        _leave_all_to(parent)
        join(parent, invitation.follow)


def _connected_ahead(invitation: Invitation) -> RemoteParent:
    """Open the child's link, so that the host stays for a child of which nothing else tells."""
    parent = invitation.parent()
    with contextlib.suppress(Refusal):  # The child's first call will meet it again.
        parent.ask(messages.Forking())
    return parent


def _leave_all_to(parent: RemoteParent) -> None:
    earlier = joined_parent()
    if earlier:
        earlier.link.close()
        if earlier.link.address == parent.link.address:
            parent.take_over_from(earlier)
    for copy, entry in registry.entries.items():
        copy.hand_over(parent.session_named(entry.name))
    registry.entries.clear()
    registry.sessions.clear()
    runtime.forget_sessions()
    proxies.ports.clear()  # The parent tells which of them are still running.
    context.parent.set(None)  # The ticket stands for both.
    context.phase.set("")
