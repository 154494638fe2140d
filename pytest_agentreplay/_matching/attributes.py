"""The wildcards in a method's object, where an older release stored less of it.

It stored no patched constants and no closure, and of an object within it only the name of its
class. It also drew the line between a credential and other data in another place.
"""

from __future__ import annotations

import re
from typing import Any

from .._secrets.looks import is_a_dummy, is_credential
from .._secrets.names import may_hold_a_secret
from .._secrets.stand_ins import REDACTED

OBJECT = "$object"
"""The field that names the class of an object within a method's object."""
PATCHED = "patched-constants"
CLOSURE = "closure-values"

_LEFT_OUT = re.compile(r"(?i)(?:key|token|pass|pwd|secret|auth|cookie)s?$")


def with_attributes_of(then: Any, now: Any) -> Any:
    """Today's arguments, less all that the line cannot tell about."""
    if not (isinstance(then, dict) and isinstance(now, dict)):
        return now
    result = {name: value for name, value in now.items() if name not in (PATCHED, CLOSURE)}
    for name, value in result.items():
        if name == "bound-to":
            by_class = {each: _by_class(held) for each, held in value.items() if not _is_self(each)}
            result[name] = with_attributes_of(then.get(name), value | by_class)
        elif _is_self(name):
            result[name] = _as_in(then.get(name), _without_objects(value))
    return result


def _is_self(name: str) -> bool:
    return name.partition("-")[0] in ("self", "cls")


def _without_objects(receiver: Any) -> Any:
    if not isinstance(receiver, dict):
        return receiver
    return {name: _by_class(each, name.startswith("_")) for name, each in receiver.items()}


def _by_class(value: Any, is_private: bool = False) -> Any:
    """With each object as the name of its class, or as nothing in a private attribute."""
    if isinstance(value, list):
        return [_by_class(each, is_private) for each in value]
    if not isinstance(value, dict):
        return value
    if OBJECT in value:
        return None if is_private else value[OBJECT]
    plain = {name: _by_class(each, is_private) for name, each in value.items()}
    if plain != value and plain.get("$type") in ("set", "frozenset"):
        plain["value"].sort(key=repr)
    return plain


def _as_in(then: Any, now: Any) -> Any:
    """Today's value, with each credential in it as the line has it, or lacks it."""
    if isinstance(then, str) and isinstance(now, str) and REDACTED in now:
        # Such as the `client_secret=` of a URL.
        pattern = r"=[^\s;&]*".join(map(re.escape, now.split(f"={REDACTED}")))
        return then if re.fullmatch(pattern, then) else now
    if isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
        return list(map(_as_in, then, now))
    if not (isinstance(then, dict) and isinstance(now, dict)):
        return now
    result = {}
    for name in now | then:
        if not _is_hidden(name, then.get(name), now.get(name)):
            result[name] = _as_in(then.get(name), now.get(name))
        elif name in then:
            result[name] = then[name]
    return result


def _is_hidden(name: str, old: Any, new: Any) -> bool:
    """Whether two values of an attribute differ only in how each release keeps it off the disk."""
    if old is None:
        return new is None or _LEFT_OUT.search(name) is not None
    if new is not None:
        return False
    if name.lower() != "token" and may_hold_a_secret(name.removesuffix("s")):
        return True
    is_a_key = isinstance(old, str) and (is_a_dummy(old) or is_credential(old))
    return is_a_key and _LEFT_OUT.search(name) is not None
