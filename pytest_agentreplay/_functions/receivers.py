"""The object of a recorded method is keyed by its attributes, as replay will find them.

Replay skips the method, and so whatever that does to its object. Those changes are kept out of the
key for as long as the object lives, since it may serve the next test too. `changes` puts a
mark in their place.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
import re
import weakref
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import ParseResult, SplitResult

from .._engine.session import AnySession
from .._support.locks import native_lock
from . import credentials
from .bound import VALUE_TYPES, BoundEncoder
from .ownership import is_own
from .sets import in_order
from .values import TAG

_LAST_NAME = re.compile(r"(?<![\w-])([\w-]+)(?:'\])?$")


class Inner:
    """One of the project's objects, in the attributes of another. It has changes of its own."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Inner) and other.value is self.value

    def __hash__(self) -> int:
        return id(self.value)

    def __repr__(self) -> str:
        return repr(type(self.value).__name__)


class TypeName(str):
    """All that is known of an object of Python's or of an installed package."""


@dataclass(slots=True)
class _Changed:
    """An object that a recorded method is running on, or has changed."""

    anchor: object
    """Sees to it that no other object is found under this one's id."""
    on_replay: dict[str, Any] = field(default_factory=dict)
    left: dict[str, Any] = field(default_factory=dict)
    """The attributes as the last method left them."""
    running: int = 0


lock = native_lock()
_changed: dict[int, _Changed] = {}
"""By the ids of their objects."""


@contextlib.contextmanager
def skipped_on_replay(session: AnySession, receiver: Any) -> Iterator[None]:
    """What happens to `receiver` within stays out of its keys."""
    if isinstance(receiver, (type, *VALUE_TYPES)):
        yield
        return
    with lock:
        before = on_replay(session, receiver)
        if id(receiver) not in _changed:
            _changed[id(receiver)] = _Changed(_anchor(receiver))
        changed = _changed[id(receiver)]
        changed.on_replay = before
        changed.running += 1
    try:
        yield
    finally:
        with lock:
            changed.running -= 1
            if not changed.running:
                changed.left = _attributes(session, receiver)
                if changed.left == changed.on_replay:
                    del _changed[id(receiver)]


def _anchor(receiver: Any) -> object:
    key = id(receiver)
    try:
        return weakref.ref(receiver, lambda _: _changed.pop(key, None))
    except TypeError:  # It has slots, or is built in.
        return receiver


def on_replay(session: AnySession, receiver: Any, ignore: Collection[str] = ()) -> dict[str, Any]:
    """The attributes of an object, encoded, as they would be if no recorded method had run."""
    changed = _changed.get(id(receiver))
    if changed is None:
        return _attributes(session, receiver, ignore)
    now = changed.left if changed.running else _attributes(session, receiver, ignore)
    found = {}
    for name in changed.on_replay | now:
        is_as_left = now.get(name) == changed.left.get(name)
        value = (changed.on_replay if is_as_left else now).get(name)
        if value is not None and name not in ignore:
            found[name] = value
    return found


def set_anew(session: AnySession, receiver: Any) -> set[str]:
    """The attributes that a method has changed, and other code since. A key has them whole."""
    changed = _changed.get(id(receiver))
    if changed is None or changed.running:
        return set()
    now, left = _attributes(session, receiver), changed.left
    return {name for name in left if changed.on_replay.get(name) != left[name] != now.get(name)}


def _attributes(session: AnySession, receiver: Any, ignore: Collection[str] = ()) -> dict[str, Any]:
    encoder, kind = AttributeEncoder(session), type(receiver)
    found = {}
    for name, value in held_by(receiver).items():
        is_cache = isinstance(getattr(kind, name, None), functools.cached_property)
        if is_cache or name.startswith("__") or name in ignore:
            continue
        if (encoded := encoder.described(value, name, receiver)) is not None:
            found[name] = encoded
    return found


def held_by(receiver: Any) -> dict[str, Any]:
    """No property is run: one may connect, or count."""
    held = {}
    with contextlib.suppress(AttributeError):  # Not by `getattr`, which would wake a lazy proxy.
        held = dict(object.__getattribute__(receiver, "__dict__"))
    for base in type(receiver).__mro__:
        for name, slot in vars(base).items() if "__slots__" in vars(base) else ():
            if inspect.ismemberdescriptor(slot):
                with contextlib.suppress(AttributeError):  # Not assigned yet.
                    held[name] = slot.__get__(receiver)
    for name in "__pydantic_extra__", "__pydantic_private__":
        held |= held.get(name) or {}
    for container in dict, list, set:
        if isinstance(receiver, container):
            held["$items"] = container(receiver)
    return {str(name): value for name, value in held.items()}


class AttributeEncoder(BoundEncoder):
    """An encoder that gives `None` for a credential, as a machine without it would hold."""

    def __init__(self, session: AnySession) -> None:
        super().__init__(order=functools.partial(in_order, session))
        self._session = session

    def encode(self, value: Any, where: str, depth: int = 0) -> Any:
        is_in_a_list = where.endswith("]") and not where.endswith("']")
        name = None if is_in_a_list else _LAST_NAME.search(where)
        if name and credentials.is_held_as(name[1], value):
            if isinstance(value, str) and credentials.is_secret_everywhere(name[1], value):
                with self._session.secrets() as secrets:
                    secrets.learn(value)  # A result or an error may quote it.
            return credentials.as_a_word(name[1], value)
        if hasattr(type(value), "get_secret_value") or credentials.is_header(value):
            return None
        if isinstance(value, ParseResult | SplitResult):
            value = value.geturl()
        encoded = super().encode(value, where, depth)
        if type(encoded) is str:
            return credentials.without_those_in(encoded)
        if not isinstance(encoded, dict):
            return encoded
        # Neither `unset` nor an empty entry may tell whether a credential was given.
        if TAG in encoded:
            encoded.pop("unset", None)
        return {
            key: item
            for key, item in encoded.items()
            if item is not None or not credentials.is_held_as(key, None)
        }

    def _not_data(self, value: Any, where: str, depth: int) -> Any:
        if is_own(type(value)):
            return Inner(value)
        # An SDK's private plumbing changes with its version, and a connection is made on first use.
        if where.startswith("_"):
            return None
        described = super()._not_data(value, where, depth)
        return TypeName(described) if isinstance(described, str) else described
