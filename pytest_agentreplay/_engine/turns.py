"""The queue in which calls that overlap wait to end, each at its turn.

One rule serves threads, tasks and the proxy: when the process is at rest, the call with the
earliest place goes on. So its caller gets as far as it can before the next is let go.

A thread of the queue's own lets them go, and keeps the time. No caller depends on another one, or
on an event loop's timers, which a test may have frozen.
"""

from __future__ import annotations

import abc
import contextlib
import heapq
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass, field

from .._support.clock import clock
from .._support.tasks import is_on_a_loop, trio_task
from .rest import RestWatch

_POLL_SECONDS = 0.005


class Turn(abc.ABC):
    """The end of one call. It is taken once, and after that nothing waits."""

    is_over = False

    @abc.abstractmethod
    def join(self, wake: Callable[[], object], thread: int = 0) -> bool:
        """Queue up, and tell whether to wait for `wake`. `thread` is the one that would sleep."""

    @abc.abstractmethod
    def end(self) -> None:
        """Note that no call need wait for this one any longer."""

    def take(self) -> None:
        try:
            # On a loop, the calls before it may be tasks of that loop.
            if not (is_on_a_loop() or _is_beside_gevent()):
                woken = threading.Event()
                if self.join(woken.set, threading.get_native_id()):
                    woken.wait()
        finally:
            self.end()

    async def atake(self) -> None:
        if trio_task():
            trio = sys.modules["trio"]
            woken, call_soon = trio.Event(), trio.lowlevel.current_trio_token().run_sync_soon
        else:
            import asyncio

            woken, call_soon = asyncio.Event(), asyncio.get_running_loop().call_soon_threadsafe
        try:
            if self.join(lambda: call_soon(woken.set)):
                await woken.wait()
        finally:
            self.end()


@dataclass(eq=False)
class QueuedTurn(Turn):
    """A turn with its place in a queue of this process."""

    queue: TurnQueue
    place: int
    is_early: Callable[[], bool] = lambda: False
    """Whether a call that should end before this one has yet to."""
    patience: float = 0.0
    """How many seconds it waits for such a call."""
    lead: float = 0.0
    """How many seconds the call before it gets, where callers cannot be watched."""
    wake: Callable[[], object] = field(default=lambda: None, init=False)
    thread: int = field(default=0, init=False)

    def __lt__(self, other: QueuedTurn) -> bool:
        return self.place < other.place

    def join(self, wake: Callable[[], object], thread: int = 0) -> bool:
        return self.queue.join(self, wake, thread)

    def end(self) -> None:
        self.is_over = True


def _is_beside_gevent() -> bool:
    """In a real thread, the events that gevent has put in `threading` cannot wait for another."""
    is_patched = threading.Event.__module__.startswith("gevent")
    return is_patched and threading.get_native_id() != threading.main_thread().native_id


class TurnQueue:
    """The turns that are waited for. Once a call has failed to come, it waits for no other."""

    def __init__(self, on_giving_up: Callable[[], None]) -> None:
        self._on_giving_up = on_giving_up
        self._lock = threading.Lock()
        self._waiting: list[QueuedTurn] = []
        self._asleep: set[int] = set()
        self._watch = RestWatch()
        self._closed = threading.Event()
        self._is_served = False
        self._is_patient = True
        self._stuck_since: float | None = None
        self._last_let_go = 0.0

    def join(self, turn: QueuedTurn, wake: Callable[[], object], thread: int) -> bool:
        """Whether to wait for `wake`."""
        if turn.is_over or self._closed.is_set():
            return False
        turn.wake, turn.thread = wake, thread
        with self._lock:
            heapq.heappush(self._waiting, turn)
            self._asleep.add(thread)
            self._stuck_since = None
            was_served, self._is_served = self._is_served, True
        if not was_served:
            self._start()
        return True

    def close(self) -> None:
        self._closed.set()

    def _start(self) -> None:
        self._last_let_go = clock()
        thread = threading.Thread(target=self._serve, name=RestWatch.thread_name, daemon=True)
        with contextlib.suppress(RuntimeError):
            thread.start()
        if not isinstance(getattr(thread, "ident", None), int):  # None is to be had, or a mock.
            self.close()
            self._serve()

    def _serve(self) -> None:
        while True:
            with self._lock:
                if not self._waiting:
                    self._is_served = False
                    return
            if not self._closed.is_set():
                self._watch.wait(self._asleep)
            was_patient = self._is_patient
            with self._lock:
                turn = heapq.heappop(self._waiting) if self._is_due(self._waiting[0]) else None
            if turn is None:
                self._closed.wait(_POLL_SECONDS)
                continue
            if was_patient and not self._is_patient:
                self._on_giving_up()
            self._let_go(turn)

    def _is_due(self, turn: QueuedTurn) -> bool:
        if turn.is_over or self._closed.is_set():
            return True
        now = clock()
        if self._is_patient and turn.is_early():
            self._stuck_since = self._stuck_since or now
            self._is_patient = now < self._stuck_since + turn.patience
            return not self._is_patient
        return now >= self._last_let_go + turn.lead

    def _let_go(self, turn: QueuedTurn) -> None:
        self._asleep.discard(turn.thread)
        self._stuck_since, self._last_let_go = None, clock()
        turn.end()
        with contextlib.suppress(RuntimeError):  # Its event loop has ended.
            turn.wake()
