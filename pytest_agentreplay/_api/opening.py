"""The one way to a session, for pytest, `use_cassette` and the commands."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from msgspec import structs

from .._children import registry
from .._engine import proxies
from .._engine.apps import Apps
from .._engine.events import EventLog
from .._engine.proof import is_a_proof
from .._engine.runtime import runtime
from .._engine.session import Session, Setup, Source
from .._isolation import ports
from .._matching.volatile.machine import Machine
from .._support.folders import Folders
from .._support.model import Mode
from .._support.ports import Ports
from .replay import Replay
from .routes import Routes
from .script import Script

if TYPE_CHECKING:
    from .._engine.sweep import Sweeper

_stand_ins: set[str] = set()
"""Those of the cassettes that were read. Code may keep one beyond its test."""


class OpenCassette(NamedTuple):
    """A session, its events and its script, and the object that a user holds for them."""

    session: Session
    events: EventLog
    replay: Replay
    script: Script


def open_cassette(setup: Setup, events: EventLog | None = None, root: str = "") -> OpenCassette:
    """No call reaches it until it is in force. `root` is the project's folder, outside pytest."""
    events, own = events or EventLog(None, ""), Folders(root)
    if is_a_proof():
        setup = structs.replace(setup, settings=replace(setup.settings, live_hosts=()))
    routes, script = Routes(), Script()
    sources: list[Source] = [routes, script, *setup.sources]
    setup = structs.replace(
        setup, sources=sources, observers=[*setup.observers, routes, script, events]
    )
    folders = (lambda: own) if root else partial(getattr, runtime, "folders")
    machine = Machine(folders, runtime.generated, Ports(ports.bound), _stand_ins, {})
    session = Session(setup, machine, Apps(_may_be_shared_app), _sweeper(setup, events))
    registry.register(session, events)
    return OpenCassette(session, events, Replay(session, events, routes, script), script)


def _may_be_shared_app(port: int) -> bool:
    apps = proxies.shared_apps
    return apps is not None and apps.may_be_app(port)


def _sweeper(setup: Setup, events: EventLog) -> Sweeper | None:
    if setup.mode is Mode.OFF or not setup.mode.may_record:
        return None
    from .._engine.sweep import RUN_FILES, Sweeper, SweptFile

    return Sweeper(SweptFile(setup.file.swept, events.scrubber), RUN_FILES)
