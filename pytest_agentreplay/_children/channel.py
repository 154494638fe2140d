"""The sockets between a parent and its children. Only who has the parent's key can use one.

They are made with `_socket`, out of reach of our own guard, and of pytest-socket's.
"""

from __future__ import annotations

import _socket
import os
import sys
import tempfile
from multiprocessing.connection import Connection, answer_challenge, deliver_challenge
from typing import Any, NamedTuple

_FAMILY = _socket.AF_INET if sys.platform == "win32" else _socket.AF_UNIX


class Address(NamedTuple):
    """Where a parent listens, and the key that it asks for."""

    place: Any
    key: bytes


class Listener:
    """The parent's end."""

    def __init__(self) -> None:
        name = f"agent-replay-{os.urandom(8).hex()}"
        place: Any = {"linux": f"\0{name}", "win32": ("127.0.0.1", 0)}.get(sys.platform)
        self._file = None if place else os.path.join(tempfile.gettempdir(), name)
        self._socket = _blocking_socket()
        self._socket.bind(self._file or place)
        self._socket.listen(128)
        self._process = os.getpid()
        self.address = Address(self._socket.getsockname(), os.urandom(32))

    def accept(self) -> Connection:
        """`admit` it before reading from it."""
        accepted = _socket.socket(fileno=self._socket._accept()[0])  # type: ignore[attr-defined]
        accepted.setblocking(True)
        return Connection(accepted.detach())

    def admit(self, connection: Connection) -> None:
        deliver_challenge(connection, self.address.key)
        answer_challenge(connection, self.address.key)

    def wake(self) -> None:
        """Make `accept` return."""
        _connected(self.address).close()

    def close(self) -> None:
        self._socket.close()
        if self._file and self._process == os.getpid() and os.path.exists(self._file):
            os.unlink(self._file)


def connect(address: Address) -> Connection:
    connection = _connected(address)
    answer_challenge(connection, address.key)
    deliver_challenge(connection, address.key)
    return connection


def _connected(address: Address) -> Connection:
    socket = _blocking_socket()
    try:
        socket.connect(address.place)
        return Connection(socket.detach())
    finally:
        socket.close()


def _blocking_socket() -> _socket.socket:
    socket = _socket.socket(_FAMILY)
    socket.setblocking(True)  # Whatever the default time-out.
    return socket
