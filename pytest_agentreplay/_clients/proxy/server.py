"""The proxy's server: uvicorn on a thread and a loop of its own, so that the test may block.

The process is the test's, and may run a uvicorn of its own. So this takes uvicorn's HTTP protocol
without its `Server`, which handles signals, logs, and stops only at its next tick.
"""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import logging
import socket
import threading
from collections.abc import Iterator
from concurrent.futures import Future, wait
from typing import Any, NamedTuple

import uvicorn
from uvicorn.protocols.http.h11_impl import H11Protocol
from uvicorn.server import ServerState

from .incoming import Incoming
from .relay import Relay

_LONGEST_HEAD = 2**18
_BACKLOG = 512
_IDLE_SECONDS = 24 * 3600  # To close an idle connection is to race with the child's next call.
_TURNS_TO_CATCH_UP = 32  # It takes the loop about six to get from a new connection to its request.
_SECONDS_TO_CATCH_UP = 5.0  # A route of the test's may be holding the loop up.


class _Config(uvicorn.Config):
    """uvicorn's settings, without its logging."""

    def configure_logging(self) -> None:
        """Even without a `log_config`, uvicorn would name a level and change its loggers."""


class _Connection(H11Protocol):
    """A connection that logs nothing."""

    def __init__(self, config: _Config, state: ServerState) -> None:
        super().__init__(config, state, {})
        # A connection that is dropped on purpose is no error for the test's `caplog`.
        self.logger = logging.Logger(__name__, logging.CRITICAL + 1)
        self.access_log = False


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
def listening(relay: Relay, host: str) -> Iterator[Server]:
    """Calls that are under way at the end are cut off, and saved as they stand."""
    stop: Future[None] = Future()
    config = _config(relay)
    with socket.create_server((host, 0), backlog=_BACKLOG) as listener:
        # `asyncio.run` would take its loop from the test's policy, and tell the policy of it.
        server = Server(listener.getsockname()[1], asyncio.SelectorEventLoop())
        # The copy carries the phase, and the recorded function, that the proxy was started in.
        thread = threading.Thread(
            target=contextvars.copy_context().run,
            args=(_run, server.loop, relay, config, listener, stop),
            name="agent-replay-proxy",
            daemon=True,
        )
        thread.start()
        try:
            yield server
        finally:
            stop.set_result(None)
            thread.join()


def _config(relay: Relay) -> _Config:
    async def app(scope: Any, receive: Any, send: Any) -> None:
        await relay.handle(Incoming(scope, receive, send))

    config = _Config(
        app,
        interface="asgi3",
        http="h11",
        ws="none",
        lifespan="off",
        workers=1,
        proxy_headers=False,
        timeout_keep_alive=_IDLE_SECONDS,
        h11_max_incomplete_event_size=_LONGEST_HEAD,
    )
    config.load()
    return config


def _run(
    loop: asyncio.AbstractEventLoop,
    relay: Relay,
    config: _Config,
    listener: socket.socket,
    stop: Future[None],
) -> None:
    with contextlib.closing(loop):
        loop.run_until_complete(_serve(config, listener, stop))
        loop.run_until_complete(relay.close())
        loop.run_until_complete(loop.shutdown_asyncgens())


async def _serve(config: _Config, listener: socket.socket, stop: Future[None]) -> None:
    state = ServerState()
    accepting = await asyncio.get_running_loop().create_server(
        lambda: _Connection(config, state), sock=listener, backlog=_BACKLOG
    )
    await asyncio.wrap_future(stop)
    await _catch_up()  # A child may have sent a call and exited. If that is a miss, it counts.
    accepting.close()
    await _catch_up()
    for connection in list(state.connections):
        connection.transport.abort()
    tasks = asyncio.all_tasks() - {asyncio.current_task()}
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


async def _catch_up() -> None:
    for _ in range(_TURNS_TO_CATCH_UP):
        await asyncio.sleep(0)
