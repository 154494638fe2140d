"""The metadata of a gRPC call as headers, and the way back."""

from __future__ import annotations

import json
import queue
from collections.abc import Iterable, Iterator
from importlib import import_module
from typing import Any
from urllib.parse import quote, unquote_to_bytes

from . import messages

Metadata = tuple[tuple[str, str | bytes], ...]

_DETAILS = "grpc-status-details-bin"
_PATIENCE_SECONDS = 60


def as_headers(metadata: Iterable[tuple[str, str | bytes]] | None) -> list[tuple[str, str]]:
    """The metadata as text. Bytes are percent-encoded, so that a secret in them is still seen."""
    return [(name, _as_text(name, value)) for name, value in metadata or ()]


def from_headers(headers: Iterable[tuple[str, str]]) -> Metadata:
    datum = import_module("grpc._cython.cygrpc")._Metadatum
    return tuple(datum(name, _as_value(name, text)) for name, text in headers)


def plugins_in(*credentials: Any) -> Iterator[Any]:
    """The functions that add a call's credentials to its metadata, from gRPC's native objects."""
    for each in filter(None, credentials):
        if plugin := getattr(each, "_metadata_plugin", None):
            yield plugin
        yield from plugins_in(getattr(each, "_channel_credentials", None))
        yield from plugins_in(*getattr(each, "_call_credentialses", ()))


def added_by(plugins: Iterable[Any], url: str) -> list[tuple[str, str | bytes]]:
    """Ask the plugins as gRPC will. One that fails adds nothing, and fails the live call."""
    service, _, method = url.replace(":443/", "/", 1).rpartition("/")
    answers: queue.SimpleQueue[Metadata | None] = queue.SimpleQueue()
    added: list[tuple[str, str | bytes]] = []
    for plugin in plugins:
        plugin(service, method, lambda metadata, code, details: answers.put(metadata))
        try:
            added += answers.get(timeout=_PATIENCE_SECONDS) or ()
        except queue.Empty:
            break
    return added


def _as_text(name: str, value: str | bytes) -> str:
    if not name.endswith("-bin"):
        return value if isinstance(value, str) else value.decode("latin-1")
    data = value.encode() if isinstance(value, str) else value
    if name == _DETAILS and (schema := _details_schema()):
        # It repeats the error's message, and must still agree with that once a key is taken out.
        return json.dumps(messages.as_json(data, schema))
    return quote(data)


def _as_value(name: str, text: str) -> str | bytes:
    if not name.endswith("-bin"):
        return text
    if name == _DETAILS and text.startswith("{"):
        return messages.as_bytes(json.loads(text), _details_schema())
    return unquote_to_bytes(text)


def _details_schema() -> Any:
    """The class of an error's details. A client that reads them has it."""
    try:
        import_module("google.rpc.error_details_pb2")
        return import_module("google.rpc.status_pb2").Status
    except ImportError:
        return None
