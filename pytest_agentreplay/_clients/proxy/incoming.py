"""One request of a child, and the way back to it."""

from __future__ import annotations

import asyncio
import re
from collections.abc import Awaitable, Callable
from typing import Any

from ..._support.model import Headers

_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)


class Incoming:
    """A request, made of an ASGI call. Once its body is read, a hang-up cancels that task."""

    def __init__(
        self,
        scope: dict[str, Any],
        receive: Callable[[], Awaitable[dict[str, Any]]],
        send: Callable[[dict[str, Any]], Awaitable[None]],
    ) -> None:
        self.method: str = scope["method"]
        self.path: str = scope["raw_path"].decode()
        self.query: str = scope["query_string"].decode()
        self.client_port: int = scope["client"][1] if scope["client"] else 0
        self.headers: dict[str, str] = {}
        for raw_name, raw_value in scope["headers"]:
            name, value = raw_name.decode(), raw_value.decode(errors="surrogateescape")
            self.headers[name] = f"{self.headers[name]}, {value}" if name in self.headers else value
        self.is_answered = False
        """Whether the head of a response is out. To return before `end` drops the connection."""
        self.is_late: Callable[[], bool] = lambda: False
        """Whether its cassette has closed, so that a retry would land in another."""
        self._receive, self._send = receive, send
        self._watch: asyncio.Task[None] | None = None

    async def body(self, limit: int) -> bytes | None:
        """`None` if it is longer than `limit`."""
        if int(self.headers.get("content-length", 0)) > limit:
            return None
        body = bytearray()
        while len(body) <= limit:
            message = await self._receive()
            if message["type"] == "http.disconnect":
                raise asyncio.CancelledError
            body += message["body"]
            if not message["more_body"] and len(body) <= limit:
                self._watch = asyncio.create_task(self._cancel_on_hang_up(asyncio.current_task()))
                return bytes(body)
        return None

    async def start(self, status: int, headers: Headers) -> None:
        self.is_answered = True
        if not 200 <= status <= 599:
            status = 502  # uvicorn cannot send it, and HTTP says to take it for a server's error.
        if status >= 400 and self.is_late():
            others = (header for header in headers if header[0] != "x-should-retry")
            headers = (*others, ("x-should-retry", "false"))
        fields = [
            (name.encode(), _one_line(value).encode("latin-1", "replace"))
            for name, value in headers
            if _HEADER_NAME.fullmatch(name)
        ]
        await self._send({"type": "http.response.start", "status": status, "headers": fields})

    async def write(self, chunk: bytes) -> None:
        await self._send({"type": "http.response.body", "body": chunk, "more_body": True})

    async def end(self) -> None:
        if self._watch:
            self._watch.cancel()  # ASGI tells of the end of a response as it does of a hang-up.
        await self._send({"type": "http.response.body"})

    async def _cancel_on_hang_up(self, task: asyncio.Task[Any] | None) -> None:
        while (await self._receive())["type"] != "http.disconnect":
            pass
        if task:
            task.cancel()


def _one_line(text: str) -> str:
    return re.sub(r"[\x00-\x1f\x7f]", " ", text).strip(" ")
