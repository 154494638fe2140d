"""The JSON documents in a response, however it is framed."""

from __future__ import annotations

import binascii
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec

from . import eventstream, sse
from .canonical import NOT_JSON

_BETWEEN_DOCUMENTS = re.compile(r"[\s,\x1e]*")


def json_payloads(body: bytes, content_type: str) -> list[Any]:
    """In order, leaving out what is cut off or is not JSON. An array gives its items.

    The bytes decide the framing, since gateways mislabel it; the content type only breaks a tie.
    """
    if eventstream.is_stream(body):
        return [found for frame in eventstream.decode(body)[0] for found in _in_frame(frame)]
    body = body.removeprefix(b"\xef\xbb\xbf")
    if not sse.is_stream(body):
        if whole := _parsed(body):
            return whole[0] if isinstance(whole[0], list) else whole
        if body.lstrip().startswith((b"{", b"[", b"\x1e")):
            return list(_one_after_another(body.decode(errors="replace")))
        if "event-stream" not in content_type.lower():
            return [found for line in body.splitlines() for found in _object(line)]
    return [found for event in sse.events(body) for found in _in_event(event.data)]


def _parsed(text: bytes | str) -> list[Any]:
    """One document or none, since `null` is a document too."""
    try:
        return [msgspec.json.decode(text)]
    except NOT_JSON:
        try:
            return [json.loads(text)]  # Slower, but it takes NaN and half a surrogate pair.
        except NOT_JSON:
            return []


def _object(line: bytes) -> list[Any]:
    return _parsed(line) if line.startswith(b"{") else []


def _in_event(data: str) -> list[Any]:
    # Some servers leave out the blank line between events.
    return _parsed(data) or [found for line in data.split("\n") for found in _object(line.encode())]


def _in_frame(frame: eventstream.Frame) -> list[Any]:
    kind = frame.header(":event-type") or frame.header(":exception-type")
    documents = _parsed(frame.payload)
    match documents:
        case [{"bytes": str(chunk)}]:  # Bedrock's invoke API sends the model's event as base64.
            with suppress(ValueError):
                if inner := _parsed(binascii.a2b_base64(chunk)):
                    return inner
    return [{kind: document} for document in documents]


def _one_after_another(text: str) -> Iterator[Any]:
    """NDJSON, or an array without its end."""
    text, decoder = text.strip(), json.JSONDecoder()
    first_line = text.partition("\n")[0]
    if not text.startswith("[") and _parsed(first_line.lstrip("\x1e")):
        for line in text.split("\n"):
            yield from _parsed(line.lstrip("\x1e"))
        return
    position = int(text.startswith("[") and not _parsed(first_line))
    while gap := _BETWEEN_DOCUMENTS.match(text, position):
        try:
            document, position = decoder.raw_decode(text, gap.end())
        except NOT_JSON:
            return
        yield document
