"""The objects of a call: a method's own, and the project's objects that it holds at any depth.

Each counts by its data. An object of an installed package does not, since its insides change with
the package's version.
"""

from __future__ import annotations

import inspect
import os
import re
import tempfile
from collections import Counter
from collections.abc import Collection
from typing import Any, NamedTuple

from .._engine.session import AnySession
from .._matching.attributes import OBJECT
from .._support.limits import MAX_NESTING
from . import changes, credentials, receivers
from .bound import VALUE_TYPES, by_class
from .names import class_name, global_names
from .ownership import is_own
from .receivers import AttributeEncoder, Inner, TypeName
from .sets import in_order
from .values import TAG

_TEMPORARY = re.compile(r"[/\\](tmp[a-z0-9_]{8})((?:\.\w+)*)\b", re.ASCII)
_DEEPEST = MAX_NESTING // 5
"""In levels of JSON. The rest is for the attributes of the last object."""


class Found(NamedTuple):
    """An object of a call."""

    place: str
    """Such as `self.model`. The second in one list is `self.models#1`."""
    value: Any
    ignore: Collection[str]


class _Way(NamedTuple):
    """How a value was reached."""

    place: str
    ignore: Collection[str]
    """Paths such as `model.calls`, from the object that is described here."""
    depth: int = 0
    is_within: bool = False

    def to(self, attribute: str) -> _Way:
        start = f"{attribute}."
        ignore = {each.removeprefix(start) for each in self.ignore if each.startswith(start)}
        return _Way(f"{self.place}.{attribute}", ignore, self.depth + 1, self.is_within)


class Objects:
    """The writer of one call's objects into its key. Use it with the lock of `receivers` held."""

    def __init__(self, session: AnySession) -> None:
        self.found: list[Found] = []
        self._session = session
        self._numbers: dict[int, int] = {}
        self._places: Counter[str] = Counter()

    def receiver(self, place: str, receiver: Any, ignore: Collection[str]) -> Any:
        """A method's object, as replay will find it."""
        way = _Way(place, ignore)
        self._note(receiver, way)
        if isinstance(receiver, (type, *VALUE_TYPES)):
            described = self._filled(self._encoded(by_class(receiver)), way)
        else:
            described = {TAG: class_name(type(receiver)), **self._attributes(receiver, way)}
        return self._declared(changes.marked(self._session, receiver, described, ignore))

    def left_out(self, place: str, receiver: Any) -> None:
        """A method's object that is not in its key. Other methods' keys still see its changes."""
        self._note(receiver, _Way(place, {"self"}))

    def value(self, place: str, value: Any) -> Any:
        """Anything else that a call brings along."""
        return self._declared(self._filled(self._encoded(value), _Way(place, ())))

    def _encoded(self, value: Any) -> Any:
        return AttributeEncoder(self._session).described(value)

    def _attributes(self, holder: Any, way: _Way) -> dict[str, Any]:
        attributes = receivers.on_replay(self._session, holder, way.ignore)
        if way.is_within:
            attributes = _own_data(holder, attributes, way.place.rpartition(".")[2])
        filled = {name: self._filled(attributes[name], way.to(name)) for name in sorted(attributes)}
        return {name: filled[name] for name in attributes if filled[name] is not None}

    def _filled(self, encoded: Any, way: _Way) -> Any:
        """With the data of each object in the place of its `Inner`."""
        if isinstance(encoded, Inner):
            return self._object(encoded.value, way)
        if isinstance(encoded, TypeName):
            return None if way.is_within else str(encoded)  # A connection may be made on first use.
        if not isinstance(encoded, dict | list):
            return encoded
        way = way._replace(depth=way.depth + 1)
        if isinstance(encoded, list):
            return [self._filled(item, way) for item in encoded]
        if encoded.get(TAG) in ("set", "frozenset") and _holds_objects(encoded):
            members = sorted(encoded["value"], key=self._outline)
            return encoded | {"value": in_order(self._session, self._filled(members, way))}
        # Of two places that hold one object, the same must come first in every run.
        keys = in_order(self._session, list(encoded)) if _holds_objects(encoded) else encoded
        filled = {key: self._filled(encoded[key], way) for key in keys}
        return {key: filled[key] for key in encoded}

    def _object(self, value: Any, way: _Way) -> Any:
        name = type(value).__name__
        if id(value) in self._numbers:
            return {OBJECT: name, "$same-as": self._numbers[id(value)]}
        if way.depth > _DEEPEST or credentials.is_certain(name):
            return {OBJECT: name}
        self._note(value, way)
        described = {OBJECT: name, **self._attributes(value, way._replace(is_within=True))}
        return changes.marked(self._session, value, described, way.ignore)

    def _outline(self, member: Any) -> str:
        if isinstance(member, Inner):
            return repr((member, sorted(receivers.on_replay(self._session, member.value).items())))
        return repr(member)

    def _note(self, value: Any, way: _Way) -> None:
        earlier = self._places[way.place]
        self._places[way.place] += 1
        self._numbers.setdefault(id(value), len(self._numbers))
        self.found.append(
            Found(f"{way.place}#{earlier}" if earlier else way.place, value, way.ignore)
        )

    def _declared(self, described: Any) -> Any:
        """`tempfile` gives another name in each run, as pytest does."""
        for stem, suffix in _TEMPORARY.findall(repr(described)):
            folder = os.path.join(tempfile.gettempdir(), stem + suffix)
            self._session.declare_folder(f"temp{suffix}", folder)
        return described


def with_those_within(session: AnySession, holders: list[Any]) -> list[Any]:
    """All whose changes replay will skip, even those that one method leaves out of its key."""
    found = {id(each): each for each in holders}
    waiting = [Inner(each) for each in holders if not isinstance(each, (type, *VALUE_TYPES))]
    with receivers.lock:
        for holder in waiting:
            for inner in _objects_in(receivers.on_replay(session, holder.value)):
                if id(inner.value) not in found:
                    found[id(inner.value)] = inner.value
                    waiting.append(inner)
    return list(found.values())


def _objects_in(encoded: Any) -> list[Inner]:
    if isinstance(encoded, dict):
        encoded = list(encoded.values())
    if isinstance(encoded, list):
        return [inner for item in encoded for inner in _objects_in(item)]
    return [encoded] if isinstance(encoded, Inner) else []


def _holds_objects(encoded: Any) -> bool:
    return bool(_objects_in(encoded))


def _own_data(holder: Any, attributes: dict[str, Any], held_as: str) -> dict[str, Any]:
    """Less those of an installed base class, and the credential in such as `self.token.value`."""
    named = _named_by_own_code(type(holder))
    data = {name: value for name, value in attributes.items() if named is None or name in named}
    for label in held_as, type(holder).__name__:
        for name, value in data.items():
            if credentials.is_held_as(label, value):
                data[name] = credentials.as_a_word(label, value)
    return data


def _named_by_own_code(kind: type) -> set[str] | None:
    """`None` where no other code sets up its objects."""
    foreign = [base for base in kind.__mro__[:-1] if not is_own(base)]
    if not any("__init__" in vars(base) and base.__module__ != "typing" for base in foreign):
        return None
    members = [each for base in filter(is_own, kind.__mro__) for each in vars(base).values()]
    return {
        name
        for function in filter(inspect.isfunction, members)
        for name in global_names(getattr(inspect.unwrap(function), "__code__", function.__code__))
    }
