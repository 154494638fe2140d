"""The host, which answers the children of this process, with one thread for each connection.

It is open from the first invitation until the test or block has ended and no child is left.
"""

from __future__ import annotations

import atexit
import contextlib
import contextvars
import itertools
import pickle
import sys
import threading
from collections.abc import Callable, Iterator
from multiprocessing import AuthenticationError
from multiprocessing.connection import Connection, wait
from typing import Any

from .._engine import context
from .._engine.runtime import runtime
from .._support.errors import Refusal
from . import messages
from .channel import Listener
from .messages import Handle, Question

_CONTEXT: tuple[contextvars.ContextVar[Any], ...] = (runtime.own, context.parent, context.phase)
_PATIENCE_SECONDS = 1.0
_numbers = itertools.count(1)


def issue_ticket() -> int:
    """A number for the block, function and phase that we are in, until the test or block ends."""
    assert runtime.host
    ticket: int = runtime.host.ticket_for(tuple(variable.get() for variable in _CONTEXT))
    return ticket


class Host:
    """The parent's side of all its children."""

    _lock = threading.RLock()
    """It also covers the opening and closing of hosts."""

    def __init__(self) -> None:
        self._listener = Listener()
        self.address = self._listener.address
        self._inviting = 0
        self._is_needed = self._is_closed = False
        self._expected: dict[bytes, Any] = {}
        """By name: the processes that have been started, and have not connected yet."""
        self._threads: dict[Connection, threading.Thread] = {}
        self._children: dict[Connection, bytes] = {}
        self._kept: dict[bytes, dict[int, object]] = {}
        self._tickets: dict[tuple[object, ...], int] = {}
        self._contexts: dict[int, tuple[object, ...]] = {}
        self._gate = threading.Lock()
        self._busy: list[None] = []
        self._accepting = _started(self._accept)
        atexit.register(self._listener.close)

    @classmethod
    @contextlib.contextmanager
    def opened(cls, name: bytes, process: Any) -> Iterator[Host]:
        """Around the start of `process`, or the making of a task."""
        with cls._lock:
            host: Host = runtime.host or cls()
            runtime.host, host._is_needed = host, True
            host._inviting += 1
            if process:
                host._expected[name] = process
        try:
            yield host
        finally:
            with cls._lock:
                host._inviting -= 1

    def ticket_for(self, values: tuple[object, ...]) -> int:
        with self._lock:
            number = self._tickets.setdefault(values, next(_numbers))
            self._contexts[number] = values
            return number

    def rest(self) -> None:
        with self._lock:
            self._is_needed = False
            self._tickets, self._contexts = {}, {}
            threads = dict(self._threads)
        for connection, thread in threads.items():
            for _ in range(100):
                if thread.is_alive() and self._may_have_ended(connection):
                    thread.join(_PATIENCE_SECONDS / 100)
        self._close_if_unused()

    @contextlib.contextmanager
    def standing_still(self) -> Iterator[None]:
        """A lock that one of our threads held at a fork would stay locked in the child for ever."""
        with self._gate:
            for _ in range(1000):  # A route may wait for the very thread that forks.
                if self._busy:
                    threading.Event().wait(_PATIENCE_SECONDS / 1000)
            yield

    def wait_for(self, event: threading.Event) -> None:
        """While answering a child. A fork need not wait for this."""
        self._busy.pop()
        event.wait()
        with self._gate:
            self._busy.append(None)

    def disown(self) -> None:
        """In a forked child, which has our sockets and none of our threads."""
        Host._lock, runtime.host = threading.RLock(), None
        self._listener.close()
        for connection in self._threads:
            with contextlib.suppress(OSError):  # Its thread was closing it.
                connection.close()

    def _may_have_ended(self, connection: Connection) -> bool:
        """Its child has gone, or else has asked something just now."""
        with self._lock:
            return connection.closed or connection.poll()

    def _close_if_unused(self) -> None:
        with self._lock:
            if self._is_closed or self._is_needed or self._inviting:
                return
            self._expected = {name: it for name, it in self._expected.items() if _is_alive(it)}
            if self._expected or not all(each.closed for each in self._threads):
                return
            self._is_closed, runtime.host = True, None
            with contextlib.suppress(OSError):
                self._listener.wake()
        if self._accepting.is_alive():
            self._accepting.join(_PATIENCE_SECONDS)

    def _accept(self) -> None:
        with contextlib.closing(self._listener), contextlib.suppress(OSError):
            while connection := self._listener.accept():
                with self._lock:
                    if self._is_closed:
                        connection.close()
                        break
                    for each, thread in list(self._threads.items()):
                        if each.closed and not thread.is_alive():
                            del self._threads[each]
                    self._threads[connection] = _started(self._serve, connection)
        atexit.unregister(self._listener.close)

    def _serve(self, connection: Connection) -> None:
        try:
            with contextlib.suppress(EOFError, OSError, AuthenticationError):
                self._listener.admit(connection)
                child = connection.recv_bytes()
                with self._lock:
                    self._children[connection] = child
                    self._kept.setdefault(child, {})
                    self._expected.pop(child, None)
                while data := connection.recv_bytes():
                    with self._gate:
                        self._busy.append(None)
                    try:
                        reply = contextvars.Context().run(self._reply, child, data)
                    finally:
                        self._busy.pop()
                    connection.send_bytes(reply)
        finally:
            with self._lock:
                connection.close()
                if (child := self._children.pop(connection, b"")) not in self._children.values():
                    self._kept.pop(child, None)
            self._close_if_unused()

    def _reply(self, child: bytes, data: bytes) -> bytes:
        kept = self._kept[child]

        def name_of(thing: Any) -> object:
            if not messages.stays_at_home(thing):
                return None
            kept[number := next(_numbers)] = thing
            is_ours = thing.__class__.__module__.startswith(__name__.partition(".")[0])
            return Handle(child, number), id(thing), thing.__class__ if is_ours else object

        try:
            question = messages.loads(data, self._named)
            for number in question.released:
                kept.pop(number, None)
            return messages.dumps((self._answer(question), None), name_of)
        except BaseException as error:
            return messages.dumps((None, _portable(error)), lambda thing: None)

    def _answer(self, question: Question) -> object:
        for digits in question.generated:
            runtime.generated.add(digits)
        for variable, value in zip(_CONTEXT, self._contexts.get(question.ticket, ()), strict=False):
            variable.set(value)
        if outermost := question.parent:
            while outermost.outer:
                outermost = outermost.outer
            outermost.outer = context.parent.get()
            context.parent.set(question.parent)
        context.phase.set(question.phase or context.phase.get())
        context.serving.set(question.serving)
        context.child.set(context.Child(question.caller, *question.fork))
        return question.function(*question.args, **question.keywords)

    def _named(self, handle: Handle) -> object:
        return self._kept[handle.child][handle.number]


def _portable(error: BaseException) -> BaseException:
    """A route may raise anything, and not everything can be pickled."""
    try:
        pickle.loads(messages.dumps(error, lambda thing: None))
    except Exception:
        refusal = Refusal(f"{error!r} was raised for a child process, and cannot be sent to it.")
        return session.refuse(refusal) if (session := runtime.current()) else refusal
    return error


def _is_alive(process: Any) -> bool:
    """Not by `is_alive`, which would reap it behind the back of whoever joins it."""
    try:
        return not wait([process.sentinel], 0)
    except (ValueError, OSError):  # It is closed, or could not be started.
        return False


def _started(function: Callable[..., None], *args: object) -> threading.Thread:
    thread = threading.Thread(None, function, "agent-replay-host", args, daemon=True)
    monkey = sys.modules.get("gevent.monkey")
    if monkey and monkey.is_module_patched("threading"):  # A greenlet would block all others.
        monkey.get_original("_thread", "start_new_thread")(function, args)
    else:
        contextvars.Context().run(thread.start)  # Within no function or phase.
    return thread
