"""An HTTP server on a thread and an event loop of its own, so that the test may block."""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import socket
import threading
from collections.abc import Iterator
from concurrent.futures import Future

from aiohttp import web

from .relay import Relay

_LONGEST_HEADER = 2**16


@contextlib.contextmanager
def listening(relay: Relay, host: str) -> Iterator[int]:
    """Gives the port. Calls that are under way at the end are cut off, and saved as they stand."""
    stop: Future[None] = Future()
    with socket.create_server((host, 0), backlog=512) as listener:
        port = listener.getsockname()[1]
        # The copy carries the phase, and the recorded function, that the proxy was started in.
        thread = threading.Thread(
            target=contextvars.copy_context().run,
            args=(asyncio.run, _serve(relay, listener, stop)),
            name="agent-replay-proxy",
            daemon=True,
        )
        thread.start()
        try:
            yield port
        finally:
            stop.set_result(None)
            thread.join()


async def _serve(relay: Relay, listener: socket.socket, stop: Future[None]) -> None:
    server = web.Server(
        relay.handle,
        handler_cancellation=True,
        access_log=None,
        auto_decompress=False,
        max_line_size=_LONGEST_HEADER,
        max_field_size=_LONGEST_HEADER,
    )
    accepting = await asyncio.get_running_loop().create_server(server, sock=listener, backlog=512)
    try:
        await asyncio.wrap_future(stop)
    finally:
        accepting.close()
        await asyncio.sleep(0)  # For connections that have just been accepted.
        for connection in server.connections:
            connection.force_close()
        await server.shutdown(timeout=1)
        await relay.close()
