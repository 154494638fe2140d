"""The servers of this process, where they take a request. What they do for it is marked as theirs.

The mark is the server's port, in a context variable. Tasks inherit it, and threads are handed it.
"""

from __future__ import annotations

import functools
import socket
import threading
from collections.abc import Callable
from inspect import iscoroutinefunction
from types import ModuleType
from typing import Any

from .._engine.context import holding, serving
from .._support.patching import Patches

_UVICORN = ("h11_impl", "httptools_impl", "zttp_impl", "zttp_h2_impl")


def patch(patches: Patches) -> None:
    accept, start = socket.socket.accept, threading.Thread.start

    @functools.wraps(accept)
    def accept_and_mark(listener: socket.socket) -> Any:
        """This covers any server that starts a task or a thread for each connection."""
        accepted = accept(listener)
        _mark(listener.getsockname())
        return accepted

    @functools.wraps(start)
    def start_marked(thread: threading.Thread) -> None:
        if port := serving.get():
            thread.run = functools.partial(_call_for, port, thread.run)  # type: ignore[method-assign]
        start(thread)

    patches.set(socket.socket, "accept", accept_and_mark)
    patches.set(threading.Thread, "start", start_marked)
    patches.on_import("concurrent.futures.thread", functools.partial(_patch_pools, patches))

    # These may have accepted their connection before the test, or by other means.
    def at(name: str, kind: str, method: str, address_of: Callable[..., object]) -> None:
        patches.on_import(name, functools.partial(_patch_entry, patches, kind, method, address_of))

    at(
        "http.server",
        "BaseHTTPRequestHandler",
        "parse_request",
        lambda it, *_: it.server.server_address,
    )
    at("aiohttp.web_protocol", "RequestHandler", "_handle_request", _address_in_aiohttp)
    # Python 3.15 starts a connection's task in the server's context, not in that of `accept`.
    at("asyncio.selector_events", "BaseSelectorEventLoop", "_accept_connection2", _address_in_loop)
    for name in _UVICORN:
        module = f"uvicorn.protocols.http.{name}"
        at(module, "RequestResponseCycle", "run_asgi", lambda it, *_: it.scope["server"])


def _patch_pools(patches: Patches, module: ModuleType) -> None:
    submit = module.ThreadPoolExecutor.submit

    @functools.wraps(submit)
    def submit_marked(pool: Any, function: Any, /, *args: Any, **keywords: Any) -> Any:
        if not (port := serving.get()):
            return submit(pool, function, *args, **keywords)
        # This may start a worker, which will serve others too.
        task = functools.partial(_call_for, port, function)
        return _call_for(0, submit, pool, task, *args, **keywords)

    patches.set(module.ThreadPoolExecutor, "submit", submit_marked)


def _patch_entry(
    patches: Patches, kind: str, method: str, address_of: Callable[..., object], module: Any
) -> None:
    owner = getattr(module, kind, None)
    if (enter := getattr(owner, method, None)) is None:
        return

    @functools.wraps(enter)
    def enter_marked(handler: Any, *args: Any, **keywords: Any) -> Any:
        try:
            address = address_of(handler, *args)
        except (AttributeError, KeyError, TypeError, OSError):
            address = None  # A test's own stand-in for a server, or a connection that has ended.
        _mark(address)
        return enter(handler, *args, **keywords)

    @functools.wraps(enter)
    async def aenter_marked(handler: Any, *args: Any, **keywords: Any) -> Any:
        return await enter_marked(handler, *args, **keywords)

    patches.set(owner, method, aenter_marked if iscoroutinefunction(enter) else enter_marked)


def _address_in_aiohttp(handler: Any, *args: Any) -> object:
    return handler.transport.get_extra_info("sockname")


def _address_in_loop(loop: object, protocol_factory: object, connection: Any, *args: Any) -> object:
    return connection.getsockname()


def _mark(address: object) -> None:
    if isinstance(address, tuple | list):
        serving.set(address[1] or 0)


def _call_for(port: int, function: Any, /, *args: Any, **keywords: Any) -> Any:
    with holding(serving, port):
        return function(*args, **keywords)
