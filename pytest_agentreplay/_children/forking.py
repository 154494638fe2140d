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
from .remote import Remote, turn_remote


def around_fork(follow: Follow, starting: Invitation | None, *, is_invited: bool) -> Iterator[None]:
    """It yields for the fork, and goes on in both processes."""
    link, parent = None, os.getpid()
    if is_invited:
        with contextlib.nullcontext(starting) if starting else invite(follow) as invitation:
            # Connected already, so that the host stays for a child of which nothing else tells.
            link = Link(invitation.address, invitation.name, invitation.ticket)
            with contextlib.suppress(Refusal):  # The child's first call will meet it again.
                link.note_fork()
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
        if host and host.address == link.address:
            for each in list(runtime.shared.values()):
                if not issubclass(type(each), Remote):
                    link.remotes[id(each)] = turn_remote(each)
        runtime.forget_sessions()
        context.parent.set(None)  # The ticket stands for both.
        context.phase.set("")
        join(link, follow)
