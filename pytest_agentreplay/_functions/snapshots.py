"""A snapshot is all the data that an object holds. Two of them show what a method has changed.

It looks deeper than a key does, since it is never written and need not be the same in another run.
"""

from __future__ import annotations

import contextlib
import functools
from collections import deque
from collections.abc import Collection
from typing import Any

from .._engine.session import AnySession
from .ownership import is_own, is_plumbing
from .receivers import AttributeEncoder, held_by


def snapshot(
    session: AnySession, receiver: Any, without: Collection[str], apart: Collection[int]
) -> dict[str, Any]:
    """By attribute. `apart` has the ids of the objects that have snapshots of their own."""
    found = {}
    for name, value in _data_of(receiver).items():
        if name not in without:
            with contextlib.suppress(Exception):  # A lazy proxy may raise anything when looked at.
                found[name] = _DeepEncoder(session, apart).described(value, name, receiver)
    return found


def _data_of(holder: Any) -> dict[str, Any]:
    """With the containers that its class holds, which `self.history.append` reaches too."""
    kind = holder if isinstance(holder, type) else type(holder)
    shared = {
        name: value
        for base in reversed(kind.__mro__)
        if is_own(base)
        for name, value in vars(base).items()
        if holder is kind or isinstance(value, list | dict | set | deque)
    }
    return {
        name: value
        for name, value in (shared if holder is kind else shared | held_by(holder)).items()
        if not name.startswith("__")
        and not isinstance(getattr(kind, name, None), functools.cached_property)
    }


class _DeepEncoder(AttributeEncoder):
    """An encoder that looks into ordinary objects, but not at a client's connections."""

    def __init__(self, session: AnySession, apart: Collection[int]) -> None:
        super().__init__(session)
        self._order = functools.partial(sorted, key=repr)
        self._apart = apart
        self._seen: set[int] = set()

    def _not_data(self, value: Any, where: str, depth: int) -> Any:
        if id(value) in self._apart:
            return id(value)
        if id(value) in self._seen or is_plumbing(str(type(value).__module__)):
            return None
        self._seen.add(id(value))
        held = _data_of(value)
        if not is_own(type(value)):
            # An SDK's chat keeps its turns in a list. Its client sets much else on first use.
            held = {k: v for k, v in held.items() if isinstance(v, list | deque) and v}
        return self.encode(held, where, depth + 1) if held else None
