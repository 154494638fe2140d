"""One request with its response, as another recorder keeps them."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime, timezone

from .._support.model import Headers, Request, Response

_FRAMING = {"content-encoding", "content-length", "transfer-encoding"}


@dataclass(frozen=True, slots=True)
class Interaction:
    """One call in another recorder's cassette."""

    request: Request
    response: Response
    has_request_body: bool = True
    """False where a body was sent but not kept. True for a request that had none, like a GET."""
    recorded_at: datetime | None = None
    """With a time zone. vcrpy keeps none, so there it is the response's `date` header."""

    @property
    def at(self) -> str:
        """That time as a cassette's line has it."""
        time = self.recorded_at
        return f"{time.astimezone(timezone.utc):%Y-%m-%dT%H:%M:%SZ}" if time else ""


def framed(headers: Headers, method: str, status: int, body: bytes) -> Headers:
    """A response's headers, made true of a body that is whole and decompressed."""
    if method == "HEAD" or status < 200 or status in (204, 304):
        # These have no body, and their length describes some other response.
        return tuple(h for h in headers if h[0] == "content-length" or h[0] not in _FRAMING)
    return (*(h for h in headers if h[0] not in _FRAMING), ("content-length", str(len(body))))
