"""A mark stands in a method's key for what earlier recorded calls did to one attribute."""

from __future__ import annotations

from typing import Any

_MARK = "changed-by"


def with_mark(value: Any, calls: list[str]) -> dict[str, Any]:
    return {_MARK: calls, "value": value}


def unmarked(fields: Any) -> Any:
    """Equal for two calls that differ in their marks alone."""
    if not isinstance(fields, dict):
        return fields
    if _MARK in fields:
        return unmarked(fields.get("value"))
    plain = {name: each for name, value in fields.items() if (each := unmarked(value)) is not None}
    return plain["$type"] if plain.keys() == {"$type"} else plain  # A class is only its name.


def marks_in(fields: Any) -> dict[str, Any]:
    """By the attributes that have them."""
    found: dict[str, Any] = {}
    for name, value in fields.items() if isinstance(fields, dict) else ():
        has_mark = isinstance(value, dict) and _MARK in value
        found |= {name: value[_MARK]} if has_mark else marks_in(value)
    return found
