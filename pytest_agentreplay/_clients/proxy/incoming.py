"""One request of a child, and the way back to it."""

from __future__ import annotations

import asyncio
import re
from collections.abc import Callable
from http.client import responses
from typing import Any

import h11

from ..._support.model import Headers
from .connection import Connection

_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)


class Incoming:
    """A request whose head has come. A hang-up cancels the task that has read its body."""

    def __init__(self, request: h11.Request, connection: Connection) -> None:
        self.method = request.method.decode()
        self.path, _, self.query = request.target.decode().partition("?")
        self.client_port = connection.client_port
        self.headers: dict[str, str] = {}
        for raw_name, raw_value in request.headers:
            name, value = raw_name.decode(), raw_value.decode(errors="surrogateescape")
            self.headers[name] = f"{self.headers[name]}, {value}" if name in self.headers else value
        self.is_answered = False
        """Whether the head of a response is out. To return before `end` drops the connection."""
        self.is_late: Callable[[], bool] = lambda: False
        """Whether its cassette has closed, so that a retry would land in another."""
        self._connection = connection
        self._reader: asyncio.Task[Any] | None = None

    async def body(self, limit: int) -> bytes | None:
        """`None` if it is longer than `limit`."""
        if int(self.headers.get("content-length", 0)) > limit:
            return None
        if self._connection.http.they_are_waiting_for_100_continue:
            await self._connection.send(
                h11.InformationalResponse(status_code=100, headers=[], reason="Continue")
            )
        body = bytearray()
        while isinstance(event := await self._connection.receive(), h11.Data):
            body += event.data
            if len(body) > limit:
                return None
        if event is None:
            raise asyncio.CancelledError
        self._reader = asyncio.current_task()
        self._connection.lost.add_done_callback(self._cancel)
        return bytes(body)

    async def start(self, status: int, headers: Headers) -> None:
        self.is_answered = True
        if not 200 <= status <= 599:
            status = 502  # HTTP says to take it for a server's error.
        if status >= 400 and self.is_late():
            others = (header for header in headers if header[0] != "x-should-retry")
            headers = (*others, ("x-should-retry", "false"))
        fields = [
            (name.encode(), _one_line(value).encode("latin-1", "replace"))
            for name, value in headers
            if _HEADER_NAME.fullmatch(name)
        ]
        reason = responses.get(status, "")
        await self._connection.send(h11.Response(status_code=status, headers=fields, reason=reason))

    async def write(self, chunk: bytes) -> None:
        if chunk and self.method != "HEAD":
            await self._connection.send(h11.Data(chunk))

    async def end(self) -> None:
        self._reader = None  # A child that has all of its answer may go.
        self._connection.lost.remove_done_callback(self._cancel)
        await self._connection.send(h11.EndOfMessage())

    def _cancel(self, lost: object) -> None:
        if self._reader:
            self._reader.cancel()


def _one_line(text: str) -> str:
    return re.sub(r"[\x00-\x1f\x7f]", " ", text).strip(" ")
