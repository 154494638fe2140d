"""The listener that stubs call, which lasts until its cassette is closed.

Its socket is made with `_socket`, out of reach of our own guard, and of pytest-socket's.
"""

from __future__ import annotations

import _socket
import contextlib
import hmac
import json
import os
import sys
import threading
from collections.abc import Iterable

from ..._engine import context
from ..._engine.session import Session
from ..._support.errors import AgentReplayError
from . import stub
from .commands import Start
from .connection import Connection

_SECONDS_TO_END = 3.0


def command_for(session: Session, command: Iterable[str | os.PathLike[str]]) -> list[str]:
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
    return [sys.executable, "-I", "-S", stub.__file__, *_Listener(session).address, *texts]


class _Listener:
    """The test's end for one command, which may be started any number of times."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._parent = context.parent.get()
        self._socket = _socket.socket()
        self._socket.setblocking(True)
        self._socket.bind((stub.HOST, 0))
        self._socket.listen(128)
        self._port, self._key = self._socket.getsockname()[1], os.urandom(16).hex()
        self.address = str(self._port), self._key
        self._is_closed = False
        self._served: dict[Connection, tuple[threading.Thread, stub.Link]] = {}
        self._accepting = threading.Thread(target=self._accept, daemon=True)
        self._accepting.start()
        session.follow(self)

    def save_as_it_stands(self) -> None:
        """Its test is ending, and so do its servers."""
        self._is_closed = True
        with contextlib.closing(_socket.socket()) as waker, contextlib.suppress(OSError):
            waker.connect((stub.HOST, self._port))
        self._accepting.join(_SECONDS_TO_END)
        served = dict(self._served)
        for connection in served:
            connection.end()
        for thread, link in served.values():
            thread.join(_SECONDS_TO_END)
            with contextlib.suppress(OSError):  # The stub is stuck.
                link.socket.shutdown(_socket.SHUT_RDWR)

    def _accept(self) -> None:
        with contextlib.closing(self._socket):
            while True:
                socket = _socket.socket(fileno=self._socket._accept()[0])  # type: ignore[attr-defined]
                if self._is_closed:
                    return socket.close()
                threading.Thread(target=self._serve, args=[stub.Link(socket)], daemon=True).start()

    def _serve(self, link: stub.Link) -> None:
        with contextlib.closing(link.socket):
            lines = stub.lines_from(link.socket)
            key, _, start = next(lines, b"")[1:].partition(b" ")
            if not hmac.compare_digest(key, self._key.encode()):
                return
            connection = Connection(self._session, link, Start(**json.loads(start)))
            self._served[connection] = threading.current_thread(), link
            if self._is_closed:
                connection.end()
            with context.holding(context.parent, self._parent):
                connection.serve(lines)
            del self._served[connection]
