"""The queue in which calls that overlap wait to end, each at its turn.

One rule serves threads, tasks and the proxy: the call with the earliest place goes on when the
other callers have got as far as in the recording. Time is skipped only while all are at rest.

A thread of the queue's own lets them go, and keeps the time. No caller depends on another one, or
on an event loop's timers, which a test may have frozen.
"""

from __future__ import annotations

import abc
import contextlib
import heapq
import math
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol

from .._support.clock import clock
from .._support.tasks import is_on_a_loop, trio_task
from .waits import Activity

_SHORTEST_POLL_SECONDS, _LONGEST_POLL_SECONDS = 0.0001, 0.005
_LATE_SECONDS = 5.0
"""How much later than in the recording a caller may be with what it is known to have done."""
_LEAST_RUNNING_SECONDS, _MOST_RUNNING_SECONDS = 0.004, 1.0
_HEAD_START_SECONDS, _MOST_HELD_SECONDS = 0.2, 5.0
"""What a live call gives the one before it, and the most that all of a test's are held for that."""


class Turn(abc.ABC):
    """The end of one call. It is taken once, and after that nothing waits."""

    is_awaited = is_over = False

    @abc.abstractmethod
    def join(self, wake: Callable[[], object]) -> bool:
        """Queue up, and tell whether to wait for `wake`."""

    @abc.abstractmethod
    def end(self) -> None:
        """Note that no call need wait for this one any longer."""

    def take(self) -> None:
        try:
            # On a loop, the calls before it may be tasks of that loop.
            if not (is_on_a_loop() or _is_beside_gevent()):
                woken = threading.Event()
                if self.join(woken.set):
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
    on_end: Callable[[bool], object]
    """It is told whether the callers were at rest."""
    seconds: float = 0.0
    """For how long it goes on after the call before it, while anybody is at work."""
    at_rest: bool = False
    """Whether the callers had come to rest by its end in the recording."""
    lead: float = 0.0
    """How many seconds the call before it gets in any case, since its caller cannot be seen."""
    is_early: Callable[[], bool] = lambda: False
    """Whether a call that should end before this one has yet to."""
    patience: float = 0.0
    """How many seconds it waits for such a call, if no caller is on its way."""
    live_since: float = math.inf
    """When it was sent, if it is live."""
    is_unseen: bool = False
    """Whether that was by another process."""
    wake: Callable[[], object] = field(default=lambda: None, init=False)
    joined: float = field(default=0.0, init=False)

    def __lt__(self, other: QueuedTurn) -> bool:
        return self.place < other.place

    def join(self, wake: Callable[[], object]) -> bool:
        return self.queue.join(self, wake)

    def end(self, *, at_rest: bool = False) -> None:
        if not self.is_over:
            self.on_end(at_rest)
            self.is_over = True


def _is_beside_gevent() -> bool:
    """In a real thread, the events that gevent has put in `threading` cannot wait for another."""
    is_patched = threading.Event.__module__.startswith("gevent")
    return is_patched and threading.get_native_id() != threading.main_thread().native_id


class Callers(Protocol):
    """Those who make a session's calls, as its queue sees them."""

    def activity(self) -> Activity:
        """The most that any of them does, outside a call."""

    def are_in_a_live_call(self) -> bool: ...

    def gave_up(self) -> None:
        """A recorded call has not come."""


class TurnQueue:
    """The turns that are waited for. What it has once waited for in vain, it waits for no more."""

    def __init__(self, callers: Callers) -> None:
        self._callers = callers
        self._lock = threading.Lock()
        self._waiting: list[QueuedTurn] = []
        self._closed = threading.Event()
        self._is_served = False
        self._expects_calls = self._expects_rest = True
        self._running_seconds = _MOST_RUNNING_SECONDS
        self._last_let_go = self._last_joined = self._held_seconds = 0.0

    @property
    def holds_any(self) -> bool:
        return bool(self._waiting)

    def join(self, turn: QueuedTurn, wake: Callable[[], object]) -> bool:
        """Whether to wait for `wake`."""
        if turn.is_over or self._closed.is_set():
            return False
        turn.wake, turn.is_awaited = wake, True
        with self._lock:
            turn.joined = self._last_joined = clock()
            heapq.heappush(self._waiting, turn)
            was_served, self._is_served = self._is_served, True
        if not was_served:
            self._start()
        return True

    def close(self) -> None:
        self._closed.set()

    def _start(self) -> None:
        thread = threading.Thread(target=self._serve, name="agent-replay-order", daemon=True)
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
            quiet = clock() - max(self._last_let_go, self._last_joined)
            self._closed.wait(min(_SHORTEST_POLL_SECONDS + quiet / 4, _LONGEST_POLL_SECONDS))
            activity = Activity.WAITING if self._closed.is_set() else self._callers.activity()
            with self._lock:
                turn = self._waiting[0]
                is_stuck = self._expects_calls and turn.is_early()
                is_free = turn.is_over or self._closed.is_set()
                is_due = is_free or (not is_stuck and self._is_due(turn, activity))
                if is_due:
                    heapq.heappop(self._waiting)
            if not is_due:
                if is_stuck and self._is_out_of_patience(turn, activity):
                    self._expects_calls = False
                    self._callers.gave_up()
                continue
            if self._may_race(turn, activity):
                held_until = min(clock(), self._last_let_go + _HEAD_START_SECONDS)
                self._held_seconds += max(held_until - max(self._last_let_go, turn.joined), 0.0)
            self._last_let_go = clock()
            turn.end(at_rest=activity is Activity.WAITING)
            with contextlib.suppress(RuntimeError):  # Its event loop has ended.
                turn.wake()

    def _is_out_of_patience(self, turn: QueuedTurn, activity: Activity) -> bool:
        patience = turn.patience
        if activity is not Activity.WAITING and not turn.lead:
            patience += turn.seconds + _LATE_SECONDS  # The call may be on its way.
        return clock() >= max(self._last_let_go, self._last_joined) + patience

    def _may_race(self, turn: QueuedTurn, activity: Activity) -> bool:
        """Whether a live call would go on beside the one before it, so that chance picks a winner.

        No replay could tell who won. So that one first gets to its next wait, or well ahead.
        """
        is_beside = turn.is_unseen or activity is not Activity.WAITING
        has_overlapped = turn.live_since < self._last_let_go
        return is_beside and has_overlapped and self._held_seconds < _MOST_HELD_SECONDS

    def _is_due(self, turn: QueuedTurn, activity: Activity) -> bool:
        """Whether the other callers have had their time, once the earlier calls have ended."""
        now = clock()
        if now < self._last_let_go + turn.lead:
            return False
        if self._may_race(turn, activity) and now < self._last_let_go + _HEAD_START_SECONDS:
            return False
        overdue = now - max(self._last_let_go, turn.joined) - turn.seconds
        if activity is Activity.WAITING:
            self._running_seconds = min(self._running_seconds * 2, _MOST_RUNNING_SECONDS)
            return overdue >= 0 or not self._callers.are_in_a_live_call()
        if turn.at_rest and self._expects_rest:
            self._expects_rest = overdue < _LATE_SECONDS
            return not self._expects_rest
        if activity is Activity.ASLEEP:
            return overdue >= 0
        if overdue < self._running_seconds:
            return False
        # It may never stop, or be waiting in a way that we do not recognise.
        self._running_seconds = max(self._running_seconds / 4, _LEAST_RUNNING_SECONDS)
        return True
