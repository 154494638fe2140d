"""The order in which a session's calls end, where they overlap.

A replayed call ends at its recorded place, and a live call as soon as it can. The order that comes
of this is kept in the `finished` line. A call that overlaps nothing gets no turn, and never waits.
"""

from __future__ import annotations

import abc
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from .._cassette.lines import End, Line
from .._cassette.reading import Cassette
from .._support.clock import clock
from .._support.jobs import Batch, this_job
from .._support.locks import native_lock
from .._support.model import CallKind, Ending
from .._support.tasks import this_caller
from . import context

if TYPE_CHECKING:
    from .places import Place
    from .rest import RestWatch
    from .turns import Turn, TurnQueue
    from .waits import Activity

_LEAST_PATIENCE_SECONDS, _MOST_PATIENCE_SECONDS = 0.5, 2.0
_LEAST_LEAD_SECONDS, _MOST_MCP_LEAD_SECONDS = 0.005, 0.1
_ENDLESS = Ending.CANCELLED, Ending.OPEN
_FIRST_LIVE_PLACE = -(2**62)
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
        self.batches: WeakKeyDictionary[object, dict[object, Batch]] = WeakKeyDictionary()
        """By pool, those of the jobs that have been submitted under this session."""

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

    def forget(self, line: Line) -> None:  # noqa: B027
        """Note that a call is no longer under way, although it has had no turn."""

    @abc.abstractmethod
    def _new_turn(self, line: Line, is_proxied: bool) -> Turn: ...


@dataclass(slots=True)
class _Call:
    """A call of this run that is live, or that takes a turn."""

    caller: object
    is_live: bool
    sent_at: float
    sent_after: int
    """How many such calls had ended."""
    has_company: bool
    """Whether another caller was at work beside it."""
    ended_at: float = 0.0
    at_rest: bool = False


