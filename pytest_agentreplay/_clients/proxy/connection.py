"""One connection of a child to the proxy. h11 keeps its state, and this moves its bytes."""

from __future__ import annotations

import asyncio
import contextlib
from typing import Any, cast

import h11

_LONGEST_HEAD = 2**18
_MOST_UNREAD = 2**18


class Connection(asyncio.Protocol):
    """HTTP/1.1 over a transport. It never closes for being idle, which would race with a call."""

    def __init__(self) -> None:
        self.http = h11.Connection(h11.SERVER, _LONGEST_HEAD)
        self.transport: asyncio.Transport
        self.lost: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._has_news, self._has_room = asyncio.Event(), asyncio.Event()
        self._has_room.set()
        self._unread = 0

    @property
    def client_port(self) -> int:
        address = self.transport.get_extra_info("peername")
        return int(address[1]) if address else 0

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        self.http.receive_data(data)
        self._has_news.set()
        self._unread += len(data)
        if self._unread > _MOST_UNREAD:
            self.transport.pause_reading()

    def connection_lost(self, error: Exception | None) -> None:
        self.lost.set_result(None)
        self._has_news.set()
        self._has_room.set()

    def pause_writing(self) -> None:
        self._has_room.clear()

    def resume_writing(self) -> None:
        self._has_room.set()

    async def receive(self) -> Any:
        """The next event, or `None` if the child has hung up or sent what is not HTTP."""
        try:
            while (event := self.http.next_event()) is h11.NEED_DATA:
                if self.lost.done():
                    return None
                self._read_on()
                await self._has_news.wait()
        except h11.RemoteProtocolError:
            with contextlib.suppress(h11.LocalProtocolError):  # An answer has begun.
                headers = ("content-length", "0"), ("connection", "close")
                await self.send(h11.Response(status_code=400, headers=list(headers)))
            return None
        if isinstance(event, h11.EndOfMessage) and not self.http.trailing_data[0]:
            self._read_on()  # Or a hang-up would go unseen.
        return event

    async def send(self, event: h11.Event) -> None:
        """What is sent after a hang-up goes nowhere."""
        await self._has_room.wait()
        data = self.http.send(event)
        if data and not self.transport.is_closing():
            self.transport.write(data)

    async def next_request(self) -> h11.Request | None:
        """`None` unless the last answer was whole, and the child has kept the connection."""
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

    def _read_on(self) -> None:
        self._unread = 0
        self._has_news.clear()
        self.transport.resume_reading()
