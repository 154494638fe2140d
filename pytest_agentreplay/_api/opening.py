"""The one way to a session, for pytest, `use_cassette` and the commands."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import NamedTuple

from .._engine.events import EventLog
from .._engine.runtime import runtime
from .._engine.session import Session, Setup
from .._engine.sources import Source
from .._matching.volatile.machine import Machine
from .._support.folders import Folders
from .._support.ports import is_fixed
from .replay import Replay
from .routes import Routes
from .script import Script


class OpenCassette(NamedTuple):
    """A session, its events and its script, and the object that a user holds for them."""

    session: Session
    events: EventLog
    replay: Replay
    script: Script


def open_cassette(setup: Setup, events: EventLog | None = None, root: str = "") -> OpenCassette:
    """No call reaches it until it is in force. `root` is the project's folder, outside pytest."""
    routes, events, own = Routes(), events or EventLog(None, ""), Folders(root)
    script: Script = Script(lambda: session)
    sources: list[Source] = [routes, script, *setup.sources]
    setup = replace(setup, sources=sources, observers=[*setup.observers, script, events])
    fixed = partial(is_fixed, bound=runtime.bound_ports)
    folders = (lambda: own) if root else (lambda: runtime.folders)
    session = Session(setup, Machine(folders, runtime.generated, fixed, runtime.stand_ins))
    runtime.shared.update({id(session): session, id(events): events})
    return OpenCassette(session, events, Replay(session, events, routes, script), script)
