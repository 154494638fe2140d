"""What passes between a child and its parent. Values are copied, and other objects stay at home.

So a session can grow new methods, and hand out new things, with no change to this package.
"""

from __future__ import annotations

import enum
import io
import pickle
from collections.abc import Callable
from types import FunctionType, MethodType, NoneType
from typing import Any, NamedTuple

from .._cassette.lines import Line
from .._cassette.reading import Cassette
from .._engine.context import Parent
from .._engine.playback import Playback
from .._support.errors import Refusal

_PLAIN = frozenset([str, bytes, int, float, bool, tuple, list, dict, NoneType])


class Handle(NamedTuple):
    """The name of an object that stays in the parent."""

    child: bytes
    """The child that it is kept for."""
    number: int


class Question(NamedTuple):
    """A call that the parent is to make, with what the child has to tell since its last."""

    function: Callable[..., Any]
    args: tuple[Any, ...]
    keywords: dict[str, Any]
    ticket: int
    caller: object
    fork: tuple[Any, ...]
    """What the parent noted at the fork, if there was one."""
    parent: Parent | None
    phase: str
    serving: int
    generated: list[str]
    released: list[int]


def stays_at_home(thing: object) -> bool:
    """Whether it is equal only to itself, so that a copy would not do."""
    kind = type(thing)
    if kind is FunctionType:
        return "<" in thing.__qualname__  # type: ignore[attr-defined]
    if issubclass(kind, (type, enum.Enum, BaseException, Playback)):
        return False
    return issubclass(kind, (Line, Cassette, MethodType)) or kind.__eq__ is object.__eq__


class _Pickler(pickle.Pickler):
    """A pickler that keeps a refusal noted, whichever class it goes as."""

    def __init__(self, file: io.BytesIO, name_of: Callable[[Any], object]) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self._name_of = name_of

    def persistent_id(self, thing: Any) -> object:
        return None if type(thing) in _PLAIN else self._name_of(thing)

    def reducer_override(self, thing: Any) -> Any:
        if issubclass(type(thing), Refusal):
            noted = {name: getattr(thing, name) for name in vars(Refusal(""))}
            return *thing.__reduce__()[:2], noted
        return NotImplemented


class _Unpickler(pickle.Unpickler):
    """An unpickler that looks up what was not copied."""

    def __init__(self, file: io.BytesIO, named: Callable[[Any], object]) -> None:
        super().__init__(file)
        self._named = named

    def persistent_load(self, name: Any) -> object:
        return self._named(name)


def dumps(message: object, name_of: Callable[[Any], object]) -> bytes:
    """`name_of` gives `None` for what is to be copied."""
    _Pickler(buffer := io.BytesIO(), name_of).dump(message)
    return buffer.getvalue()


def loads(data: bytes, named: Callable[[Any], object]) -> Any:
    return _Unpickler(io.BytesIO(data), named).load()
