"""One connection of a child to the proxy. h11 keeps its state, and this moves its bytes."""

from __future__ import annotations

import asyncio
import contextlib
import socket
import ssl
from collections.abc import Awaitable, Callable
from typing import Any, cast

import h11

from .tls import Tls

_LONGEST_HEAD = 2**18
_MOST_UNREAD = 2**18


class Connection(asyncio.Protocol):
    """HTTP/1.1 over a transport. It never closes for being idle, which would race with a call."""

    def __init__(self) -> None:
        self.http = h11.Connection(h11.SERVER, _LONGEST_HEAD)
        self.transport: asyncio.Transport
        self.tls: Tls | None = None
        self.tunnel: Callable[[Any], Awaitable[None]] | None = None
        """The handler of its requests, once it has become a tunnel to one host."""
        self.lost: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._has_news, self._has_room = asyncio.Event(), asyncio.Event()
        self._has_room.set()
        self._unread = bytearray()

    @property
    def client_port(self) -> int:
        address = self.transport.get_extra_info("peername")
        return int(address[1]) if address else 0

    # What its transport tells it

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        # Or a body would wait some 40 ms for the child to acknowledge its head.
        with contextlib.suppress(OSError):  # It has hung up already.
            transport.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def data_received(self, data: bytes) -> None:
        if self.tls:
            data = self.tls.decrypt(data)
            self._put(self.tls.outgoing())
            if self.tls.has_ended:
                self.transport.close()
        self._unread += data
        self._has_news.set()
        if len(self._unread) > _MOST_UNREAD:
            self.transport.pause_reading()

    def connection_lost(self, error: Exception | None) -> None:
        self.lost.set_result(None)
        self._has_news.set()
        self._has_room.set()

    def pause_writing(self) -> None:
        self._has_room.clear()

    def resume_writing(self) -> None:
        self._has_room.set()

    # Bytes

    async def peek(self) -> bytes:
        """What has come and is still unread. It is empty only after a hang-up."""
        while not (self._unread or self.lost.done()):
            self._has_news.clear()
            await self._has_news.wait()
        return bytes(self._unread)

    async def read(self) -> bytes:
        data = await self.peek()
        self._unread.clear()
        self.transport.resume_reading()
        return data

    async def write(self, data: bytes) -> None:
        """What is written after a hang-up goes nowhere."""
        await self._has_room.wait()
        if self.tls and data and not self.transport.is_closing():
            self.tls.encrypt(data)
            data = self.tls.outgoing()
        self._put(data)

    def start_anew(self) -> None:
        """Forget the last request. What came after it is unread again."""
        self._unread[:0] = self.http.trailing_data[0]
        self.http = h11.Connection(h11.SERVER, _LONGEST_HEAD)

    async def start_tls(self, context: ssl.SSLContext) -> None:
        hello = await self.read()
        self.tls = Tls(context)
        self.data_received(hello)

    def close(self) -> None:
        if self.tls:
            self.tls.close()
            self._put(self.tls.outgoing())
        self.transport.close()

    def _put(self, data: bytes) -> None:
        if data and not self.transport.is_closing():
            self.transport.write(data)

    # HTTP

    async def receive(self) -> Any:
        """The next event, or `None` if the child has hung up or sent what is not HTTP."""
        try:
            while (event := self.http.next_event()) is h11.NEED_DATA:
                data = await self.read()
                if not data:
                    return None
                self.http.receive_data(data)
        except h11.RemoteProtocolError:
            with contextlib.suppress(h11.LocalProtocolError):  # An answer has begun.
                headers = ("content-length", "0"), ("connection", "close")
                await self.send(h11.Response(status_code=400, headers=list(headers)))
            return None
        return event

    async def send(self, event: h11.Event) -> None:
        await self.write(self.http.send(event) or b"")

    async def next_request(self) -> h11.Request | None:
        """The next request, if the last answer was whole and the child has kept the connection."""
        if self.http.our_state is not h11.IDLE:
            # To close with a body unread might reset the connection before the answer is read.
            is_answered = self.http.our_state in (h11.DONE, h11.MUST_CLOSE)
            while is_answered and self.http.their_state is h11.SEND_BODY:
                if await self.receive() is None:
                    return None
            if not (self.http.our_state is self.http.their_state is h11.DONE):
                return None
            self.http.start_next_cycle()
        return cast("h11.Request | None", await self.receive())
