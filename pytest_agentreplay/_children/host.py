"""The host, which serves the children of this process, with one thread for each connection.

It is open from the first invitation until the test or block has ended and no child is left.
"""

from __future__ import annotations

import _socket
import contextlib
import contextvars
import os
import threading
from collections.abc import Iterator
from multiprocessing import AuthenticationError
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess

from .._clients.listener import Door
from .._support.locks import native_lock
from .answering import reply_to
from .gate import Gate
from .guest import Guest
from .link import Address, admit
from .tickets import Tickets

_LOOKS, _SECONDS_PER_LOOK = 100, 0.01


class Host:
    """The parent's side of all its children."""

    running: Host | None = None
    _lock = native_lock()
    """It also covers the opening and closing of hosts."""

    def __init__(self) -> None:
        self.tickets = Tickets()
        self.gate = Gate()
        self._inviting = 0
        self._is_needed = False
        self._expected: dict[bytes, BaseProcess] = {}
        """By name: the processes that have been started, and have not connected yet."""
        self._guests: dict[bytes, Guest] = {}
        self._names: dict[Connection, bytes] = {}
        self._threads: dict[Connection, threading.Thread] = {}
        self._door = Door(self._serve)
        self.address = Address(self._door.address, os.urandom(32))

    @classmethod
    @contextlib.contextmanager
    def opened(cls, name: bytes, process: BaseProcess | None) -> Iterator[Host]:
        """Around the start of `process`, or the making of a task."""
        with cls._lock:
            host = cls.running = cls.running or cls()
            host._is_needed = True
            host._inviting += 1
            if process:
                host._expected[name] = process
        try:
            yield host
        finally:
            with cls._lock:
                host._inviting -= 1

    def rest(self) -> None:
        """Close, or else do so when the last child has gone."""
        with self._lock:
            self._is_needed = False
            self.tickets.expire()
            threads = dict(self._threads)
        for connection, thread in threads.items():
            for _ in range(_LOOKS):
                if thread.is_alive() and self._may_have_ended(connection):
                    thread.join(_SECONDS_PER_LOOK)
        self._close_if_unused()

    def disown(self) -> None:
        """Close a forked child's copies of our sockets, which have no threads there."""
        Host._lock, Host.running = native_lock(), None
        for connection in self._threads:
            with contextlib.suppress(OSError):  # Its thread was closing it.
                connection.close()

    def _may_have_ended(self, connection: Connection) -> bool:
        """Whether its child has gone, or else has asked something just now."""
        with self._lock:
            return connection.closed or connection.poll()

    def _close_if_unused(self) -> None:
        with self._lock:
            if self is not Host.running or self._is_needed or self._inviting:
                return
            self._expected = {name: it for name, it in self._expected.items() if _is_alive(it)}
            if self._expected or not all(each.closed for each in self._threads):
                return
            Host.running = None
        self._door.close()

    def _serve(self, thread: threading.Thread, socket: _socket.socket) -> None:
        with self._lock:
            if self is not Host.running:
                return
            connection = Connection(socket.detach())
            self._forget_ended_threads()
            self._threads[connection] = thread
        try:
            with contextlib.suppress(EOFError, OSError, AuthenticationError):
                guest = self._guest(connection, admit(connection, self.address))
                while True:
                    data = connection.recv_bytes()
                    with self.gate.passed():
                        reply = contextvars.Context().run(reply_to, data, guest)
                    connection.send_bytes(reply)
        finally:
            self._hang_up(connection)
            self._close_if_unused()

    def _forget_ended_threads(self) -> None:
        for connection, thread in list(self._threads.items()):
            if connection.closed and not thread.is_alive():
                del self._threads[connection]

    def _guest(self, connection: Connection, name: bytes) -> Guest:
        with self._lock:
            self._names[connection] = name
            self._expected.pop(name, None)
            return self._guests.setdefault(name, Guest(self.tickets, self.gate))

    def _hang_up(self, connection: Connection) -> None:
        with self._lock:
            connection.close()
            name = self._names.pop(connection, b"")
            if name not in self._names.values():
                self._guests.pop(name, None)


def _is_alive(process: BaseProcess) -> bool:
    """Not by `is_alive`, which would reap it behind the back of whoever joins it."""
    try:
        return not wait([process.sentinel], 0)
    except (ValueError, OSError):  # It is closed, or could not be started.
        return False
