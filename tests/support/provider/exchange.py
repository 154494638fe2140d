"""What the provider receives and sends, as plain HTTP."""

import enum
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from email.message import Message


class Fault(enum.Enum):
    DROP = "close the connection"


DROP = Fault.DROP


@dataclass(frozen=True)
class Request:
    method: str
    host: str
    path: str
    query: str
    headers: Message  # Ignores case; `get_all` gives a repeated header.
    body: bytes
    tls: bool
    proxied: bool

    @property
    def json(self):
        """The parsed body, or an empty object if it is not JSON."""
        try:
            return json.loads(self.body)
        except (ValueError, RecursionError):
            return {}


@dataclass(frozen=True)
class Raw:
    """A reply as given. A body that is neither bytes nor text is sent as JSON.

    `chunks` makes it a chunked stream. Among them, a `threading.Event` waits and `DROP` hangs up.
    """

    status: int = 200
    body: object = b""
    headers: Mapping = field(default_factory=dict)  # A list as a value repeats the header.
    chunks: Sequence | None = None
    encoding: str | None = None  # gzip, deflate, br or zstd


def error(status, message="scripted failure", headers=None):
    """An error reply that every SDK can read."""
    detail = {"type": "api_error", "code": status, "message": message}
    return Raw(status, {"type": "error", "error": detail, "message": message}, headers or {})


def to_json(value):
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def event_stream(events, *, named=False, done=False):
    """Server-sent events, one a chunk. `named` repeats each one's type as its event name."""
    chunks = [
        (f"event: {event['type']}\n" if named else "") + f"data: {to_json(event)}\n\n"
        for event in events
    ]
    if done:
        chunks.append("data: [DONE]\n\n")
    return Raw(chunks=chunks, headers={"content-type": "text/event-stream; charset=utf-8"})
