"""Python values as readable JSON. What JSON lacks is `{"$type": name, "value": ...}`."""

from __future__ import annotations

import base64
import dataclasses
import enum
import json
import math
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from fractions import Fraction
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any
from uuid import UUID

from .._secrets.stand_ins import REDACTED
from .._support.hashing import sha256
from .._support.limits import MAX_NESTING
from .._support.model import ADDED_LATER, as_text
from .classes import Classes, annotations_of, is_model, is_named_tuple, is_structure
from .names import class_name

TAG = "$type"

_AS_TEXT: dict[type, tuple[str, Callable[[Any], str], Callable[[str], Any]]] = {
    float: ("float", repr, float),
    complex: ("complex", repr, complex),
    Decimal: ("decimal", str, Decimal),
    Fraction: ("fraction", str, Fraction),
    UUID: ("uuid", str, UUID),
    datetime: ("datetime", datetime.isoformat, datetime.fromisoformat),
    date: ("date", date.isoformat, date.fromisoformat),
    time: ("time", time.isoformat, time.fromisoformat),
    type(Path()): ("path", Path.as_posix, Path),
    PurePosixPath: ("posix_path", str, PurePosixPath),
    PureWindowsPath: ("windows_path", str, PureWindowsPath),
}
_COLLECTIONS = {kind.__name__: kind for kind in (tuple, set, frozenset, deque)}
_MAPPINGS = {kind.__name__: kind for kind in (dict, OrderedDict, Counter)}
_BINARY = {kind.__name__: kind for kind in (bytes, bytearray)}
_FROM_TEXT = {name: parse for name, _, parse in _AS_TEXT.values()}

REDACTED_UUID = UUID("00000000-0000-4000-8000-00005ec2e700")
_STAND_INS = {
    **dict.fromkeys(["float", "complex", "decimal", "fraction"], "0"),
    **dict.fromkeys(["datetime", "date"], "1970-01-01"),
    "time": "00:00",
    "uuid": str(REDACTED_UUID),
}
"""For a value that was a secret, and whose type cannot hold the word that took its place."""


class Unstorable(Exception):
    """A value that JSON cannot hold. The message says what, and where in it."""


def dumps(document: Any) -> bytes:
    try:
        return json.dumps(document, ensure_ascii=False, separators=(",", ":")).encode()
    except UnicodeEncodeError:
        raise Unstorable("a string holds a lone surrogate, which is not Unicode") from None
    except ValueError as error:
        raise Unstorable(str(error)) from None


class Encoder:
    """The writer of values as JSON."""

    def __init__(
        self,
        classes: Classes | None = None,
        order: Callable[[list[Any]], list[Any]] = lambda items: sorted(items, key=repr),
    ) -> None:
        """With no `classes` it writes a key, which must tell values apart but is never read back.

        `order` sorts the items of a set.
        """
        self._classes = classes
        self._order = order

    def encode(self, value: Any, where: str, depth: int = 0) -> Any:
        kind = type(value)
        if value is None or kind in (str, int, bool) or (kind is float and math.isfinite(value)):
            return value
        # A tagged value takes up to three levels of JSON.
        if depth >= MAX_NESTING // 4:
            raise Unstorable(f"{where[:60]}... holds itself, or is nested over {depth} levels deep")

        def inner(item: Any, step: str) -> Any:
            return self.encode(item, where + step, depth + 1)

        if kind is defaultdict and not self._classes:
            kind = dict
        name = kind.__name__
        if kind is dict and TAG not in value and all(type(key) is str for key in value):
            return {key: inner(item, f"[{key!r}]") for key, item in value.items()}
        if kind is list or kind in _COLLECTIONS.values():
            items = [inner(item, f"[{index}]") for index, item in enumerate(value)]
            if kind in (set, frozenset):
                items = self._order(items)
            return items if kind is list else _tagged(name, items)
        if kind in _MAPPINGS.values():
            pairs = [[inner(k, ".keys()"), inner(v, f"[{k!r}]")] for k, v in value.items()]
            return _tagged(name, pairs)
        if kind in _AS_TEXT:
            return _tagged(_AS_TEXT[kind][0], _AS_TEXT[kind][1](value))
        if kind is timedelta:
            return _tagged(name, [value.days, value.seconds, value.microseconds])
        if kind in _BINARY.values():
            return self._binary(name, bytes(value))
        if isinstance(value, type) and not self._classes:
            return _tagged("class", [class_name(value), _schema(value)])
        if not is_structure(kind):
            return self._other(value, where, depth)
        if self._classes and self._classes.named(class_name(kind)) is not kind:
            raise Unstorable(
                f"{where} is of type {kind.__qualname__}, which the return annotation does not name"
            )
        return _structure(value, inner)

    def _other(self, value: Any, where: str, depth: int) -> Any:
        raise Unstorable(f"{where} is of type {type(value).__qualname__}")

    def _binary(self, name: str, data: bytes) -> dict[str, Any]:
        if (text := as_text(data)) is not None:
            return _tagged(name, text)
        if self._classes:
            return {TAG: name, "base64": base64.b64encode(data).decode()}
        return {TAG: name, "sha256": sha256(data).hexdigest()}


