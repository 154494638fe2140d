"""The classes that a function's result may be built from. The code names them, never a cassette."""

from __future__ import annotations

import contextlib
import dataclasses
import enum
import inspect
import re
import sys
import typing
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

from .names import class_name, closure, global_names, innermost


class Classes:
    """The classes that a function's annotation or body names, with their fields' and subclasses."""

    def __init__(self, function: Any, given: Iterable[object] = ()) -> None:
        """`given` holds what the caller passed, since a class may be an argument."""
        self._function = function
        self._given = given
        self._seen: dict[int, object] = {}
        self._found: dict[str, type] = {}

    def named(self, name: str) -> type | None:
        return self._by_name.get(name)

    @cached_property
    def _by_name(self) -> dict[str, type]:
        self._add_function(innermost(self._function))
        self._add([each for each in self._given if isinstance(each, type)], {})
        # A subclass that was defined again, as in a function that ran twice, is the later one.
        waiting = list(self._found.values())
        while waiting:
            subclasses: list[type] = type.__subclasses__(waiting.pop())
            for subclass in reversed(subclasses):
                if id(subclass) not in self._seen:
                    self._add(subclass, {})
                    waiting.append(subclass)
        return self._found

    def _add_function(self, function: Any) -> None:
        if not inspect.isfunction(function):
            return self._add(function, {})
        names = {**function.__globals__, **closure(function)}
        self._add(annotations_of(function).get("return"), names)
        code = function.__code__
        for mentioned in map(names.get, [*code.co_freevars, *global_names(code)]):
            if isinstance(mentioned, type):
                self._add(mentioned, {})
            elif code.co_name == "<lambda>" and inspect.isfunction(mentioned):
                # It cannot be annotated, but the function that it calls can.
                inner = innermost(mentioned)
                self._add(annotations_of(inner).get("return"), getattr(inner, "__globals__", {}))
                if getattr(inner, "__name__", "") != "<lambda>":
                    self._add_function(inner)
        return None

    def _add(self, hint: Any, names: Mapping[str, Any]) -> None:
        if hint is None or (id(hint) in self._seen and not isinstance(hint, str)):
            return
        self._seen[id(hint)] = hint
        inner: Iterable[Any] = ()
        if isinstance(hint, str):
            inner = [_look_up(name, names) for name in re.findall(r"[^\W\d][\w.]*", hint)]
            inner = [each for each in inner if not isinstance(each, str)]
        elif isinstance(hint, list):
            inner = hint
        elif isinstance(hint, typing.ForwardRef):
            inner = [hint.__forward_arg__]
        elif origin := typing.get_origin(hint):
            inner = [origin, *typing.get_args(hint)]
        elif isinstance(hint, type):
            self._add_class(hint, names)
        elif type(hint).__name__ in ("TypeAliasType", "TypeVar", "NewType"):
            with contextlib.suppress(NameError):
                inner = [
                    getattr(hint, a, None) for a in ("__value__", "__bound__", "__supertype__")
                ]
        for each in inner:
            self._add(each, names)

    def _add_class(self, kind: type, names: Mapping[str, Any]) -> None:
        if is_structure(kind):
            self._found.setdefault(class_name(kind), kind)
        elif not (issubclass(kind, dict) and hasattr(kind, "__total__")):  # A TypedDict.
            return
        for base in kind.__mro__:
            module = sys.modules.get(base.__module__)
            own = {**names, **vars(module)} if module else names
            if is_model(base):
                self._add([field.annotation for field in base.model_fields.values()], own)  # type: ignore[attr-defined]
                return
            self._add(list(annotations_of(base).values()), own)


def is_model(kind: type) -> bool:
    pydantic = sys.modules.get("pydantic.main")
    return pydantic is not None and issubclass(kind, pydantic.BaseModel)


def is_named_tuple(kind: type) -> bool:
    return issubclass(kind, tuple) and hasattr(kind, "_fields")


def is_structure(kind: type) -> bool:
    return (
        dataclasses.is_dataclass(kind)
        or issubclass(kind, enum.Enum)
        or is_named_tuple(kind)
        or is_model(kind)
    )


def annotations_of(owner: Any) -> dict[str, Any]:
    if sys.version_info >= (3, 14):
        import annotationlib

        return annotationlib.get_annotations(owner, format=annotationlib.Format.FORWARDREF)
    return inspect.get_annotations(owner)


def signature(function: Any) -> inspect.Signature:
    if sys.version_info >= (3, 14):
        import annotationlib

        return inspect.signature(function, annotation_format=annotationlib.Format.FORWARDREF)
    return inspect.signature(function)


def _look_up(dotted: str, names: Mapping[str, Any]) -> Any:
    """Not `eval`: one name that is only there for type checkers would lose all the others."""
    first, *rest = dotted.split(".")
    found = names.get(first)
    for name in rest:
        found = getattr(found, name, None)
    return found
