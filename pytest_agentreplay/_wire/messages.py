"""WebSocket messages as server-sent events, so that they are stored and edited like any stream."""

from __future__ import annotations

import base64
import json
from collections.abc import Callable, Iterator
from typing import NamedTuple

from . import sse

Message = str | bytes


class Close(NamedTuple):
    """The message that closes a connection."""

    code: int
    reason: str


DROPPED = Close(1006, "")
"""The connection ended with no closing handshake."""


def encode(message: Message | Close, redact_binary: Callable[[bytes], bytes]) -> bytes:
    """Text stays text, also where it came in a binary frame."""
    if isinstance(message, Close):
        return _event("close", json.dumps(message._asdict()))
    try:
        text = message if isinstance(message, str) else message.decode()
    except UnicodeDecodeError:
        text = "\0"
    # An event cannot hold a carriage return, and a cassette takes a zero byte for binary.
    fits = "\r" not in text and "\0" not in text
    if isinstance(message, str):
        return _event("", text) if fits else _event("quoted", json.dumps(text))
    if fits:
        return _event("binary", text)
    return _event("base64", base64.b64encode(redact_binary(message)).decode())


def decode(body: bytes) -> Iterator[Message | Close]:
    """`ValueError` for an event that `encode` cannot have made."""
    for name, data in sse.events(body):
        match name, json.loads(data) if name in ("quoted", "close") else data:
            case "" | "quoted", str(text):
                yield text
            case "binary", _:
                yield data.encode()
            case "base64", _:
                yield base64.b64decode(data, validate=True)
            case "close", {"code": int(code), "reason": str(reason)}:
                yield Close(code, reason)
            case _:
                raise ValueError(f"{name!r:.40} is not a kind of message")


def _event(name: str, data: str) -> bytes:
    head = f"event: {name}\n" if name else ""
    return (head + "data: " + data.replace("\n", "\ndata: ") + "\n\n").encode()
