"""What a child has in place of an object in its parent, and above all in place of a session."""

from __future__ import annotations

import contextlib
import functools
import os
import threading
import weakref
from collections.abc import Callable, Iterator
from types import FunctionType
from typing import Any

from .._engine import context
from .._engine.recording import Recording
from .._engine.runtime import runtime
from .._engine.session import Session, Unfinished
from .._engine.turns import Turn
from .._support.errors import Refusal
from .._support.model import Response
from .._support.settings import Settings
from .messages import Handle
from .under_way import UnderWay


class Remote:
    """An object in the parent. Its attributes are read and set there, and its methods run there."""

    _handle: Handle
    _kind: type

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return self._kind  # For `isinstance`.

    def __getattr__(self, name: str) -> Any:
        if isinstance(getattr(self._kind, name, None), FunctionType):
            return functools.partial(_ask, _call, self, name)
        return _ask(getattr, self, name)

    def __setattr__(self, name: str, value: object) -> None:
        _ask(setattr, self, name, value)

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        return _ask(_call, self, "__call__", *args, **keywords)


class RemoteSession(Remote):
    """A session in the parent. Its own methods are those that involve the child's state."""

    def decide(self, *args: Any) -> Any:
        self._tell_of_variables()
        return _ask(_call, self, "decide", *args)

    def settle(self, *args: Any) -> Any:
        self._tell_of_variables()
        return _ask(_call, self, "settle", *args)

    def complete(self, *args: Any, **keywords: Any) -> None:
        self._tell_of_variables()
        _ask(_call, self, "complete", *args, **keywords)

    @contextlib.contextmanager
    def secrets(self) -> Iterator[Any]:
        yield _Secrets(self)

    def change_settings(self, change: Callable[[Settings], Settings]) -> None:
        _ask(_set_settings, self, change(self.settings))

    def declare_volatile(self, value: str) -> None:
        _ask(_call, self, "declare_volatile", value)
        for parent in context.parents_in(self):
            parent.declared.append(value)

    def follow(self, call: Unfinished) -> None:
        runtime.link.unfinished.add(call)
        if isinstance(call, Recording) and call.reservation:
            self._under_way[call] = _ask(UnderWay, self, call.reservation)

    def arrived(self, call: Unfinished, part: Response | bytes) -> None:
        if under_way := self._under_way.get(call):
            under_way.add(part)

    def forget(self, call: Unfinished) -> None:
        runtime.link.unfinished.discard(call)
        if under_way := self._under_way.pop(call, None):
            _ask(_call, self, "forget", under_way)

    def close(self, **outcome: bool) -> None:
        """A forked child that runs to the end of its parent's block does not end the cassette."""

    def check_all_used(self, **which: bool) -> None:
        """The parent does, when it gets there."""

    @functools.cached_property
    def _under_way(self) -> dict[Unfinished, Any]:
        return {}

    def _tell_of_variables(self) -> None:
        """The child may have secrets in its environment that the parent has not."""
        if vars(self).get("_variables") != (variables := dict(os.environ)):
            _Secrets(self).learn_variables(variables)
            vars(self)["_variables"] = variables


class _RemoteQueue:
    """The parent's queue of turns. A thread waits there, so that an event loop here goes on."""

    def join(self, turn: Turn, wake: Callable[[], object], thread: int = 0) -> bool:
        def wait() -> None:
            with contextlib.suppress(Refusal):
                _ask(_wait_for, turn)
            with contextlib.suppress(RuntimeError):  # Its event loop has ended.
                wake()

        threading.Thread(target=wait, daemon=True).start()
        return True


class RemoteTurn(Remote):
    """A call's turn to end, among the calls of all processes."""

    take, atake, queue = Turn.take, Turn.atake, _RemoteQueue()


_REMOTES: dict[type, type[Remote]] = {Session: RemoteSession, Turn: RemoteTurn}


class _Secrets:
    """A session's secrets. Each method takes the lock anew, or a killed child would keep it."""

    def __init__(self, session: RemoteSession) -> None:
        self._session = session

    def __getattr__(self, name: str) -> Callable[..., Any]:
        return functools.partial(_ask, _call_secrets, self._session, name)


def remote_for(handle: Handle, kind: type, released: list[Handle]) -> Remote:
    remote = _REMOTES.get(kind, Remote)()
    vars(remote).update(_handle=handle, _kind=kind)
    weakref.finalize(remote, released.append, handle).atexit = False
    return remote


def turn_remote(copy: Any, remote: Remote) -> None:
    """Make a forked child's copy stand for the original, for all who hold it already."""
    state = dict(vars(copy))  # It is kept, since a file would be flushed when it is collected.
    vars(copy).clear()
    vars(copy).update(vars(remote), _kept=(state, remote))
    copy.__class__ = type(remote)


def _ask(function: Callable[..., Any], /, *args: Any, **keywords: Any) -> Any:
    __tracebackhide__ = True
    return runtime.link.ask(function, *args, **keywords)


# These run in the parent.


def _call(owner: object, name: str, /, *args: Any, **keywords: Any) -> Any:
    return getattr(owner, name)(*args, **keywords)


def _call_secrets(session: Session, name: str, /, *args: Any, **keywords: Any) -> Any:
    with session.secrets() as secrets:
        return _call(secrets, name, *args, **keywords)


def _wait_for(turn: Turn) -> None:
    woken = threading.Event()
    if turn.queue.join(turn, woken.set):
        runtime.host.wait_for(woken)


def _set_settings(session: Session, settings: Settings) -> None:
    session.change_settings(lambda before: settings)
