"""The connections between a child and its parent's host."""

from __future__ import annotations

import contextlib
from multiprocessing import AuthenticationError
from multiprocessing.connection import Connection, answer_challenge, deliver_challenge
from typing import NamedTuple

from .._clients import listener
from .._support.errors import Refusal


class Address(NamedTuple):
    """Where a host listens."""

    door: listener.Address
    secret: bytes
    """Each end proves that it has this, and never sends it. Both unpickle what the other sends."""


class Link:
    """A child's connections. A thread takes one that is idle, so none waits for another."""

    def __init__(self, address: Address, name: bytes) -> None:
        """`name` tells the host which connections are those of one child."""
        self.address = address
        self._name = name
        self._connections: list[Connection] = []
        self._idle: list[Connection] = []

    def exchange(self, data: bytes) -> bytes:
        """Send a message, and wait for its reply."""
        try:
            connection = self._idle.pop()
        except IndexError:
            connection = self._new_connection()
        try:
            connection.send_bytes(data)
            reply = connection.recv_bytes()
        except (EOFError, ConnectionError):
            raise _orphaned() from None
        self._idle.append(connection)  # Not one that was interrupted, whose reply is still to come.
        return reply

    def connect(self) -> None:
        """Connect ahead of the first message, so that the host stays open."""
        self._idle.append(self._new_connection())

    def close(self) -> None:
        """Close this process's copies of the connections, after a fork."""
        connections, self._connections, self._idle = self._connections, [], []
        for connection in connections:
            with contextlib.suppress(OSError):
                connection.close()

    def _new_connection(self) -> Connection:
        try:
            connection = Connection(listener.connect(self.address.door).detach())
            answer_challenge(connection, self.address.secret)
            deliver_challenge(connection, self.address.secret)
            connection.send_bytes(self._name)
        except (EOFError, ConnectionError, AuthenticationError):
            raise _orphaned() from None
        self._connections.append(connection)
        return connection


def admit(connection: Connection, address: Address) -> bytes:
    """The host's part in opening a connection. It gives the name of the child."""
    deliver_challenge(connection, address.secret)
    answer_challenge(connection, address.secret)
    return connection.recv_bytes()


def _orphaned() -> Refusal:
    return Refusal(
        "The call was not made, because the process that had this child's cassette has ended.\n"
        "  To let a child outlive its parent, open a cassette in the child, with use_cassette."
    )
