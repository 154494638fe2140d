"""The values that every layer shares. None of them knows an HTTP client or a provider."""

from __future__ import annotations

import enum
import json
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Literal, NamedTuple

Headers = tuple[tuple[str, str], ...]
"""Lower-case names with their values. A name may repeat."""
ADDED_LATER = "agent_replay_added_later"
"""The mark of a field that one of our classes gained after a release had stored its objects."""


class Edit(NamedTuple):
    """A change that puts `text` in the place of `[start:end]`."""

    start: int
    end: int
    text: str


Editor = Callable[[str], Sequence[Edit]]
"""Says what to change in a text: in order, without overlaps."""


def apply_edits(text: str, edits: Sequence[Edit]) -> str:
    if not edits:
        return text
    pieces: list[str] = []
    done = 0
    for start, end, replacement in edits:
        pieces += text[done:start], replacement
        done = end
    return "".join(pieces) + text[done:]


def without_overlaps(edits: list[Edit]) -> list[Edit]:
    """In order. Of two that overlap, the earlier stays, and then the longer."""
    kept: list[Edit] = []
    for edit in sorted(edits, key=lambda edit: (edit.start, -edit.end)):
        if not kept or edit.start >= kept[-1].end:
            kept.append(edit)
    return kept


@dataclass(frozen=True, slots=True)
class Request:
    """What was sent. Header names are lower-case."""

    method: str
    url: str
    headers: Mapping[str, str] = field(repr=False)  # A failed assertion would print the key.
    body: bytes = b""

    def json(self) -> Any:
        return json.loads(self.body)


@dataclass(frozen=True, slots=True)
class Response:
    """What came back, with any compression undone."""

    status: int
    headers: Headers = field(default=(), repr=False)
    body: bytes = b""
    reason: str = ""
    """The status line's phrase, where it is not the usual one."""
    http_version: str = "HTTP/1.1"

    def header(self, name: str) -> str:
        """The first value of a header, or an empty string."""
        name = name.lower()
        for key, value in self.headers:
            if key == name:
                return value
        return ""

    def json(self) -> Any:
        return json.loads(self.body)


class CallKind(enum.Enum):
    """What a call is. The value is its line's `type`, and the `method` that marks it there."""

    HTTP = "call", ""
    HANDSHAKE = "call", "GET"
    """It opens a WebSocket connection."""
    MESSAGE = "call", "SEND"
    """It is sent over one."""
    MCP = "call", "MCP"
    """A message to an MCP server on standard input. Over HTTP, one is an HTTP call."""
    FUNCTION = "step", "CALL"
    WINDOW = "window", "WINDOW"

    def __init__(self, line_type: str, method: str) -> None:
        self.line_type, self.method = line_type, method
        self.is_websocket = method in ("GET", "SEND")
        self.is_code = line_type != "call"
        """Whether it is a run of the user's own code, which has a result and no response."""

    @staticmethod
    def of_request(method: str, url: str) -> CallKind:
        """The kind of a call that leaves the process."""
        if url.startswith("mcp:"):
            return CallKind.MCP
        if not url.startswith("ws"):
            return CallKind.HTTP
        return CallKind.MESSAGE if method == CallKind.MESSAGE.method else CallKind.HANDSHAKE


BodyKind = Literal["none", "json", "form", "multipart", "text", "binary"]


@dataclass(slots=True)
class Content:
    """What a request means: all that is hashed, without credentials or noise.

    The body is a JSON value, whatever its kind. `docs/format.md` has the details.
    """

    method: str
    url: str
    """Without the query, and without a loopback port."""
    query: dict[str, Any]
    headers: dict[str, str]
    kind: BodyKind
    body: Any


FailureKind = Literal[
    "connect", "connect_timeout", "read", "read_timeout", "write", "write_timeout",
    "pool_timeout", "protocol", "proxy", "tls", "decoding",
]  # fmt: skip


@dataclass(frozen=True, slots=True)
class Failure:
    """A transport error, in terms that every client can raise again."""

    kind: FailureKind
    message: str
    name: str = ""
    """The class that the recording client raised. Adapters look it up in a table of their own."""


class Ending(str, enum.Enum):
    """How far a response got."""

    COMPLETE = "complete"
    FAILED = "failed"
    """A transport error came before the response, or in the middle of it."""
    ABANDONED = "abandoned"
    """The caller closed it unread."""
    CANCELLED = "cancelled"
    """The caller gave up while it was waiting."""
    OPEN = "open"
    """It was still going when its test ended."""


class Mode(str, enum.Enum):
    """The choice of which calls are replayed, and which are recorded."""

    AUTO = "auto"
    REPLAY = "replay"
    RECORD = "record"
    FRESH = "fresh"
    OFF = "off"

    def __str__(self) -> str:
        return self.value

    @property
    def may_record(self) -> bool:
        """Whether any test could make a live call."""
        if self is Mode.AUTO:
            return os.environ.get("CI", "").strip().lower() in ("", "0", "false")
        return self is not Mode.REPLAY


def as_text(data: bytes) -> str | None:
    try:
        return None if b"\0" in data else data.decode()
    except UnicodeDecodeError:
        return None


@cache
def usual_reason(status: int) -> str:
    from http import HTTPStatus

    try:
        return HTTPStatus(status).phrase
    except ValueError:
        return ""
