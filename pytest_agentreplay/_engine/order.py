"""The order in which a session's calls end, where they overlap.

A line is written when its call ends, so a cassette has its lines in that order, and a live call
comes after them all. A call that overlaps none gets no turn, and so never waits.
"""

from __future__ import annotations

import abc
from collections import deque
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import TYPE_CHECKING

from .._cassette.lines import Line
from .._cassette.reading import Cassette
from .._support.locks import native_lock
from .._support.model import CallKind, Ending
from .._support.tasks import this_caller
from . import context

if TYPE_CHECKING:
    from .turns import Turn, TurnQueue

_LEAST_PATIENCE_SECONDS, _MOST_PATIENCE_SECONDS = 0.5, 2.0
_LEAST_LEAD_SECONDS, _MOST_LEAD_SECONDS = 0.005, 0.1
GAVE_UP = (
    "waited for a recorded call that did not end in its turn. "
    "If it is no longer made, --agent-replay-prune removes it"
)


class Turns(abc.ABC):
    """The giver of turns, as a call sees it."""

    def __init__(self) -> None:
        self._lock = native_lock()
        self._closed = False
        self._turns: dict[Line, Turn] = {}
        self._arriving: dict[Line, None] = {}
        self._together: set[Line] = set()

    def arrive(self, line: Line) -> None:
        """Note that a task is about to let others run. Those that do so together overlap today."""
        with self._lock:
            if self._arriving:
                self._together.update((line, next(reversed(self._arriving))))
            self._arriving[line] = None

    def go_on(self, line: Line) -> None:
        with self._lock:
            self._arriving.pop(line, None)

    def turn(self, line: Line, *, is_proxied: bool = False) -> Turn | None:
        """The turn of a call that was replayed or has been written, unless it needs none."""
        if line.overlaps is None and line not in self._together:
            return None
        return self.turn_among_others(line, is_proxied=is_proxied)

    def turn_among_others(self, line: Line, *, is_proxied: bool) -> Turn | None:
        """The turn of a call that is known to overlap others."""
        with self._lock:
            if line not in self._turns and _ends_by_itself(line) and not self._closed:
                self._turns[line] = self._new_turn(line, is_proxied)
            return self._turns.get(line)

    @abc.abstractmethod
    def _new_turn(self, line: Line, is_proxied: bool) -> Turn: ...


class EndingOrder(Turns):
    """The turns of one session. It also notes in each new line which calls that one overlapped."""

    def __init__(self, cassette: Callable[[], Cassette], notice: Callable[[str], None]) -> None:
        super().__init__()
        self._cassette = cassette
        self._notice = notice
        self._written: dict[Line, int] = {}
        self.under_way: dict[Line, object] = {}
        """The calls that have not ended, each with its caller."""
        self._last_sent: list[tuple[int, object]] = []
        """The number and caller of the last call, and of the last one by another caller."""

    # What the session tells it, with its lock held

    def sent(self, line: Line, seq: int, *, is_live: bool) -> None:
        """A call was sent that is live, has overlapped others, or may do so today."""
        caller = child.caller if (child := context.child.get()) else this_caller()
        caller = context.caller.get() or caller
        others = [each for each in self._last_sent if each[1] != caller]
        self._last_sent = [(seq, caller), *others[:1]]
        if is_live and any(each != caller for each in self._callers_under_way()):
            line.overlaps = 0
        if is_live or line.overlaps is not None:
            self.under_way[line] = caller

    def ended(self, line: Line) -> None:
        """A live call is about to be written."""
        self._written.setdefault(line, len(self._written))
        caller = self.under_way.pop(line, None)
        if caller and not self._closed:
            # What its own caller sends while it reads a stream comes in order by itself.
            last = next((seq for seq, other in self._last_sent if other != caller), 0)
            if last > line.seq:
                line.overlaps = last - line.seq

    def forget(self, line: Line) -> None:
        self.under_way.pop(line, None)

    def close(self) -> None:
        self._closed = True
        if "_queue" in vars(self):
            self._queue.close()

    def _callers_under_way(self) -> Iterator[object]:
        for line, caller in list(self.under_way.items()):
            if (turn := self._turns.get(line)) and turn.is_over:
                del self.under_way[line]
            else:
                yield caller

    # The places of calls in the queue

    def _new_turn(self, line: Line, is_proxied: bool) -> Turn:
        from .turns import QueuedTurn

        positions = self._positions
        if line not in positions:
            return QueuedTurn(self._queue, len(positions) + self._written.get(line, 0))
        turn = QueuedTurn(self._queue, positions[line])
        if line.overlaps is not None and (peers := self._peers.get(_group(line))):
            turn.is_early = partial(self._is_early, line, peers)
            # The test's own timeouts have let the live call take that long.
            turn.patience = min(_LEAST_PATIENCE_SECONDS + line.seconds, _MOST_PATIENCE_SECONDS)
        # Another process may still be starting, and we cannot see it rest.
        if is_proxied:
            turn.patience = _MOST_PATIENCE_SECONDS
            before = self._in_order[turn.place - 1] if turn.place else None
            turn.lead = max(min(_lead(before, line), _MOST_LEAD_SECONDS), _LEAST_LEAD_SECONDS)
        return turn

    def _is_early(self, line: Line, peers: deque[Line]) -> bool:
        while peers and self._has_ended(peers[0]):
            peers.popleft()
        for peer in peers:
            if self._positions[peer] >= self._positions[line]:
                break
            if _overlap(line, peer) and not self._has_ended(peer):
                return True
        return False

    def _has_ended(self, line: Line) -> bool:
        return line in self._turns and self._turns[line].is_over

    @cached_property
    def _queue(self) -> TurnQueue:
        from .turns import TurnQueue

        return TurnQueue(partial(self._notice, GAVE_UP))

    @cached_property
    def _in_order(self) -> list[Line]:
        return list(self._cassette().answers.values())

    @cached_property
    def _positions(self) -> dict[Line, int]:
        return {line: position for position, line in enumerate(self._in_order)}

    @cached_property
    def _peers(self) -> dict[object, deque[Line]]:
        """The lines that may be waited for, as they ended."""
        peers: dict[object, deque[Line]] = {}
        for line in filter(self._cassette().stands, self._in_order):
            if line.overlaps is not None and _ends_by_itself(line):
                peers.setdefault(_group(line), deque()).append(line)
        return peers


def _group(line: Line) -> object:
    """Another run has its own count, and the calls inside a replayed function are never made."""
    return line.run, line.key.parent


def _overlap(one: Line, other: Line) -> bool:
    first, second = (one, other) if one.seq < other.seq else (other, one)
    return second.seq <= first.seq + (first.overlaps or 0)


def _ends_by_itself(line: Line) -> bool:
    """Any other call waits for its caller to give up, or for its test to end."""
    if line.ending is Ending.ABANDONED:
        return line.type == CallKind.HTTP.line_type
    is_window = line.type == CallKind.WINDOW.line_type
    return line.ending in (Ending.COMPLETE, Ending.FAILED) and not is_window


def _lead(before: Line | None, line: Line) -> float:
    """For how many seconds the call went on after the one before it had ended."""
    from datetime import datetime

    try:
        then, now = (datetime.fromisoformat(each.at[:23]) for each in (before or line, line))
        return min((now - then).total_seconds() or line.seconds, line.seconds)
    except (ValueError, TypeError):
        return line.seconds
