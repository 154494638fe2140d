"""A gRPC message as JSON, and the way back. No part of a message is lost.

It is protobuf's own JSON, with two additions. Bytes that are text are `{"@text": ...}`, so that
they can be read and redacted. Fields that the client's schema lacks are in `"@unknown"`. A message
that has no such form is stored whole, as `{"@text": ...}` or `{"@base64": ...}`.
"""

from __future__ import annotations

import base64
import contextlib
from collections.abc import Callable, Iterator
from importlib import import_module
from typing import Any

from ..._support.model import as_text

TEXT, BASE64, UNKNOWN = "@text", "@base64", "@unknown"
Path = tuple[str | int, ...]

_WITH_FORMS_OF_THEIR_OWN = {
    f"google/protobuf/{name}.proto"
    for name in "any duration field_mask struct timestamp wrappers".split()
}


def schema_of(message: object) -> Any:
    """The protobuf class of a message, also where proto-plus wraps it. `None` for any other."""
    kind: Any = type(message)
    if hasattr(type(kind), "pb"):
        kind = kind.pb()
    return kind if hasattr(kind, "DESCRIPTOR") and hasattr(kind, "FromString") else None


def schema_read_by(deserializer: Callable[[bytes], object] | None) -> Any:
    """The protobuf class that `deserializer` gives. No bytes are a valid message of any."""
    try:
        return schema_of(deserializer(b"")) if deserializer else None
    except Exception:
        return None


def as_json(data: bytes, schema: Any) -> Any:
    """The readable form of a message, if that gives the same message again."""
    if schema:
        # Such as an `Any` of a class that is not imported, or a server that speaks another schema.
        with contextlib.suppress(Exception):
            message = schema.FromString(data)
            document = import_module("google.protobuf.json_format").MessageToDict(message)
            _add_what_json_hides(message, document)
            if _in_order(_message(document, schema)) == _in_order(message):
                return document
    text = as_text(data)
    return {BASE64: base64.b64encode(data).decode()} if text is None else {TEXT: text}


def as_bytes(document: Any, schema: Any) -> bytes:
    """The message that `as_json` was given. `ValueError` if it does not fit the schema."""
    match document:
        case {"@text": str(text)} if len(document) == 1:
            return text.encode()
        case {"@base64": str(encoded)} if len(document) == 1:
            return base64.b64decode(encoded)
    if document == {}:
        return b""
    if schema is None:
        raise ValueError("the client reads no protobuf message")
    try:
        return _in_order(_message(document, schema))
    except import_module("google.protobuf.json_format").Error as error:
        raise ValueError(str(error).partition("\n")[0]) from None


def _in_order(message: Any) -> bytes:
    return bytes(message.SerializeToString(deterministic=True))


def _add_what_json_hides(message: Any, document: Any) -> None:
    if message.DESCRIPTOR.file.name in _WITH_FORMS_OF_THEIR_OWN:
        return
    for field, value in message.ListFields():
        name = field.json_name
        if field.is_extension:
            continue
        if isinstance(value, bytes):
            document[name] = _text_or(document[name], value)
        elif field.type == field.TYPE_BYTES:
            document[name] = list(map(_text_or, document[name], value))
        elif field.message_type:
            for inner, its_document in _messages_in(field, value, document[name]):
                _add_what_json_hides(inner, its_document)
    if len(import_module("google.protobuf.unknown_fields").UnknownFieldSet(message)):
        rest = type(message)()
        rest.CopyFrom(message)
        for field, _ in message.ListFields():
            rest.ClearField(field.name)
        document[UNKNOWN] = base64.b64encode(rest.SerializePartialToString()).decode()


def _text_or(encoded: str, data: bytes) -> object:
    text = as_text(data)
    return {TEXT: text} if text else encoded


def _messages_in(field: Any, value: Any, document: Any) -> Iterator[tuple[Any, Any]]:
    """The messages of a field, each with its JSON."""
    if hasattr(value, "ListFields"):
        yield value, document
    elif not field.message_type.GetOptions().map_entry:
        yield from zip(value, document, strict=True)
    elif field.message_type.fields_by_name["value"].message_type:
        yield from ((value[key], document[key]) for key in value if isinstance(key, str))


def _message(document: Any, schema: Any) -> Any:
    unknown: dict[Path, str] = {}
    plain = _as_protobuf_has_it(document, (), unknown)
    message = import_module("google.protobuf.json_format").ParseDict(plain, schema())
    for path, encoded in unknown.items():
        # If a secret was taken out of them, they are no longer fields. No code could read them.
        with contextlib.suppress(ValueError):
            _message_at(path, message).MergeFromString(base64.b64decode(encoded, validate=True))
    return message


def _as_protobuf_has_it(value: Any, path: Path, unknown: dict[Path, str]) -> Any:
    """The JSON without our additions. Unknown fields go into `unknown`, by where they belong."""
    if isinstance(value, list):
        return [_as_protobuf_has_it(each, (*path, at), unknown) for at, each in enumerate(value)]
    if not isinstance(value, dict):
        return value
    if isinstance(value.get(TEXT), str):
        return base64.b64encode(value[TEXT].encode()).decode()
    if UNKNOWN in value:
        unknown[path] = value[UNKNOWN]
    return {
        name: _as_protobuf_has_it(each, (*path, name), unknown)
        for name, each in value.items()
        if name != UNKNOWN
    }


def _message_at(path: Path, place: Any) -> Any:
    for step in path:
        if hasattr(place, "ListFields"):
            names = {field.json_name: field.name for field in place.DESCRIPTOR.fields}
            place = getattr(place, names[step])
        else:
            place = place[step]
    return place
