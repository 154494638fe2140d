"""The far end of an aiohttp connection that exists only in memory.

Like a server, it sends the body without being asked, until the reader's buffer is full. An error
waits until the reader has taken all that came before it, since aiohttp would drop the rest.
"""

from __future__ import annotations

import asyncio
import contextlib
import weakref
from collections.abc import Callable, Iterable
from typing import Any

from aiohttp import ClientConnectionError, StreamReader
from aiohttp.client_proto import ResponseHandler

from .http1 import Framing

_open: weakref.WeakKeyDictionary[Any, weakref.WeakSet[Peer]] = weakref.WeakKeyDictionary()
_wait_for_data = StreamReader._wait


def hang_up_all(connector: Any) -> None:
    for peer in list(_open.pop(connector, ())):
        peer.close()


class Peer(asyncio.Transport):
    """A transport that plays the server's part."""

    def __init__(self, connector: Any) -> None:
        super().__init__()
        self.asked = asyncio.Event()
        """The reader has run out of data, and wants more."""
        self.protocol = _Protocol(self)
        self._flowing = asyncio.Event()
        self._flowing.set()
        self._closed = False
        self._on_close: Callable[[], None] = lambda: None
        self._serve: Callable[[], Any] | None = None
        self._task: asyncio.Task[None] | None = None
        self._reader: Any = None
        _open.setdefault(connector, weakref.WeakSet()).add(self)

    def answer(
        self, framing: Framing, chunks: Any, close: Callable[[], None], *, one_by_one: bool = False
    ) -> None:
        """Sent once the request has been written. `one_by_one` lets the reader in between."""
        self._serve = lambda: self._send(framing, chunks, one_by_one)
        self._on_close = close

    def request_written(self) -> None:
        if self._serve and not self._task and not self._closed:
            self._task = asyncio.get_running_loop().create_task(self._serve())

    async def _send(self, framing: Framing, chunks: Any, one_by_one: bool) -> None:
        self.protocol.data_received(framing.head)
        self._reader = self.protocol._payload
        if type(self._reader) is StreamReader:
            self._reader.__class__ = _Reader
        try:
            async with contextlib.aclosing(chunks):
                async for chunk in chunks:
                    if one_by_one:
                        await asyncio.sleep(0)
                    await self._flowing.wait()
                    self.asked.clear()
                    self.protocol.data_received(framing.frame(chunk))
            if end := framing.end():
                await self._flowing.wait()
                self.protocol.data_received(end)
        except (asyncio.CancelledError, GeneratorExit, KeyboardInterrupt, SystemExit):
            raise
        except BaseException as error:  # A miss too: it is the reader that must get it.
            await self.asked.wait()
            self._reader.set_exception(error)
            self.close()

    def close(self) -> None:
        if self._closed:
            return
        self._closed = True
        if self._task and not self._task.get_loop().is_closed():
            self._task.cancel()
            reader = self._reader
            if isinstance(reader, _Reader) and not (reader.is_eof() or reader.exception()):
                reader.set_exception(ClientConnectionError("Connection closed"))
        self._on_close()

    abort = close

    def is_closing(self) -> bool:
        return self._closed

    def pause_reading(self) -> None:
        self._flowing.clear()

    def resume_reading(self) -> None:
        self._flowing.set()

    def write(self, data: Any) -> None:
        pass

    def writelines(self, list_of_data: Iterable[Any]) -> None:
        pass

    def get_write_buffer_size(self) -> int:
        return 0


class _Protocol(ResponseHandler):
    """aiohttp's own parser, on a `Peer`."""

    def __init__(self, peer: Peer) -> None:
        super().__init__(asyncio.get_running_loop())
        self.peer = self.transport = peer
        self.force_close()  # It must never get into the pool.

    def set_response_params(self, **params: Any) -> None:
        # The live connection has that timeout, and what it did is in the answer.
        params["read_timeout"] = None
        super().set_response_params(**params)

    def start_timeout(self) -> None:
        self.peer.request_written()


class _Reader(StreamReader):
    """A response's reader, which tells its peer when it wants more."""

    __slots__ = ()

    async def _wait(self, func_name: str) -> None:
        self._protocol.peer.asked.set()  # type: ignore[attr-defined]
        await _wait_for_data(self, func_name)
