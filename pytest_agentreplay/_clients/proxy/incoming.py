"""One request of a child, and the way back to it."""

from __future__ import annotations

import asyncio
import json
import re
from collections.abc import Callable
from http.client import responses
from typing import Any

import h11

from ..._support.hosts import Target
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
        self.connection = connection
        self._request = request
        self._reader: asyncio.Task[Any] | None = None

    async def body(self, limit: int) -> bytes | None:
        """The whole body, or `None` if it is longer than `limit`."""
        if int(self.headers.get("content-length", 0)) > limit:
            return None
        if self.connection.http.they_are_waiting_for_100_continue:
            await self.connection.send(
                h11.InformationalResponse(status_code=100, headers=[], reason="Continue")
            )
        body = bytearray()
        while isinstance(event := await self.connection.receive(), h11.Data):
            body += event.data
            if len(body) > limit:
                return None
        if event is None:
            raise asyncio.CancelledError
        self._reader = asyncio.current_task()
        self.connection.lost.add_done_callback(self._cancel)
        return bytes(body)

    async def start(self, status: int, headers: Headers) -> None:
        self.is_answered = True
        if not 200 <= status <= 599:
            status = 502  # HTTP says to take it for a server's error.
        if status >= 400 and self.is_late():
            headers = (*without(headers, "x-should-retry"), ("x-should-retry", "false"))
        fields = [
            (name.encode(), _one_line(value).encode("latin-1", "replace"))
            for name, value in headers
            if _HEADER_NAME.fullmatch(name)
        ]
        reason = responses.get(status, "")
        await self.connection.send(h11.Response(status_code=status, headers=fields, reason=reason))

    async def write(self, chunk: bytes) -> None:
        if chunk and self.method != "HEAD":
            await self.connection.send(h11.Data(chunk))

    async def end(self) -> None:
        self._reader = None  # A child that has all of its answer may go.
        self.connection.lost.remove_done_callback(self._cancel)
        await self.connection.send(h11.EndOfMessage())

    async def refuse(
        self, status: int, message: str, header: tuple[str, str] = ("x-should-retry", "false")
    ) -> None:
        """Answer with an error that the SDKs of OpenAI, Anthropic and Google all show."""
        if self.is_answered:
            return  # Once the head is out, the only way to tell of trouble is to hang up.
        error = {"type": "agent_replay_error", "code": status, "message": message}
        body = json.dumps({"type": "error", "error": error}).encode()
        content = ("content-type", "application/json"), ("content-length", str(len(body)))
        await self.start(status, (*content, header))
        await self.write(body)
        await self.end()

    def head_for(self, target: Target) -> bytes:
        """The head as its host would have got it without a proxy."""
        path = f"{target.path}?{target.query}" if target.query else target.path
        lines = [f"{self.method} {path} HTTP/1.1".encode()]
        for name, value in self._request.headers.raw_items():
            if not name.lower().startswith(b"proxy-"):
                lines.append(name + b": " + value)
        return b"\r\n".join([*lines, b"", b""])

    def _cancel(self, lost: object) -> None:
        if self._reader:
            self._reader.cancel()


def without(headers: Headers, *names: str) -> Headers:
    return tuple((name, value) for name, value in headers if name not in names)


def _one_line(text: str) -> str:
    return re.sub(r"[\x00-\x1f\x7f]", " ", text).strip(" ")
