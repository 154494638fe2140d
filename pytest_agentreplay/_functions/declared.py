"""Volatile values pair up by their order, so a function that is skipped must still declare its."""

from __future__ import annotations

import re
from weakref import WeakKeyDictionary

from .._engine import active
from .._engine.session import Session

_by_function: WeakKeyDictionary[Session, dict[str, list[str]]] = WeakKeyDictionary()


def declare(session: Session, value: str | re.Pattern[str]) -> None:
    session.declare_volatile(value)
    owner, name = active.parent.get() or (None, "")
    while name and owner is session and isinstance(value, str):
        _by_function.setdefault(session, {}).setdefault(name, []).append(value)
        name = name.rpartition("/")[0]


def declared_within(session: Session, name: str) -> list[str]:
    """At any depth below the line of this name."""
    return list(_by_function.get(session, {}).get(name, ()))
