"""A wide fixture's parameter, as a part of its cassette's name.

It is the same on a machine that has no keys, and it never holds a secret.
"""

from __future__ import annotations

import dataclasses
import enum
import hashlib
import re
from collections.abc import Mapping, Set
from pathlib import PurePath
from typing import Any

import pytest

from .._redact.names import CREDENTIAL_FIELDS, is_secret_header
from .._redact.secrets import Secrets
from .._variables import PLACEHOLDER

_ADDRESS = re.compile(r"[/\\]|[A-Za-z]:[/\\]|\w+://")
_DEEPEST = 6


def parameter_id(fixturedef: pytest.FixtureDef[Any], request: Any, secrets: Secrets) -> str:
    value, index = request.param, request.param_index
    secrets.learn_environment()
    declared: list[Any] = list(fixturedef.params or ())[index : index + 1]
    is_set = bool(declared) and isinstance(declared[0], type(pytest.param()))
    is_own = bool(declared) and (declared[0].values[0] if is_set else declared[0]) is value
    given = None
    if is_own:
        given = declared[0].id if is_set else None
        given = _from_ids(fixturedef.ids, value, index) if given is None else given
    text = _word(value if given is None else given)
    if text is not None and not _is_secret(text, secrets):
        return text
    if is_own or text is not None:
        return str(index)
    # Each test that passes values indirectly counts them from 0.
    return hashlib.sha256(_outline(value, index, secrets).encode(errors="replace")).hexdigest()[:8]


def _from_ids(ids: Any, value: object, index: int) -> object:
    return ids(value) if callable(ids) else ids[index] if ids else None


def _word(value: object) -> str | None:
    if value is None or isinstance(value, str | int | float | enum.Enum):
        return str(value)
    name = getattr(value, "__name__", None)
    return name if isinstance(name, str) else None


def _is_secret(text: str, secrets: Secrets) -> bool:
    return PLACEHOLDER in text or secrets.redact(text) != text


def _outline(value: object, index: int, secrets: Secrets, depth: int = 0) -> str:
    """Without what differs between machines: secrets, unset values, paths and URLs."""

    def inner(each: object) -> str:
        return _outline(each, index, secrets, depth + 1)

    if value is None or isinstance(value, PurePath) or depth > _DEEPEST:
        return ""
    if (text := _word(value)) is not None:
        return "" if _ADDRESS.match(text) or _is_secret(text, secrets) else text
    if dataclasses.is_dataclass(value):
        value = {each.name: getattr(value, each.name, None) for each in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        fields = ((inner(name), each) for name, each in value.items())
        return repr(sorted((name, inner(each)) for name, each in fields if not _is_key(name)))
    if isinstance(value, Set):
        return repr(sorted(map(inner, value)))
    if isinstance(value, list | tuple):
        return repr(list(map(inner, value)))
    return f"{type(value).__name__}{index}"


def _is_key(name: str) -> bool:
    return name in CREDENTIAL_FIELDS or is_secret_header(name.lower())
