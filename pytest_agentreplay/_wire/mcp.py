"""The messages of the Model Context Protocol, and the ids in them that differ between runs.

An id is replaced where it stands, so every other byte of a message stays as it was recorded.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from . import sse

Message = dict[str, Any]

CANCELLED, PROGRESS = "notifications/cancelled", "notifications/progress"
INITIALIZED, LISTEN = "notifications/initialized", "subscriptions/listen"
SUBSCRIPTION = "io.modelcontextprotocol/subscriptionId"
TOKEN = ("params", "_meta", "progressToken")

_METHOD = re.compile(
    r"initialize|ping|server/discover|completion/complete|logging/setLevel"
    r"|(?:tools|resources|prompts|tasks|skills|subscriptions|notifications)/.+"
)
_FAILED_TOOL = re.compile(rb'"isError":\s*true')
_DATA = re.compile(rb"(?m)^data:.*\n(?:data:.*\n)*")
_BETWEEN = re.compile(r"[\s,:]*")
_DECODER = json.JSONDecoder()


def parse(data: bytes) -> Message | None:
    """`None` for anything but one JSON-RPC message."""
    try:
        message = json.loads(data.decode())
    except (ValueError, RecursionError):
        return None
    if not isinstance(message, dict) or message.get("jsonrpc") != "2.0":
        return None
    has_a_method = isinstance(message.get("method"), str)
    return message if has_a_method or is_response(message) else None


def is_response(message: Message) -> bool:
    return "method" not in message and ("result" in message or "error" in message)


def is_request(message: Message) -> bool:
    return "method" in message and "id" in message


def is_from_a_client(body: object) -> bool:
    """Whether the body of an HTTP request is MCP, and not some other JSON-RPC."""
    if type(body) is not dict or body.get("jsonrpc") != "2.0":
        return False
    return _METHOD.fullmatch(str(body.get("method"))) is not None


def subject(body: object) -> str:
    """The method, with the name of its tool or prompt. A response to the server is a `reply`."""
    method, name = at(body, "method"), at(body, "params", "name")
    return f"{method} {name}" if isinstance(name, str) else str(method or "reply")


def at(value: Any, *path: str) -> Any:
    for name in path:
        value = value.get(name) if isinstance(value, dict) else None
    return value


def subscription_of(message: Message) -> Any:
    return at(message, "params", "_meta", SUBSCRIPTION)


def tells_of_a_failure(body: bytes) -> bool:
    """Whether it holds a JSON-RPC error, or the result of a tool that failed."""
    if b'"jsonrpc"' not in body or not (b'"error"' in body or _FAILED_TOOL.search(body)):
        return False
    found = filter(None, map(parse, texts_in(body)))
    return any("error" in each or at(each, "result", "isError") for each in found)


def texts_in(body: bytes) -> Iterator[bytes]:
    """The messages of an answer, which is one of them or a stream of them."""
    if sse.is_stream(body):
        yield from (event.data.encode() for event in sse.events(body) if event.data)
    elif body:
        yield body


def renumbered(data: bytes, request: Message) -> bytes | None:
    """A message that belongs to `request`, with its ids. `None` if today nobody asks for it."""
    message, today = parse(data) or {}, request.get("id")
    wanted: dict[tuple[str, ...], Any] = {}
    if message.get("method") == PROGRESS:
        if (token := at(request, *TOKEN)) is None:
            return None
        wanted["params", "progressToken"] = token
    elif is_response(message):
        wanted["id",] = today
    if request.get("method") == LISTEN:
        wanted |= {(part, "_meta", SUBSCRIPTION): today for part in ("params", "result")}
        if message.get("method") == CANCELLED:
            wanted["params", "requestId"] = today
    for path, value in wanted.items():
        if value is not None and at(message, *path) not in (None, value):
            data = _with(data.decode(), path, value).encode()
    return data


def renumbered_answer(body: bytes, request: Message) -> bytes:
    """As `renumbered`, for the whole body of an answer over HTTP."""

    def lines_of(found: re.Match[bytes]) -> bytes:
        old = next(texts_in(found[0]), b"")
        if (new := renumbered(old, request)) == old:
            return found[0]
        end = b"\r\n" if found[0].endswith(b"\r\n") else b"\n"
        return b"".join(b"data: " + line + end for line in (new or b"").splitlines())

    return _DATA.sub(lines_of, body) if sse.is_stream(body) else renumbered(body, request) or body


def _with(text: str, path: Sequence[str], value: object) -> str:
    """The path must be there."""
    start = end = 0
    for name in path:
        key, end = None, text.index("{", start) + 1
        while key != name:
            key, _, end = _next_value(text, end)
            _, start, end = _next_value(text, end)
    return text[:start] + json.dumps(value) + text[end:]


def _next_value(text: str, position: int) -> tuple[Any, int, int]:
    gap = _BETWEEN.match(text, position)
    assert gap
    value, end = _DECODER.raw_decode(text, gap.end())
    return value, gap.end(), end
