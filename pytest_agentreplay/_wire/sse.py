"""Server-sent events, with lines that end in LF, CRLF or CR."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec

from .canonical import NOT_JSON

_BOM = b"\xef\xbb\xbf"
_BLANK_LINE = re.compile(rb"(?:\n\n|\r\r|\n\r)(?:(?<=\r)\n)?")
_FIRST_FIELD = re.compile(rb"(?:\xef\xbb\xbf)?\s*(?:data|event|id|retry|):")
_ERRORS = ("error", "response.failed")
_LAST = (*_ERRORS, "message_stop", "response.completed", "response.incomplete", "message-end")


class Event(NamedTuple):
    """One server-sent event."""

    name: str
    """Empty where the event has none."""
    data: str


def is_stream(body: bytes) -> bool:
    """Whether the body starts as a stream of events does."""
    return _FIRST_FIELD.match(body) is not None


def split(body: bytes) -> list[bytes]:
    """Each event with the blank line that ends it, then any rest. Joined, they are the body."""
    if b"\r" in body:
        pieces, done = [], 0
        for blank_line in _BLANK_LINE.finditer(body):
            pieces.append(body[done : blank_line.end()])
            done = blank_line.end()
        rest = body[done:]
    else:
        *whole, rest = body.split(b"\n\n")
        pieces = [event + b"\n\n" for event in whole]
    return [*pieces, rest] if rest else pieces


def events(body: bytes) -> Iterator[Event]:
    """Those with a name or data, and a cut-off last one as far as it goes."""
    return filter(None, map(_event, split(body.removeprefix(_BOM))))


def is_final(tail: bytes) -> bool:
    """Whether the bytes so far end with a whole event after which an SDK stops reading."""
    # After CRLF and CR, an LF is still to come.
    if not tail.endswith((b"\n\n", b"\r\r", b"\n\r\n", b"\r\r\n")):
        return False
    last = next(_backwards(tail), None)
    return last is not None and (_is_done(last) or _is_one_of(_LAST, last))


def ends_in_error(body: bytes) -> bool:
    """Whether the last event, a closing `[DONE]` aside, is an error from the provider."""
    last = next((event for event in _backwards(body) if not _is_done(event)), None)
    return last is not None and _is_one_of(_ERRORS, last)


def _event(raw: bytes) -> Event | None:
    name, data = b"", []
    for line in raw.splitlines():
        field, _, value = line.partition(b":")
        if field == b"data":
            data.append(value.removeprefix(b" "))
        elif field == b"event":
            name = value.removeprefix(b" ")
    if not name and not data:
        return None
    return Event(name.decode(errors="replace"), b"\n".join(data).decode(errors="replace"))


def _backwards(body: bytes) -> Iterator[Event]:
    """From the last event to the first, in time that depends only on how many are taken."""
    end, reach = len(body), 512
    while end:
        start = max(0, end - reach)
        pieces = split(bytes(body[start:end]))
        for raw in reversed(pieces[1:] if start else pieces):  # The first may lack its start.
            end -= len(raw)
            if event := _event(raw if end else raw.removeprefix(_BOM)):
                yield event
        reach *= 4


def _is_done(event: Event) -> bool:
    return event.data.startswith("[DONE]")


def _is_one_of(kinds: tuple[str, ...], event: Event) -> bool:
    """By its name or its `type`. An `error` member makes any event an error."""
    if event.name in kinds:
        return True
    try:
        document: Any = msgspec.json.decode(event.data)
    except NOT_JSON:
        return False
    return isinstance(document, dict) and (
        document.get("type") in kinds or bool(document.get("error"))
    )
