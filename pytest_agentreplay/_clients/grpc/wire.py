"""A gRPC call in the form of an HTTP call, which is how it is matched and stored.

The request is a POST of JSON to the method's path. One message comes back as JSON, and an error
with the HTTP status that stands for its code. A stream comes back as server-sent events.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from ..._support.model import Failure, Request, Response
from ..._wire import sse
from . import messages
from .metadata import Metadata, as_headers, from_headers

_JSON, _EVENTS = "application/grpc+json", "text/event-stream"
_TRAILER = "grpc-trailer-"
"""Before the name of trailing metadata, among the headers of an answer that is no stream."""
_OF_HTTP = ("content-type", "content-length", "content-encoding")
_COMPRESSION = "grpc-internal-encoding-request"
# Of several codes with one status, the first is given for an answer that names none.
_STATUSES = {
    "OK": 200,
    "INVALID_ARGUMENT": 400,
    "FAILED_PRECONDITION": 400,
    "OUT_OF_RANGE": 400,
    "UNAUTHENTICATED": 401,
    "PERMISSION_DENIED": 403,
    "NOT_FOUND": 404,
    "ABORTED": 409,
    "ALREADY_EXISTS": 409,
    "RESOURCE_EXHAUSTED": 429,
    "CANCELLED": 499,
    "INTERNAL": 500,
    "UNKNOWN": 500,
    "DATA_LOSS": 500,
    "UNIMPLEMENTED": 501,
    "UNAVAILABLE": 503,
    "DEADLINE_EXCEEDED": 504,
}


class Sent(NamedTuple):
    """A message of a request."""

    data: bytes
    schema: Any


class Status(NamedTuple):
    """How a call ended."""

    code: str
    """The name of a `grpc.StatusCode`."""
    details: str = ""
    trailers: Metadata = ()


UNSERIALIZABLE = Status("INTERNAL", "Exception serializing request!")


class Broken(Exception):
    """An answer that stops short, as one does that a route gives a transport error."""

    def __init__(self, failure: Failure) -> None:
        code = "DEADLINE_EXCEEDED" if "timeout" in failure.kind else "UNAVAILABLE"
        self.status = Status(code, failure.message)


def request(url: str, metadata: Iterable[Any], sent: Sent | Sequence[Sent]) -> Request:
    """The call as the engine sees it. A stream of messages is a list."""
    headers: dict[str, str] = {}
    for name, value in as_headers(metadata):
        if name != _COMPRESSION:
            headers[name] = f"{headers[name]}, {value}" if name in headers else value
    if isinstance(sent, Sent):
        document = messages.as_json(*sent)
    else:
        document = [messages.as_json(*each) for each in sent]
    return Request("POST", url, headers | {"content-type": _JSON}, _encoded(document))


def whole_response(initial: Any, data: bytes, status: Status, schema: Any) -> Response:
    """The answer to a call that has one message, or an error."""
    headers = _head(initial, _JSON)
    if status.code != "OK":
        return Response(_STATUSES[status.code], headers, _encoded(_described(status)))
    trailers = ((_TRAILER + name, value) for name, value in as_headers(status.trailers))
    return Response(200, (*headers, *trailers), _encoded(messages.as_json(data, schema)))


def stream_head(initial: Any) -> Response:
    return Response(200, _head(initial, _EVENTS))


def message_event(data: bytes, schema: Any) -> bytes:
    return b"data: %b\n\n" % _encoded(messages.as_json(data, schema))


def last_event(status: Status) -> bytes:
    """The event that tells how a stream ended, or nothing if it simply did."""
    if status == Status("OK"):
        return b""
    name = b"end" if status.code == "OK" else b"error"
    return b"event: %b\ndata: %b\n\n" % (name, _encoded(_described(status)))


class Reader:
    """Turns an answer back into messages and a status. `ValueError` for one that does not fit."""

    def __init__(self, head: Response, schema: Any) -> None:
        own = [pair for pair in head.headers if pair[0] not in _OF_HTTP]
        trailers = [(n.removeprefix(_TRAILER), v) for n, v in own if n.startswith(_TRAILER)]
        self.initial = from_headers(pair for pair in own if not pair[0].startswith(_TRAILER))
        self.status = Status("OK", "", from_headers(trailers))
        """It holds once the body has ended."""
        self._http_status = head.status
        self._is_events = head.status < 300 and head.header("content-type").startswith(_EVENTS)
        self._schema = schema
        self._unread = b""

    def feed(self, chunk: bytes) -> list[bytes]:
        """The messages that this chunk completes."""
        self._unread += chunk
        if not self._is_events:
            return []
        whole, end, self._unread = self._unread.rpartition(b"\n\n")
        return self._messages_in(whole + end)

    def finish(self) -> list[bytes]:
        """The messages that are left at the end of the body."""
        rest, self._unread = self._unread, b""
        if self._is_events:
            return self._messages_in(rest)
        if self._http_status < 300:
            return [messages.as_bytes(json.loads(rest or "{}"), self._schema)]
        codes = (code for code, status in _STATUSES.items() if status == self._http_status)
        self.status = _status_in(rest.decode(errors="replace"), next(codes, "UNKNOWN"))
        return []

    def _messages_in(self, events: bytes) -> list[bytes]:
        found = []
        for event in sse.events(events):
            if event.name:
                self.status = _status_in(event.data, "UNKNOWN")
            else:
                found.append(messages.as_bytes(json.loads(event.data), self._schema))
        return found


def _head(initial: Any, content_type: str) -> tuple[tuple[str, str], ...]:
    own = (pair for pair in as_headers(initial) if pair[0] not in _OF_HTTP)
    return *own, ("content-type", content_type)


def _described(status: Status) -> dict[str, Any]:
    parts = {"code": status.code, "message": status.details}
    return parts | {"trailers": as_headers(status.trailers)} if status.trailers else parts


def _status_in(text: str, otherwise: str) -> Status:
    """The status that `text` describes. A route or a fault may have given any other text."""
    try:
        document = json.loads(text)
    except ValueError:
        document = None
    match document:
        case {"code": str(code), "message": str(details)} if code in _STATUSES:
            return Status(code, details, from_headers(document.get("trailers", ())))
    return Status(otherwise, text)


def _encoded(document: Any) -> bytes:
    """JSON with sorted keys, since protobuf gives those of a map in another order in each run."""
    return json.dumps(document, ensure_ascii=False, separators=(",", ":"), sort_keys=True).encode()
