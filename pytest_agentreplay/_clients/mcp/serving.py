"""The command that stands for an MCP server, and the door by which its stubs call the test."""

from __future__ import annotations

import _socket
import contextlib
import json
import os
import sys
import threading
from collections.abc import Iterable, Mapping

from ..._engine import context
from ..._engine.session import AnySession, Session
from ..._support.errors import AgentReplayError
from ..listener import Address, Door
from . import stub
from .commands import Start
from .connection import Connection

_SECONDS_TO_END = 3.0


def command_for(session: AnySession, command: Iterable[str | os.PathLike[str]]) -> list[str]:
    """The command of a stub that stands for `command`."""
    is_a_list = isinstance(command, Iterable) and not isinstance(command, str | bytes)
    words = list(command) if is_a_list else []
    if not (words and all(isinstance(word, str | os.PathLike) for word in words) and words[0]):
        # It may hold a secret, so the message does not quote it.
        raise AgentReplayError(
            "The command of an MCP server is a list of strings: its program, then its arguments."
        )
    if session.closed:
        raise AgentReplayError("This cassette is closed, so no MCP server can be started for it.")
    texts = [os.fspath(word) for word in words]
    if stub.__file__ in texts:
        return texts
    # A child's stubs call its parent, so only the process that has a cassette ever serves them.
    address = open_door(session, {}) if isinstance(session, Session) else session.open_mcp_door()
    return [sys.executable, "-I", "-S", stub.__file__, *address, *texts]


def open_door(session: Session, of_a_child: Mapping[str, str]) -> Address:
    """Serve the stubs of one command. `of_a_child` is the environment of a child that has asked."""
    return _Stubs(session, of_a_child).door.address


class _Stubs:
    """The test's end for one command, which may be started any number of times."""

    def __init__(self, session: Session, of_a_child: Mapping[str, str]) -> None:
        self._session = session
        self._of_a_child = of_a_child
        self._is_closed = False
        self._served: dict[Connection, tuple[threading.Thread, stub.Link]] = {}
        self._function = context.parent.get()
        self.door = Door(self._serve)
        session.follow(self)

    def save_as_it_stands(self) -> None:
        """Its test is ending, and so do its servers."""
        self._is_closed = True
        self.door.close()
        served = dict(self._served)
        for connection in served:
            connection.end()
        for thread, link in served.values():
            if thread.is_alive():
                thread.join(_SECONDS_TO_END)
            with contextlib.suppress(OSError):  # The stub is stuck.
                link.socket.shutdown(_socket.SHUT_RDWR)

    def _serve(self, thread: threading.Thread, socket: _socket.socket) -> None:
        link, lines = stub.Link(socket), stub.lines_from(socket)
        try:
            start = Start(**json.loads(next(lines, b"")[1:]))
        except ValueError:
            return  # The stub was killed before it had said all.
        # A server is not told apart by what it merely inherits, from us or from a child.
        env = {name: it for name, it in start.env.items() if self._of_a_child.get(name) != it}
        connection = Connection(self._session, link, start._replace(env=env))
        self._served[connection] = thread, link
        if self._is_closed:
            connection.end()
        with context.holding(context.parent, self._function):
            connection.serve(lines)
        del self._served[connection]
