"""Paths into JSON, such as `messages[*].id`, `**.cache_control` or `headers["anthropic-beta"]`."""

from __future__ import annotations

import enum
import json
import re
from collections.abc import Callable
from typing import Any


class Wildcard(enum.Enum):
    """A step of a path that stands for any one name or index, or for any number of them."""

    ONE = "*"
    ANY_DEPTH = "**"


JsonPath = tuple[str | int | Wildcard, ...]

_NAME = r"[^\s.\[\]*\"']+"
_STEP = (
    rf"""\.(?P<name>{_NAME})|\.(?P<stars>\*\*?)|\[(?P<star>\*)\]|\[(?P<index>-?[0-9]{{1,9}})\]"""
    r"""|\[(?P<quoted>"(?:[^"\\]|\\.)*")\]|\['(?P<single>[^']*)'\]"""
)


def parse_path(text: str) -> JsonPath:
    rest = text.strip()
    if rest.startswith(("$.", "$[")):
        rest = rest[1:]
    elif not rest.startswith("["):
        rest = "." + rest
    steps: list[str | int | Wildcard] = []
    position = 0
    while position < len(rest):
        match = re.compile(_STEP).match(rest, position)
        if not match:
            raise ValueError(
                f"{text!r} is not a JSON path such as metadata.user_id or messages[*].id: "
                f"it goes wrong at {rest[position:]!r}"
            )
        position = match.end()
        step = match[match.lastgroup or 0]
        if match.lastgroup in ("stars", "star"):
            steps.append(Wildcard(step))
        else:
            steps.append(
                json.loads(step) if match["quoted"] else int(step) if match["index"] else step
            )
    if steps[-1] is Wildcard.ANY_DEPTH or steps.count(Wildcard.ANY_DEPTH) > 1:
        raise ValueError(f"in {text!r}, ** may stand once, and a name must follow it")
    return tuple(steps)


def format_path(path: JsonPath) -> str:
    return "".join(map(_format_step, path)).removeprefix(".")


def _format_step(step: str | int | Wildcard) -> str:
    if isinstance(step, Wildcard):
        return "[*]" if step is Wildcard.ONE else ".**"
    if isinstance(step, str) and re.fullmatch(r"[\w-]+", step):
        return f".{step}"
    return f"[{json.dumps(step)}]"


def without(value: Any, path: JsonPath) -> Any:
    """`value` less what `path` names. It is not changed: what differs is copied."""
    if not isinstance(value, dict | list):
        return value
    step, rest = path[0], path[1:]
    if step is Wildcard.ANY_DEPTH:
        value, step, rest = without(value, rest), Wildcard.ONE, path
    if isinstance(value, dict):
        return {
            key: without(item, rest) if step in (key, Wildcard.ONE) else item
            for key, item in value.items()
            if rest or step not in (key, Wildcard.ONE)
        }
    # An ignored item keeps its place, so that one more item is still a change.
    return [
        (without(item, rest) if rest else None)
        if step in (index, index - len(value), Wildcard.ONE)
        else item
        for index, item in enumerate(value)
    ]


def changed(value: Any, path: JsonPath, change: Callable[[Any], Any]) -> Any:
    """A copy of `value`, with `change` applied to what `path` names."""
    if not path:
        return change(value)
    step, rest = path[0], path[1:]
    if step is Wildcard.ANY_DEPTH:
        return changed(changed(value, (Wildcard.ONE, *path), change), rest, change)
    if isinstance(value, dict):
        return {
            key: changed(item, rest, change) if step in (key, Wildcard.ONE) else item
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [
            changed(item, rest, change)
            if step in (index, index - len(value), Wildcard.ONE)
            else item
            for index, item in enumerate(value)
        ]
    return value
