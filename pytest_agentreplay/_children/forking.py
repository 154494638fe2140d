"""What is done around a fork, so that the child uses its parent's sessions and not copies."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator

from .._engine import context
from .._engine.runtime import runtime
from .._support.errors import Refusal
from .invitation import Follow, Invitation, invite, join
from .link import Link
from .remote import turn_remote


def around_fork(follow: Follow, starting: Invitation | None, *, is_invited: bool) -> Iterator[None]:
    """It yields for the fork, and goes on in both processes."""
    link, originals, parent = None, {}, os.getpid()
    if is_invited:
        with contextlib.nullcontext(starting) if starting else invite(follow) as invitation:
            # Connected already, so that the host stays for a child of which nothing else tells.
            link = Link(invitation.address, invitation.name, invitation.ticket)
            with contextlib.suppress(Refusal):  # The child's first call will meet it again.
                link.note_fork()
                if runtime.host and runtime.host.address == link.address:
                    originals = link.ask(_shared)
    host = runtime.host
    with host.standing_still() if host else contextlib.nullcontext():
        yield
    if os.getpid() == parent:
        if link:
            link.close()
        return
    if host:
        host.disown()
    if runtime.link:
        runtime.link.close()
    if link:
        for identity, original in originals.items():
            turn_remote(copy := runtime.shared.pop(identity), original)
            link.remotes[identity] = copy
        runtime.forget_sessions()
        context.parent.set(None)  # The ticket stands for both.
        context.phase.set("")
        join(link, follow)


def _shared() -> dict[int, object]:
    """The host keeps them from now on, so no other object can get the id of one."""
    return dict(runtime.shared.items())