class EndingOrder(Turns):
    """The turns of one session. It also notes in each new line which calls that one overlapped."""

    def __init__(self, cassette: Callable[[], Cassette], notice: Callable[[str], None]) -> None:
        super().__init__()
        self._cassette = cassette
        self._notice = notice
        self._calls: dict[Line, _Call] = {}
        self._under_way: dict[Line, _Call] = {}
        self._live: dict[Line, _Call] = {}
        """Those of them that are live."""
        self._ended: dict[Line, int] = {}
        """The calls that ended in company, each with its number."""
        self._last_sent: list[tuple[int, object]] = []
        """The number and caller of the last call, and of the last one by another caller."""
        self._left_others_at_work = False
        """Whether the last live call did when it ended."""

    # What the session tells it, with its lock held

    def sent(self, line: Line, seq: int, *, is_live: bool) -> None:
        caller = child.caller if (child := context.child.get()) else this_caller()
        caller = context.caller.get() or caller
        others = [each for each in self._last_sent if each[1] != caller]
        self._last_sent = [(seq, caller), *others[:1]]
        beside = self._under_way if is_live else self._live
        if beside and any(each.caller != caller for each in list(beside.values())):
            line.overlaps = line.overlaps or 0
        elif not is_live and line.overlaps is None:
            if line not in self._listed:
                return
            line.overlaps = 0
        job = this_job()
        if is_live and job:
            line.job = job.name
        is_in_a_thread = job and not all(each.is_a_task for each in job.lineage())
        if is_in_a_thread or others or line.overlaps is not None:
            self._watch.note(caller, job)
            self._watch.note(others[0][1] if others else caller, None)
        has_company = line.overlaps is not None or self._left_others_at_work
        has_company = has_company or self._are_others_at_work(caller)
        call = self._calls[line] = _Call(caller, is_live, clock(), len(self._ended), has_company)
        if is_live:
            self._live[line] = call
        if is_live or _ends_by_itself(line) or line.ending in _ENDLESS:
            self._under_way[line] = call

    def ended(self, line: Line) -> None:
        """A live call is about to be written."""
        call = self._under_way.get(line)
        self.forget(line)
        if call is None or self._closed:
            return
        # What its own caller sends while it reads a stream comes in order by itself.
        last = next((seq for seq, other in self._last_sent if other != call.caller), 0)
        if last > line.seq:
            line.overlaps = last - line.seq
        # The next call will have company in any case, if another is still under way.
        self._left_others_at_work = not self._live and self._are_others_at_work(call.caller)
        if line.overlaps is None and (call.has_company or self._left_others_at_work):
            line.overlaps = 0
        if line.overlaps is None:
            del self._calls[line]
        else:
            self._note_end(line, at_rest=False)

    def forget(self, line: Line) -> None:
        self._under_way.pop(line, None)
        self._live.pop(line, None)

    def close(self) -> None:
        self._closed = True
        if "_queue" in vars(self):
            self._queue.close()

    def ends(self) -> list[End]:
        """The order of this run, for its `finished` line."""
        lines = list(self._ended)
        calls = [self._calls[line] for line in lines]
        overlapped = set(_overlapping(calls))
        ends, before = [], 0.0
        for number, (line, call) in enumerate(zip(lines, calls, strict=True)):
            seconds = call.ended_at - max(before, call.sent_at)
            if not call.is_live and line in self._places:
                seconds = max(seconds, self._places[line].seconds)  # It may have been cut short.
            if number not in overlapped and not call.at_rest:
                seconds = 0.0  # Whoever was at work may be so throughout.
            seconds = round(max(seconds, 0.0), 3)
            ends.append(End(line.run, line.seq, call.sent_after, seconds, call.at_rest))
            before = call.ended_at
        return ends

    def _are_others_at_work(self, caller: object) -> bool:
        """There is no watch while there has been one caller, with no thread of its own."""
        if "_watch" not in vars(self):
            return False
        # One that waits for its turn seems to be at rest, but must not be overtaken.
        is_one_held = "_queue" in vars(self) and self._queue.holds_any
        return is_one_held or self._watch.are_others_at_work(caller)

    def _note_end(self, line: Line, at_rest: bool) -> None:
        self._under_way.pop(line, None)
        if call := self._calls.get(line):
            with self._lock:
                self._ended.setdefault(line, len(self._ended))
            call.ended_at, call.at_rest = clock(), at_rest

    # What its queue asks

    def activity(self) -> Activity:
        return self._watch.activity(self._held_callers)

    def _held_callers(self) -> list[object]:
        return [call.caller for line, call in self._under_way.copy().items() if self._holds(line)]

    def _holds(self, line: Line) -> bool:
        """Whether a call holds its caller up. With aiohttp, nothing on a task's stack says so."""
        if line in self._live or line.gates or line.ending in _ENDLESS:
            return True
        return line in self._turns and self._turns[line].is_awaited

    def are_in_a_live_call(self) -> bool:
        return bool(self._live)

    def gave_up(self) -> None:
        # A call that has changed does not come, and its live one is no cause for a notice.
        if not any(call.is_live for call in list(self._calls.values())):
            self._notice(GAVE_UP)

    # The places of calls in the queue

    def _new_turn(self, line: Line, is_proxied: bool) -> Turn:
        from .turns import QueuedTurn

        self._watch.note(this_caller(), this_job())
        on_end = partial(self._note_end, line)
        place = self._places.get(line)
        if place is None:
            turn = QueuedTurn(self._queue, _FIRST_LIVE_PLACE + self._ended.get(line, 0), on_end)
            if (call := self._calls.get(line)) and call.is_live:
                turn.live_since, turn.is_unseen = call.sent_at, is_proxied
            return turn
        turn = QueuedTurn(self._queue, place.number, on_end, place.seconds, place.at_rest)
        if peers := self._peers.get(place.group):
            turn.is_early = partial(self._is_early, place, peers)
            # The test's own timeouts have let the live call take that long.
            turn.patience = min(_LEAST_PATIENCE_SECONDS + line.seconds, _MOST_PATIENCE_SECONDS)
        if is_proxied:
            turn.patience = _MOST_PATIENCE_SECONDS  # Another process may still be starting.
            turn.lead = max(self._lead(line, place), _LEAST_LEAD_SECONDS)
        return turn

    def _lead(self, line: Line, place: Place) -> float:
        """We cannot see whether another process is at rest, so it gets the time that it had."""
        before = self._in_order[place.number - 1]
        if not place.number or before.group != place.group or before.ended < place.sent:
            return 0.0
        if line.kind is CallKind.MCP:  # Only the way through the stub is hidden.
            return min(place.seconds, _MOST_MCP_LEAD_SECONDS)
        return place.seconds

    def _is_early(self, place: Place, peers: deque[Line]) -> bool:
        while peers and self._has_ended(peers[0]):
            peers.popleft()
        for peer in peers:
            other = self._places[peer]
            if other.number >= place.number:
                break
            if other.ended >= place.sent and not self._has_ended(peer):
                return True
        return False

    def _has_ended(self, line: Line) -> bool:
        return line in self._turns and self._turns[line].is_over

    @cached_property
    def _watch(self) -> RestWatch:
        from .rest import RestWatch

        return RestWatch()

    @cached_property
    def _queue(self) -> TurnQueue:
        from .turns import TurnQueue

        return TurnQueue(self)

    @cached_property
    def _places(self) -> dict[Line, Place]:
        from .places import places_in

        return places_in(self._cassette())

    @cached_property
    def _in_order(self) -> list[Place]:
        return list(self._places.values())

    @cached_property
    def _listed(self) -> set[Line]:
        """A line of an earlier run may have got its company only in a later one."""
        if not any(finish.order for finish in self._cassette().finishes[-1:]):
            return set()
        return {line for line, place in self._places.items() if place.group is not None}

    @cached_property
    def _peers(self) -> dict[object, deque[Line]]:
        """The lines that may be waited for, as they ended."""
        peers: dict[object, deque[Line]] = {}
        cassette = self._cassette()
        for line, place in self._places.items():
            if place.group is not None and cassette.stands(line) and _ends_by_itself(line):
                peers.setdefault(place.group, deque()).append(line)
        return peers


def _overlapping(calls: list[_Call]) -> Iterator[int]:
    """The numbers of those that were under way together with another. They come as they ended."""
    earliest = len(calls)
    for number, call in reversed(list(enumerate(calls))):
        if call.sent_after < number or earliest <= number:
            yield number
        earliest = min(earliest, call.sent_after)


def _ends_by_itself(line: Line) -> bool:
    """Any other call waits for its caller to give up, or for its test to end."""
    if line.ending is Ending.ABANDONED:
        return line.type == CallKind.HTTP.line_type
    is_window = line.type == CallKind.WINDOW.line_type
    return line.ending in (Ending.COMPLETE, Ending.FAILED) and not is_window
