"""Matching rules that hold only while a child runs, so that they loosen nothing after it."""

from __future__ import annotations

import contextlib
import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from ..._support.settings import Settings

if TYPE_CHECKING:
    from ..._engine.session import Session


@contextlib.contextmanager
def applying(
    session: Session, *, ignore: Sequence[str] = (), volatile: Sequence[str] = ()
) -> Iterator[None]:
    """The rules are written as in the settings of the same names."""
    rules = Settings().updated({"ignore": ignore, "volatile": volatile}, "The agent's rules")

    def changed(how: Callable[[Any, Any], Any], now: Settings) -> Settings:
        ignored, renamed = how(now.ignore, rules.ignore), how(now.volatile, rules.volatile)
        return replace(now, ignore=ignored, volatile=renamed)

    session.change_settings(partial(changed, operator.add))
    try:
        yield
    finally:
        session.change_settings(partial(changed, _less))


def _less(rules: tuple[Any, ...], ours: tuple[Any, ...]) -> tuple[Any, ...]:
    """One of each: the user, or a child that is still running, may have the same rule."""
    left = list(rules)
    for rule in ours:
        left.remove(rule)
    return tuple(left)