def decode(document: Any, classes: Classes) -> Any:
    """Raises whatever a malformed document leads to."""
    if isinstance(document, list):
        return [decode(item, classes) for item in document]
    if not isinstance(document, dict):
        return document
    if TAG not in document:
        return {key: decode(item, classes) for key, item in document.items()}
    name, value = document[TAG], document.get("value")
    if name in _FROM_TEXT:
        is_lost = name in _STAND_INS and REDACTED in document["value"]
        return _FROM_TEXT[name](_STAND_INS[name] if is_lost else document["value"])
    if name in _BINARY:
        data = base64.b64decode(document["base64"]) if value is None else value.encode()
        return _BINARY[name](data)
    if name in _COLLECTIONS:
        return _COLLECTIONS[name](decode(value, classes))
    if name in _MAPPINGS:
        return _MAPPINGS[name](dict(decode(value, classes)))
    if name == "timedelta":
        return timedelta(*document["value"])
    kind = classes.named(name)
    if kind is None:
        raise ValueError(f"it holds a {name}, which the return annotation does not name")
    return _rebuilt(kind, document, decode(value, classes))


def _tagged(name: str, value: Any) -> dict[str, Any]:
    return {TAG: name, "value": value}


def _structure(value: Any, inner: Callable[[Any, str], Any]) -> dict[str, Any]:
    kind, name = type(value), class_name(type(value))
    if isinstance(value, enum.Enum):
        return _tagged(name, inner(value.value, ".value"))
    if not is_model(kind):
        names = value._fields if is_named_tuple(kind) else _attributes(value)
        return _tagged(name, {each: inner(getattr(value, each), f".{each}") for each in names})
    fields = dict(value)
    try:
        stored = _tagged(name, {key: inner(item, f".{key}") for key, item in fields.items()})
    except Unstorable as unstorable:
        # Such as a URL type. The model itself may know how, if nothing is lost on the way.
        try:
            text = value.model_dump_json(by_alias=True, exclude_unset=True, warnings=False)
            if kind.model_validate_json(text) == value:
                return {TAG: name, "json": json.loads(text)}
        except ValueError:
            pass
        raise unstorable
    # SDKs send only the fields that were set, when a model goes into the next request.
    unset = [key for key in fields if key not in value.model_fields_set]
    return {**stored, "unset": unset} if unset else stored


def _attributes(value: Any) -> list[str]:
    """A dataclass's fields, and what `__post_init__` has added."""
    present = [field for field in dataclasses.fields(value) if hasattr(value, field.name)]
    # While such a field is empty, the object has the key that it had in that release.
    fields = [
        field.name
        for field in present
        if ADDED_LATER not in field.metadata or getattr(value, field.name) is not None
    ]
    added = [name for name in getattr(value, "__dict__", ()) if name not in fields]
    return fields + [name for name in added if not (hasattr(type(value), name) or name[:2] == "__")]


def _rebuilt(kind: Any, document: dict[str, Any], fields: Any) -> Any:
    """Validators and `__post_init__` have run once already, and may not bear a second time."""
    if issubclass(kind, enum.Enum):
        return kind(fields)
    if is_named_tuple(kind):
        return kind(**fields)
    if is_model(kind):
        if "json" in document:
            return kind.model_validate_json(json.dumps(document["json"]))
        required = [name for name, field in kind.model_fields.items() if field.is_required()]
        _require(kind, required, fields)
        return _model(kind, fields, {*fields} - {*document.get("unset", ())})
    value = object.__new__(kind)
    for field in dataclasses.fields(kind):
        if field.name not in fields and field.default is not dataclasses.MISSING:
            fields[field.name] = field.default
        elif field.name not in fields and field.default_factory is not dataclasses.MISSING:
            fields[field.name] = field.default_factory()
    _require(kind, [field.name for field in dataclasses.fields(kind) if field.init], fields)
    for name, item in fields.items():
        if name.startswith("__"):
            raise ValueError(f"{name} is not a field")
        object.__setattr__(value, name, item)
    return value


def _model(kind: Any, fields: dict[str, Any], given: set[str]) -> Any:
    """`model_construct` goes by aliases, and one field's alias may be another's name."""
    known = kind.model_fields
    own = {name: value for name, value in fields.items() if name in known}
    extra = {name: value for name, value in fields.items() if name not in known}
    by_alias = {known[name].alias or name: value for name, value in own.items()}
    model = kind.model_construct(_fields_set=given, **{**extra, **by_alias})
    built = {**vars(model), **own}
    vars(model).clear()
    vars(model).update({name: built[name] for name in known if name in built} | built)
    if model.model_extra is not None:
        model.model_extra.clear()
        model.model_extra.update(extra)
    return model


def _require(kind: type, names: list[str], fields: dict[str, Any]) -> None:
    if missing := [name for name in names if name not in fields]:
        raise ValueError(f"its {kind.__qualname__} lacks the field {missing[0]}")


def _schema(kind: Any) -> Any:
    """A class that is passed in, as the shape of an answer, matters by its fields."""
    return list(kind.model_fields if is_model(kind) else annotations_of(kind))
