"""The messages that arrived over a WebSocket, one a line, with the pieces of a stream joined."""

from __future__ import annotations

import json
from collections.abc import Iterator
from itertools import groupby

from .._wire import messages


def received(body: bytes) -> Iterator[str]:
    """`ValueError` if the body is malformed."""
    for kind, run in groupby(map(_piece, messages.decode(body)), key=lambda piece: piece[0]):
        texts = [text for _, text in run]
        yield from [f"{kind}: {''.join(texts)}"] if kind else texts


def _piece(message: messages.Message | messages.Close) -> tuple[str, str]:
    """The type of the stream that it is a piece of, if any, and its text."""
    if isinstance(message, messages.Close):
        return "", f"[closed: {message.code} {message.reason}".rstrip() + "]"
    try:
        text = message if isinstance(message, str) else message.decode()
    except UnicodeDecodeError:
        return "", f"[{len(message):,} bytes]"
    try:
        event = json.loads(text)
    except (ValueError, RecursionError):
        return "", text
    match event:
        case {"type": str(kind), "delta": str(delta)}:
            return kind, "" if kind.endswith("audio.delta") else delta
    return "", text
