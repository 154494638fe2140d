"""What a call is made within: a recorded function, a phase, a server, and a child process."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

from msgspec import Struct


class Parent(Struct, eq=False):
    """A recorded function or window that runs live. Calls within it are filed under its key."""

    session: object
    name: str
    outer: Parent | None
    declared: list[str] = []
    """The volatile values that were declared within it, at any depth."""
    has_ended: bool = False
    """A worker that it started may go on to serve others."""


class Child(Struct, eq=False):
    """The child process that a call comes from."""

    caller: object
    """Tells its threads and tasks from each other, and from those of any other process."""
    kind: str = "child"
    """Or `forked`."""
    forked_under: Any = None
    """The session that was in force at the fork."""


child: ContextVar[Child | None] = ContextVar("agent_replay_child", default=None)
caller: ContextVar[object] = ContextVar("agent_replay_caller", default=None)
"""Who makes a call, where one thread decides for many who do not wait for each other."""
parent: ContextVar[Parent | None] = ContextVar("agent_replay_parent", default=None)
phase: ContextVar[str] = ContextVar("agent_replay_phase", default="")
serving: ContextVar[int] = ContextVar("agent_replay_serving", default=0)
"""The port of the server of this process whose request is being answered here."""
is_served_by_a_child: ContextVar[bool] = ContextVar("agent_replay_by_a_child", default=False)
"""Whether that server is a child's instead, whose call has come through the proxy."""
is_from_an_app: ContextVar[bool] = ContextVar("agent_replay_is_from_an_app", default=False)
"""Whether the call has come through the shared proxy."""
proxy: ContextVar[str] = ContextVar("agent_replay_proxy", default="")
"""The name of the proxy that the call has come through, if it is one whose traffic is watched."""
is_relayed: ContextVar[bool] = ContextVar("agent_replay_is_relayed", default=False)
"""Whether the call has come through any of our proxies."""
is_let_out: ContextVar[bool] = ContextVar("agent_replay_is_let_out", default=False)
"""Whether the call that is being made here has been decided on, and goes out live."""


def parents_in(session: object) -> Iterator[Parent]:
    """Those that are running, from the innermost outwards."""
    each = parent.get()
    while each and (each.has_ended or each.session is session):
        if not each.has_ended:
            yield each
        each = each.outer


def parent_name(session: object) -> str:
    return next((each.name for each in parents_in(session)), "") if parent.get() else ""


@contextlib.contextmanager
def holding(variable: ContextVar[Any], value: object) -> Iterator[None]:
    outer = variable.get()
    variable.set(value)
    try:
        yield
    finally:
        variable.set(outer)  # Not `reset`: a fixture or a generator may end in another context.
