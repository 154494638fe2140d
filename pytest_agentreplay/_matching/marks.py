"""The marks of a recorded function: those of its source, and those of changes to its object.

The first are fingerprints beside its key. The second stand in the key, for what earlier recorded
calls did to one attribute.
"""

from __future__ import annotations

from typing import Any

SOURCE = ":source"
"""The name of the fingerprint of a function's source, and the start of those of its constants."""
VERSION = "version-"
"""The start of that fingerprint, where it is made from `@recorded(version=...)`."""
_MARK = "changed-by"


def with_mark(value: Any, calls: list[str]) -> dict[str, Any]:
    return {_MARK: calls, "value": value}


def unmarked(fields: Any) -> Any:
    """Equal for two calls that differ in their marks alone."""
    if isinstance(fields, list):
        return list(map(unmarked, fields))
    if not isinstance(fields, dict):
        return fields
    if _MARK in fields:
        return unmarked(fields.get("value"))
    plain = {name: each for name, value in fields.items() if (each := unmarked(value)) is not None}
    return plain["$type"] if plain.keys() == {"$type"} else plain  # A class is only its name.


def marks_in(fields: Any, path: str = "") -> dict[str, list[Any]]:
    """By the attributes that have them, such as `history` or `memory.turns`."""
    if isinstance(fields, list):
        within = [(f"{path}[{index}]", item) for index, item in enumerate(fields)]
    elif not isinstance(fields, dict):
        return {}
    elif _MARK in fields:
        name = path.removeprefix(".bound-to").removeprefix(".").partition(".")[2]
        return {name: fields[_MARK]} | marks_in(fields.get("value"), path)
    else:
        within = [(f"{path}.{name}", value) for name, value in fields.items()]
    return {name: marks for way, item in within for name, marks in marks_in(item, way).items()}
