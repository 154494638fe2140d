"""The one socket on which this process listens for its children and for the stubs of MCP servers.

Each user opens a *door* in it, which has a random key. A caller sends that key first, and is let in
with one byte. The socket is there only while a door is open.

It is made with `_socket`, out of reach of our own guard, and of pytest-socket's.
"""

from __future__ import annotations

import _socket
import contextlib
import contextvars
import hmac
import os
import sys
import threading
from collections.abc import Callable
from typing import NamedTuple

from .._support.locks import native_lock

Serve = Callable[[threading.Thread, _socket.socket], None]
"""Talks to one caller, in a thread of its own. The socket is closed when it returns.

Join the thread only if it `is_alive`: under gevent it never is, since another stands for it.
"""

# On Linux a socket can have a name that is no file, and works in a sandbox that has no loopback.
_HAS_NAMES = sys.platform == "linux"
_HOST = "127.0.0.1"
_KEY_LENGTH = 32
_WELCOME = b"+"
_SECONDS_TO_END = 1.0


class Address(NamedTuple):
    """The way to a door, in words that a command line can hold."""

    place: str
    """The name of the socket, or its port on loopback."""
    key: str


class Door:
    """One user's part of the listener. `serve` gets each caller who has its key."""

    def __init__(self, serve: Serve) -> None:
        key = os.urandom(_KEY_LENGTH // 2).hex()
        with _Listener.lock:
            if _Listener.running is None:
                _Listener.running = _Listener()
            self._listener = _Listener.running
            self._listener.doors[key] = serve
        self.address = Address(self._listener.place, key)

    def close(self) -> None:
        """Let nobody else in. Those who are in stay."""
        listener = self._listener
        with _Listener.lock:
            listener.doors.pop(self.address.key, None)
            if listener.doors or listener is not _Listener.running:
                return
            _Listener.running = None
        listener.stop()


def connect(address: Address) -> _socket.socket:
    """Go in by a door, or raise `OSError`. The MCP stub does the same in its own `connect`."""
    socket = _connected(address.place)
    try:
        socket.sendall(address.key.encode())
        if socket.recv(1) != _WELCOME:
            raise ConnectionRefusedError("The door is closed.")
    except BaseException:
        socket.close()
        raise
    return socket


class _Listener:
    """The socket, and the thread that accepts its callers."""

    lock = native_lock()
    running: _Listener | None = None

    def __init__(self) -> None:
        self.doors: dict[str, Serve] = {}
        """By their keys."""
        if _HAS_NAMES:
            self.place = f"agent-replay-{os.urandom(8).hex()}"
            self._socket = _prepared(_socket.socket(_socket.AF_UNIX))
            self._socket.bind(f"\0{self.place}")
        else:
            self._socket = _prepared(_socket.socket())
            self._socket.bind((_HOST, 0))
            self.place = str(self._socket.getsockname()[1])
        self._socket.listen(128)
        self._is_stopped = False
        self._accepting = _started(self._accept)

    def stop(self) -> None:
        self._is_stopped = True
        with contextlib.suppress(OSError):
            _connected(self.place).close()  # To close a socket would not end its `accept`.
        if self._accepting.is_alive():
            self._accepting.join(_SECONDS_TO_END)

    @classmethod
    def disown(cls) -> None:
        """Close a forked child's copy of the socket, which has no thread there."""
        if cls.running:
            cls.running._socket.close()
        cls.lock, cls.running = native_lock(), None

    def _accept(self, thread: threading.Thread) -> None:
        with contextlib.closing(self._socket), contextlib.suppress(OSError):
            while True:
                socket = _socket.socket(fileno=self._socket._accept()[0])  # type: ignore[attr-defined]
                if self._is_stopped:
                    socket.close()
                    return
                _started(self._admit, socket)

    def _admit(self, thread: threading.Thread, socket: _socket.socket) -> None:
        with contextlib.closing(socket):
            try:
                serve = self._door_for(_prepared(socket).recv(_KEY_LENGTH, _socket.MSG_WAITALL))
                if serve is None:
                    return
                socket.sendall(_WELCOME)
            except OSError:
                return
            serve(thread, socket)

    def _door_for(self, given: bytes) -> Serve | None:
        for key, serve in self.doors.copy().items():
            if hmac.compare_digest(given, key.encode()):
                return serve
        return None


def _connected(place: str) -> _socket.socket:
    is_a_port = place.isdecimal()
    socket = _prepared(_socket.socket(_socket.AF_INET if is_a_port else _socket.AF_UNIX))
    try:
        socket.connect((_HOST, int(place)) if is_a_port else f"\0{place}")
    except BaseException:
        socket.close()
        raise
    return socket


def _prepared(socket: _socket.socket) -> _socket.socket:
    socket.setblocking(True)  # Whatever the default time-out.
    if socket.family == _socket.AF_INET:
        socket.setsockopt(_socket.IPPROTO_TCP, _socket.TCP_NODELAY, 1)
    return socket


def _started(function: Callable[..., None], *args: object) -> threading.Thread:
    """Start a thread that calls `function` with that thread and `args`."""

    def run() -> None:
        function(thread, *args)

    thread = threading.Thread(target=run, name="agent-replay-listener", daemon=True)
    monkey = sys.modules.get("gevent.monkey")
    if monkey and monkey.is_module_patched("threading"):  # A greenlet would block all others.
        monkey.get_original("_thread", "start_new_thread")(run, ())
    else:
        contextvars.Context().run(thread.start)  # Within no function or phase.
    return thread


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_Listener.disown)
