"""The player, which gives a client the recorded messages of its calls, each in its place.

A message waits for the call that the client had made before it came. A response also waits for its
turn among all the calls that it overlapped. Neither waits long for a call that is no longer made.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field

from ..._cassette.lines import Line
from ..._engine.calls import Hit
from ..._engine.order import GAVE_UP
from ..._engine.session import Session
from ..._engine.turns import Turn
from ..._support.clock import clock
from ..._support.errors import CassetteMiss, Refusal
from ..._support.model import Ending
from ..._support.printable import shown
from ..._wire import mcp
from .client import Asker, Client
from .events import Event, events_of

_PATIENCE_SECONDS = 2.0
_PATIENCE_FOR_NO_ANSWER = 5.0


@dataclass(eq=False)
class _Playing:
    """A replayed call that still has something to give, or that was never answered."""

    session: Session
    line: Line
    request: mcp.Message
    events: deque[tuple[Event, mcp.Message]]
    turn: Turn | None
    is_unanswered: bool
    has_joined: bool = field(default=False, init=False)


class Player:
    """The replayed calls of one connection. `wake` must lead to `advance`, from any thread."""

    def __init__(self, client: Client, wake: Callable[[], object]) -> None:
        self._client = client
        self._wake = wake
        self._playing: list[_Playing] = []
        self._made: set[tuple[str, int]] = set()
        self._quiet_since = clock()
        self._is_patient = True

    @property
    def is_busy(self) -> bool:
        return bool(self._playing)

    def play(self, session: Session, hit: Hit, request: mcp.Message) -> None:
        line, events = hit.line, deque[tuple[Event, mcp.Message]]()
        self._made.add((line.run, line.seq))
        self._quiet_since = clock()
        for event in events_of(hit.answer.response):
            if data := mcp.renumbered(event.data, request):
                if (message := mcp.parse(data)) is None:
                    cause = f"the response of call {line.seq + 1} is not a JSON-RPC message"
                    raise session.refuse(Refusal(f"{shown(session.path)}: {cause}."))
                events.append((event._replace(data=data), message))
        is_answered = any(mcp.is_response(message) for _, message in events)
        turn = session.order.turn(line, is_proxied=True)
        if turn and not is_answered:
            turn.end()
        waits = mcp.is_request(request) and request["method"] != mcp.LISTEN
        self._playing.append(
            _Playing(session, line, request, events, turn, waits and not is_answered)
        )

    def stop(self, request_id: object) -> bool:
        """Whether such a call was being replayed."""
        found = [
            each
            for each in self._playing
            if mcp.is_request(each.request) and str(each.request["id"]) == str(request_id)
        ]
        for call in found:
            self._drop(call)
        return bool(found)

    def advance(self) -> None:
        if self._client.asked and not self._client.has_ended:
            self._quiet_since = clock()  # The client is at work on a reply.
        while call := self._next():
            event, message = call.events.popleft()
            self._client.send(
                event.data, message, Asker(call.session, call.line, call.request, False)
            )
        for call in list(self._playing):
            if call.session.closed or not (call.events or call.is_unanswered):
                self._drop(call)
            elif self._client.has_ended and not (call.events and call.has_joined):
                if not call.events or self._is_gated(call):
                    self._drop(call)
            elif not call.events and self._is_overdue(call, _PATIENCE_FOR_NO_ANSWER):
                self._drop(call)
                self._client.refuse(call.request, call.session.refuse(_no_answer(call)))

    def _next(self) -> _Playing | None:
        """Nothing overtakes a response that waits for its turn, but another whose turn it is."""
        is_held = False
        waiting = (call for call in self._playing if call.events and not self._is_gated(call))
        for call in sorted(waiting, key=lambda call: call.events[0][0].place):
            if not mcp.is_response(call.events[0][1]):
                if not is_held:
                    return call
            elif self._has_its_turn(call):
                return call
            else:
                is_held = True
        return None

    def _has_its_turn(self, call: _Playing) -> bool:
        turn = call.turn
        if turn and not call.has_joined:
            call.has_joined = True
            if not (self._is_patient and turn.join(self._wake)):
                turn.end()
        return turn is None or turn.is_over

    def _is_gated(self, call: _Playing) -> bool:
        after, run = call.events[0][0].after, call.line.run
        if after is None or (run, after) in self._made:
            return False
        if not _is_still_to_come(call.session, run, after):
            return False
        if self._client.asked:
            return True  # The answer may depend on the reply.
        if self._is_patient and self._is_overdue(call, _PATIENCE_SECONDS):
            self._is_patient = False
            call.session.notice(GAVE_UP)
        return self._is_patient and not self._client.has_ended

    def _is_overdue(self, call: _Playing, seconds: float) -> bool:
        """A call that was still open had waited for its client, and may have to again."""
        if call.line.ending is not Ending.COMPLETE:
            seconds += 2 * call.line.seconds
        return clock() > self._quiet_since + seconds

    def _drop(self, call: _Playing) -> None:
        self._playing.remove(call)
        if call.turn:
            call.turn.end()


def _is_still_to_come(session: Session, run: str, seq: int) -> bool:
    """A call that was pruned is not."""
    lines = (line for line in session.cassette().calls if line.seq == seq and line.run == run)
    return any(line not in session.used() for line in lines)


def _no_answer(call: _Playing) -> CassetteMiss:
    return CassetteMiss(
        f"The test waits for an answer that was not recorded: {mcp.subject(call.request)}\n"
        f"  cassette: {shown(call.session.path)}\n"
        f"  The recording was {call.line.ending.value} before the MCP server had answered.\n"
        f"  To record the whole test anew: {call.session.advice.fresh()}",
        "waited for an answer that was not recorded",
    )
