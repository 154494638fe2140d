"""The link of a child to its parent, over which it has functions called there."""

from __future__ import annotations

import contextlib
import os
import weakref
from collections.abc import Callable
from multiprocessing import AuthenticationError
from multiprocessing.connection import Connection
from typing import Any

from .._engine import context
from .._engine.playback import Playback
from .._engine.runtime import runtime
from .._engine.session import Session, Unfinished
from .._providers.variables import set_placeholders
from .._support.errors import Refusal
from .._support.hosts import Target
from .._support.model import Request
from .._support.tasks import this_caller
from . import channel, messages
from .host import issue_ticket
from .messages import Handle, Question
from .remote import Remote, remote_for


class Link:
    """A child's connections. A thread takes one that is idle, so none waits for another."""

    def __init__(self, address: channel.Address, name: bytes, ticket: int) -> None:
        self.address = address
        self.ticket = ticket
        """That of the running task, or else of the process. It holds for all of its threads."""
        self.placeholders = set_placeholders()
        """Those that the process has between tasks."""
        self.unfinished: set[Unfinished] = set()
        self.released: list[Handle] = []
        self.remotes: weakref.WeakValueDictionary[int, Remote] = weakref.WeakValueDictionary()
        """By the ids of the objects that they stand for."""
        self._name = name or os.urandom(8)
        self._fork: tuple[Any, ...] = ()
        self._connections: list[Connection] = []
        self._idle: list[Connection] = []
        self._proxies: list[int] = []

    def ask(self, function: Callable[..., Any], /, *args: Any, **keywords: Any) -> Any:
        """Call `function` in the parent, within the function and phase that we are in."""
        __tracebackhide__ = True
        caller = self._name, this_caller()
        within = context.parent.get(), context.phase.get(), context.serving.get()
        where = self.ticket, caller, self._fork, *within
        generated = _taken(runtime.generated.untold or []) if runtime.link is self else []
        released = [each.number for each in _taken(self.released) if each.child == self._name]
        question = Question(function, args, keywords, *where, generated, released)
        data = messages.dumps(
            question, lambda it: it._handle if issubclass(type(it), Remote) else None
        )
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
        result, error = messages.loads(reply, self._remote)
        if error is not None:
            raise error
        return result

    def current(self) -> Session | None:
        in_force: tuple[Session | None, list[int]] = self.ask(_in_force)
        session, proxies = in_force
        for port in self._proxies:
            if port not in proxies:
                runtime.proxies.pop(port, None)
        self._proxies = proxies
        for port in proxies:
            runtime.proxies.setdefault(port, {})
        return session

    def connect(self) -> None:
        self._idle.append(self._new_connection())

    def note_fork(self) -> None:
        self._fork = self.ask(_forked)

    def ticket_for_child(self) -> int:
        if context.parent.get() or context.phase.get():
            ticket: int = self.ask(issue_ticket)
            return ticket
        return self.ticket

    def tell(self) -> None:
        """Let the parent know of the UUIDs that have been made here."""
        if runtime.generated.untold:
            with contextlib.suppress(Refusal):
                self.ask(bool)

    def leave(self) -> None:
        """The process is about to end."""
        for call in list(self.unfinished):
            with contextlib.suppress(Refusal):
                call.save_as_it_stands()
        self.tell()

    def close(self) -> None:
        self._idle.clear()
        for connection in _taken(self._connections):
            connection.close()

    def _new_connection(self) -> Connection:
        try:
            connection = channel.connect(self.address)
            connection.send_bytes(self._name)
        except (EOFError, ConnectionError, FileNotFoundError, AuthenticationError):
            raise _orphaned() from None
        self._connections.append(connection)
        return connection

    def _remote(self, name: tuple[Handle, int, type]) -> Remote:
        handle, identity, kind = name
        remote = self.remotes.get(identity)
        if remote is None:
            remote = self.remotes[identity] = remote_for(handle, kind, self.released)
        else:
            self.released.append(handle)
        return remote


class OutsideOfParent:
    """The parent's receiver of the calls that no cassette is open for."""

    def __init__(self, link: Link) -> None:
        self._link = link

    def claims(self, target: Target) -> bool:
        return bool(self._link.ask(_ask_outside, "claims", target))

    def send(self, request: Request) -> Playback | None:
        playback: Playback | None = self._link.ask(_ask_outside, "send", request)
        return playback


def _taken(items: list[Any]) -> list[Any]:
    """Empties a list that other threads may add to, or take from."""
    taken = []
    with contextlib.suppress(IndexError):
        while True:
            taken.append(items.pop())
    return taken[::-1]


def _orphaned() -> Refusal:
    return Refusal(
        "The call was not made, because the process that had this child's cassette has ended.\n"
        "  To let a child outlive its parent, open a cassette in the child, with use_cassette."
    )


# These run in the parent.


def _in_force() -> tuple[Session | None, list[int]]:
    return runtime.current(), list(runtime.proxies)


def _forked() -> tuple[Any, ...]:
    return "forked", runtime.current()


def _ask_outside(method: str, argument: object) -> object:
    return getattr(runtime.outside, method)(argument) if runtime.outside else None
