"""The proxy's server, on a thread and a loop of its own, so that the test may block."""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import socket
import threading
from collections.abc import Iterator
from concurrent.futures import Future, wait
from typing import Any, NamedTuple, Protocol

from .connection import Connection
from .incoming import Incoming

_BACKLOG = 512
_TURNS_TO_CATCH_UP = 32  # It takes the loop about six to get from a new connection to its request.
_SECONDS_TO_CATCH_UP = 5.0  # A route of the test's may be holding the loop up.


class WayIn(Protocol):
    """A way into the proxy, which hands each request to a relay."""

    async def handle(self, incoming: Incoming) -> None: ...
    async def close(self) -> None: ...


class _Served(Connection):
    """A connection whose requests go to the way in, one after the other."""

    def __init__(self, way_in: WayIn, tasks: dict[Connection, asyncio.Task[None]]) -> None:
        super().__init__()
        self._way_in, self._tasks = way_in, tasks

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        self._tasks[self] = asyncio.create_task(self._serve())

    async def _serve(self) -> None:
        with contextlib.closing(self):
            while request := await self.next_request():
                handle = self.tunnel or self._way_in.handle
                call = asyncio.ensure_future(handle(Incoming(request, self)))
                await asyncio.gather(call, return_exceptions=True)  # A hang-up cancels it.
        await asyncio.shield(self.lost)  # The end of an answer may still be on its way.
        del self._tasks[self]


class Server(NamedTuple):
    """A server that is listening."""

    port: int
    loop: asyncio.AbstractEventLoop

    def catch_up(self) -> None:
        """Wait until the requests that have been sent to it are in the relay's hands."""
        if not self.loop.is_closed():
            done = asyncio.run_coroutine_threadsafe(_catch_up(), self.loop)
            wait([done], _SECONDS_TO_CATCH_UP)


@contextlib.contextmanager
def listening(way_in: WayIn, host: str) -> Iterator[Server]:
    """Serve within the block. Calls under way at its end are cut off, and saved as they stand."""
    stop: Future[None] = Future()
    with socket.create_server((host, 0), backlog=_BACKLOG) as listener:
        # `asyncio.run` would take its loop from the test's policy, and tell the policy of it.
        server = Server(listener.getsockname()[1], asyncio.SelectorEventLoop())
        # The copy carries the phase, and the recorded function, that the proxy was started in.
        thread = threading.Thread(
            target=_run_within,
            args=(contextvars.copy_context(), server.loop, way_in, listener, stop),
            name="agent-replay-proxy",
            daemon=True,
        )
        thread.start()
        try:
            yield server
        finally:
            stop.set_result(None)
            thread.join()


def _run_within(context: contextvars.Context, *args: Any) -> None:
    """Run the server in `context`.

    By this function's module, a sleep tells that the thread is none of the test's.
    """
    context.run(_run, *args)


def _run(
    loop: asyncio.AbstractEventLoop, way_in: WayIn, listener: socket.socket, stop: Future[None]
) -> None:
    with contextlib.closing(loop):
        loop.run_until_complete(_serve(way_in, listener, stop))
        loop.run_until_complete(way_in.close())
        loop.run_until_complete(loop.shutdown_asyncgens())


async def _serve(way_in: WayIn, listener: socket.socket, stop: Future[None]) -> None:
    connections: dict[Connection, asyncio.Task[None]] = {}
    accepting = await asyncio.get_running_loop().create_server(
        lambda: _Served(way_in, connections), sock=listener, backlog=_BACKLOG
    )
    await asyncio.wrap_future(stop)
    await _catch_up()  # A child may have sent a call and exited. If that is a miss, it counts.
    accepting.close()
    await _catch_up()
    for connection in connections:
        connection.transport.abort()
    tasks = asyncio.all_tasks() - {asyncio.current_task()}
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


async def _catch_up() -> None:
    for _ in range(_TURNS_TO_CATCH_UP):
        await asyncio.sleep(0)
