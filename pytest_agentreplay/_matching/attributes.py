"""The wildcards in a method's object, where an older release stored less of it."""

from __future__ import annotations

import re
from typing import Any

from .._secrets.looks import is_a_dummy, is_credential

_ATTRIBUTE = re.compile(r"(?i)(?:key|token|pass|pwd)$")


def with_attributes_of(then: Any, now: Any, is_held: bool = False) -> Any:
    """Today's arguments, with each key or token of their object as the line has it, or lacks it."""
    if isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
        return [with_attributes_of(old, new, is_held) for old, new in zip(then, now, strict=True)]
    if not (isinstance(then, dict) and isinstance(now, dict)):
        return now
    result = {}
    for name in now | then:
        if is_held and _ATTRIBUTE.search(name) and _is_hidden(then.get(name), now.get(name)):
            if name in then:
                result[name] = then[name]
        elif name in now:
            is_within = is_held or name.partition("-")[0] in ("self", "cls")
            result[name] = with_attributes_of(then.get(name), now[name], is_within)
    return result


def _is_hidden(old: Any, new: Any) -> bool:
    """Whether two values of an attribute differ only in how each release keeps it off the disk."""
    if old is None:
        return isinstance(new, str) and len(new) >= 8
    return new is None and isinstance(old, str) and (is_a_dummy(old) or is_credential(old))
