"""The body of an MCP call: the server's messages that belong to it, each with its place."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from ..._support.model import Response
from ..._wire import mcp, sse

_ID = re.compile(rb"(?m)^id: (\d{1,18})(?: after (\d{1,18}))?\r?$")


class Event(NamedTuple):
    """One message from the server."""

    data: bytes
    place: int = 0
    """Among all that the server sent, from 1. A response that came by itself needs none."""
    after: int | None = None
    """The `seq` of a later call that the client had made by then."""


def response_of(events: Sequence[Event]) -> Response:
    """In the form that the same answer has over HTTP."""
    if not events:
        return Response(202)
    if len(events) == 1 and not events[0].place:
        return Response(200, (("content-type", "application/json"),), events[0].data)
    body = b"".join(
        b"id: %d%b\ndata: %b\n\n" % (place, b"" if after is None else b" after %d" % after, data)
        for data, place, after in events
    )
    return Response(200, (("content-type", "text/event-stream"),), body)


def events_of(response: Response | None) -> list[Event]:
    body, events = response.body if response else b"", []
    for piece in sse.split(body) if sse.is_stream(body) else [body]:
        found = _ID.search(piece)
        place, after = int(found[1]) if found else 0, int(found[2]) if found and found[2] else None
        events += [Event(on_one_line(text), place, after) for text in mcp.texts_in(piece)]
    return events


def on_one_line(data: bytes) -> bytes:
    """In JSON a line break is only ever white space."""
    return data.removeprefix(b"\xef\xbb\xbf").strip().replace(b"\r", b" ").replace(b"\n", b" ")
