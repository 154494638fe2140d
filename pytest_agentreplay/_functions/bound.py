"""What a callable brings along besides its code: a partial's arguments, a method's object."""

from __future__ import annotations

import contextlib
import dataclasses
import enum
import functools
import inspect
import re
from collections import ChainMap, UserDict
from datetime import date, time, timedelta
from numbers import Number
from pathlib import PurePath
from types import MappingProxyType, SimpleNamespace
from typing import Any
from uuid import UUID

from .classes import is_model, signature
from .names import Code, class_name, closure, function_name, innermost
from .values import TAG, Encoder, Unstorable

VALUE_TYPES = (
    str,
    bytes,
    Number,
    PurePath,
    UUID,
    date,
    time,
    timedelta,
    enum.Enum,
    tuple,
    frozenset,
)
_MOST_CYCLES = 1000
"""Where everything refers to everything, the paths are too many to follow."""


def bound_values(function: Any) -> dict[str, Any]:
    """By the names of the parameters that they fill."""
    found: dict[str, Any] = {}
    for layer in _layers(function):
        if isinstance(layer, functools.partial):
            values = {**_named(layer.func, layer.args), **layer.keywords}
        elif (owner := _owner(layer)) is not None:
            values = {"self": owner}
        else:
            continue
        for name, value in values.items():
            found[f"{name}-{len(found)}" if name in found else name] = value
    return found


def is_decorated(function: Any) -> bool:
    return any(hasattr(layer, "__wrapped__") for layer in _layers(function))


def is_receiver(name: str) -> bool:
    """Whether the bound value of this name is the object of a method."""
    return name.partition("-")[0] == "self"


def bound_by_class(function: Any) -> dict[str, Any]:
    values = bound_values(function).items()
    return {name: by_class(value) if is_receiver(name) else value for name, value in values}


def defaults(function: Any) -> dict[str, Any]:
    try:
        parameters = signature(function).parameters.values()
    except ValueError:  # Some built-in functions have none.
        return {}
    return {each.name: each.default for each in parameters if each.default is not each.empty}


def by_class(receiver: Any) -> Any:
    """Only an object that cannot change keeps its value."""
    if isinstance(receiver, type):
        return class_name(receiver)
    return receiver if _is_immutable(receiver) else class_name(type(receiver))


def identity(function: Any) -> tuple[object, ...]:
    """Unequal for two functions that share a name, but may well give different answers."""
    inner = innermost(function)
    code = getattr(inner, "__code__", None)
    held = closure(inner).values()
    return (
        code and (code.co_filename, Code.of(code)),
        [BoundEncoder().described(each) for each in held if _is_immutable(each)],
        [Code.of(each.__code__) for each in held if inspect.isfunction(each)],
    )


def state(function: Any) -> list[Any]:
    """The plain public attributes of what it is bound to, which no window's key holds."""
    return [
        (name, BoundEncoder().described(value))
        for each in [*bound_values(function).values(), *defaults(function).values()]
        for name, value in getattr(each, "__dict__", {}).items()
        if not name.startswith("_") and _is_immutable(value)
    ]


class BoundEncoder(Encoder):
    """An encoder that refuses nothing, since a client is as likely to be bound as a region is."""

    def described(self, value: Any, where: str = "", holder: object = None) -> Any:
        self._path = [] if holder is None else [id(holder)]
        self._cycles = 0
        try:
            return self.encode(value, where)
        except (Unstorable, RuntimeError):  # Another thread may be adding to it.
            return type(value).__name__

    def encode(self, value: Any, where: str, depth: int = 0) -> Any:
        if id(value) in self._path:
            self._cycles += 1
            if self._cycles > _MOST_CYCLES:
                raise Unstorable(f"{where} has too many cycles")
            return {TAG: "cycle", "value": len(self._path) - self._path.index(id(value))}
        self._path.append(id(value))
        try:
            return super().encode(value, where, depth)
        finally:
            self._path.pop()

    def _other(self, value: Any, where: str, depth: int) -> Any:
        """A key is never read back, so data need not be of a type that can be built again."""
        for container in dict, list, tuple, set, frozenset:
            if isinstance(value, container):
                return self.encode(container(value), where, depth + 1)
        if isinstance(value, MappingProxyType | ChainMap | UserDict):
            return self.encode(dict(value), where, depth + 1)
        if isinstance(value, re.Pattern):
            return self.encode([value.pattern, value.flags], where, depth + 1)
        if isinstance(value, SimpleNamespace):
            return self.encode(vars(value), where, depth + 1)
        if isinstance(value, (range, *VALUE_TYPES)) or type(value).__name__.lower().endswith("url"):
            return self.encode(str(value), where, depth + 1)
        return self._not_data(value, where, depth)

    def _not_data(self, value: Any, where: str, depth: int) -> Any:
        if inspect.isroutine(value) or isinstance(value, functools.partial):
            return self.encode([function_name(value), bound_by_class(value)], where, depth + 1)
        return type(value).__name__


def _layers(function: Any) -> list[Any]:
    layers: list[Any] = []
    while function is not None and not any(function is each for each in layers):
        layers.append(function)
        if isinstance(function, functools.partial):
            function = function.func
        elif inspect.ismethod(function):
            function = function.__func__
        else:
            function = getattr(function, "__wrapped__", None)
    return layers


def _owner(layer: Any) -> Any:
    if isinstance(layer, functools.partial):
        return None
    if not hasattr(layer, "__qualname__"):
        return layer  # An object with `__call__`.
    owner = getattr(layer, "__self__", None)
    return None if inspect.ismodule(owner) else owner


def _named(function: Any, arguments: tuple[Any, ...]) -> dict[str, Any]:
    with contextlib.suppress(TypeError, ValueError):
        return dict(signature(function).bind_partial(*arguments).arguments)
    return {"args": arguments} if arguments else {}


def _is_immutable(value: Any) -> bool:
    kind: Any = type(value)
    return bool(
        isinstance(value, VALUE_TYPES)
        or (dataclasses.is_dataclass(kind) and kind.__dataclass_params__.frozen)  # type: ignore[union-attr]
        or (is_model(kind) and kind.model_config.get("frozen"))
    )
