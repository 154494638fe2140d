"""The data in a recorded function's closure, such as the prompt that its factory was given.

What came from outside the source counts by its value, as an argument does. What the function
writes to is its output, as a test's counter is, and does not count.
"""

from __future__ import annotations

import ast
import contextlib
import dataclasses
import dis
from types import CodeType, FunctionType
from typing import Any

from .bound import VALUE_TYPES
from .classes import is_model
from .files import Place
from .names import class_name, closure
from .scopes import Scope, mentions

_WRITERS = frozenset(
    """append appendleft extend insert add update setdefault pop popleft popitem remove discard
    clear sort reverse""".split()
)


class _NotPlain(Exception):
    """A value is, or holds, something else than data."""


def given(code: CodeType, place: Place, scope: Scope) -> set[str]:
    """The free variables that are only read, and whose values the source does not tell."""
    if not code.co_freevars:
        return set()
    outside = _from_outside(place)
    names = set(code.co_freevars) - _rebound_around(place) - _written_to(place.node)
    return {name for name in names if not scope.defines(name) or _comes_from(outside, name, scope)}


def rebound_by(code: CodeType) -> set[str]:
    """The free variables that a function without source assigns to."""
    return {each.argval for each in dis.get_instructions(code) if each.opname == "STORE_DEREF"}


def plain_copies(function: FunctionType) -> dict[str, Any]:
    """The plain data that its closure holds now."""
    found = {}
    for name, value in closure(function).items():
        with contextlib.suppress(_NotPlain, RuntimeError):  # A cycle, or another thread's change.
            found[name] = _copied(value)
    return found


def values(function: FunctionType, first: dict[str, Any]) -> dict[str, Any]:
    """A container is as it was at `first`, since replay skips what a helper may add to it."""
    now = closure(function).items()
    return first | {name: value for name, value in now if _is_scalar(value)}


def _is_scalar(value: Any) -> bool:
    kind = type(value)  # `isinstance` would wake a lazy proxy.
    return value is None or (
        issubclass(kind, VALUE_TYPES) and not issubclass(kind, tuple | frozenset)
    )


def _copied(value: Any) -> Any:
    kind: Any = type(value)
    if _is_scalar(value):
        return value
    if issubclass(kind, dict):
        return {key: _copied(item) for key, item in value.items()}
    if issubclass(kind, list | tuple):
        return [_copied(item) for item in value]
    if issubclass(kind, set | frozenset) and all(map(_is_scalar, value)):
        return set(value)
    if dataclasses.is_dataclass(kind) or is_model(kind):
        names = (
            kind.model_fields if is_model(kind) else [it.name for it in dataclasses.fields(kind)]
        )
        return {class_name(kind): {name: _copied(getattr(value, name, None)) for name in names}}
    raise _NotPlain


def _from_outside(place: Place) -> set[str]:
    """The names that the functions around it get as parameters, or from a `for` or a `with`."""
    names = set()
    for block in place.around:
        if isinstance(block, ast.ClassDef):
            continue
        names |= {each.arg for each in ast.walk(block.args) if isinstance(each, ast.arg)}
        for node in ast.walk(block):
            match node:
                case ast.For(target) | ast.AsyncFor(target) | ast.withitem(_, ast.expr() as target):
                    names |= {each.id for each in ast.walk(target) if isinstance(each, ast.Name)}
    return names


def _comes_from(outside: set[str], name: str, scope: Scope) -> bool:
    """Whether it is one of those names, or is worked out from one."""
    waiting = [name]
    for each in waiting:
        if each in outside:
            return True
        for definition in scope.definitions((each,)):
            value = getattr(definition.statement, "value", None)
            if value and definition.scope is scope:
                used = {first for first, *_ in mentions([value, *definition.conditions])}
                waiting += used.difference(waiting)
    return False


def _rebound_around(place: Place) -> set[str]:
    """The names that it, or a function beside it, declares `nonlocal`."""
    functions = [block for block in place.around if not isinstance(block, ast.ClassDef)]
    nodes = ast.walk(functions[0] if functions else place.node)
    return {name for node in nodes if isinstance(node, ast.Nonlocal) for name in node.names}


def _written_to(function: ast.AST) -> set[str]:
    """The names of the containers that it changes in plain sight."""
    names = set()
    for node in ast.walk(function):
        if not isinstance(node, ast.Attribute | ast.Subscript):
            continue
        if isinstance(node.ctx, ast.Load) and getattr(node, "attr", "") not in _WRITERS:
            continue
        holder = node.value
        while isinstance(holder, ast.Attribute | ast.Subscript):
            holder = holder.value
        if isinstance(holder, ast.Name):
            names.add(holder.id)
    return names
