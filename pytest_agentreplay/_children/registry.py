"""The sessions of this process, each with a name by which a child can ask for it.

No session is kept alive for a child, since a pool may outlast thousands of tests.
"""

from __future__ import annotations

import os
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary, WeakValueDictionary

from msgspec import Struct

from .._support.errors import Refusal

if TYPE_CHECKING:
    from .._engine.events import EventLog
    from .._engine.session import Session


class Entry(Struct, frozen=True):
    """What is known of a session here."""

    name: bytes
    events: EventLog


entries: WeakKeyDictionary[Session, Entry] = WeakKeyDictionary()
sessions: WeakValueDictionary[bytes, Session] = WeakValueDictionary()
"""By their names."""


def register(session: Session, events: EventLog) -> None:
    name = os.urandom(8)
    entries[session] = Entry(name, events)
    sessions[name] = session


def session_named(name: bytes) -> Session:
    session = sessions.get(name)
    if session is None:
        raise Refusal(
            "A child process has used a cassette whose test or block has ended.\n"
            "  Wait for the child before that ends."
        )
    return session
