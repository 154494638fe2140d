"""Matching rules that hold only while a child runs, so that they loosen nothing after it."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from ..._support.settings import Settings

if TYPE_CHECKING:
    from ..._engine.session import Session

_lock = threading.Lock()


@contextlib.contextmanager
def applying(
    session: Session, *, ignore: Sequence[str] = (), volatile: Sequence[str] = ()
) -> Iterator[None]:
    """The rules are written as in the settings of the same names."""
    rules = Settings().updated({"ignore": ignore, "volatile": volatile}, "The agent's rules")
    with _lock:
        now = session.settings
        _set(session, now.ignore + rules.ignore, now.volatile + rules.volatile)
    try:
        yield
    finally:
        with _lock:
            now = session.settings
            _set(session, _less(now.ignore, rules.ignore), _less(now.volatile, rules.volatile))


def _set(session: Session, ignore: tuple[Any, ...], volatile: tuple[Any, ...]) -> None:
    settings = replace(session.settings, ignore=ignore, volatile=volatile)
    session.settings = session.matcher.settings = settings


def _less(rules: tuple[Any, ...], ours: tuple[Any, ...]) -> tuple[Any, ...]:
    """One of each: the user, or a child that is still running, may have the same rule."""
    left = list(rules)
    for rule in ours:
        left.remove(rule)
    return tuple(left)
