"""The real MCP server, which is started by the first call that the cassette cannot answer.

Each of its messages goes into the call that it names. One that names none goes into the latest
call that is under way, or else into the last one. A response is on disk before the client has it.
"""

from __future__ import annotations

import contextlib
import threading
from collections import deque
from collections.abc import Callable

from ..._engine.answer import Answer
from ..._engine.calls import Reservation
from ..._engine.session import Session
from ..._support.clock import clock
from ..._support.errors import Refusal
from ..._support.figures import counted
from ..._support.model import Ending
from ..._wire import mcp
from . import stub
from .client import Asker, Client
from .events import Event, response_of

_SET_UP = frozenset(
    f"""initialize {mcp.INITIALIZED} server/discover logging/setLevel resources/subscribe
    resources/unsubscribe {mcp.LISTEN}""".split()
)
"""A server must have heard these, even where their answers were replayed."""


class LiveCall:
    """A message that goes to the real server. Without a session it is not recorded."""

    def __init__(
        self, message: mcp.Message, session: Session | None, reservation: Reservation | None
    ) -> None:
        self.message = message
        self.session = session
        self.line = reservation.call.line if reservation else None
        self.heard = 0
        """How many notifications and requests the server had sent before it."""
        self._reservation = reservation
        self._lock = threading.RLock()
        self._began = clock()
        self._events: list[Event] = []
        self._ending = Ending.OPEN
        self._seconds: float | None = None
        self._is_saved = False
        if session:
            session.follow(self)

    @property
    def takes_more(self) -> bool:
        return self.session is None or not self.session.closed

    def add(self, event: Event) -> None:
        with self._lock:
            self._events.append(event)
            self._is_saved = False
        if self.session:
            self.session.follow(self)

    def end(self, ending: Ending) -> None:
        self._ending, self._seconds = ending, clock() - self._began
        self.save_as_it_stands()

    def save_as_it_stands(self) -> None:
        """If more comes, the line is written again."""
        with self._lock:
            if self.session and self._reservation and not self._is_saved:
                self._is_saved = True
                seconds = self._seconds or clock() - self._began
                answer = Answer(response_of(self._events), ending=self._ending, seconds=seconds)
                self.session.forget(self)
                self.session.complete(self._reservation, answer)

    def drop(self) -> None:
        self._is_saved = True
        if self.session and self.line:
            self.session.forget(self)
            self.session.order.forget(self.line)


class LiveServer:
    """The real server of one connection. `refuse` notes what is wrong with it."""

    def __init__(self, link: stub.Link, client: Client, refuse: Callable[[str], Refusal]) -> None:
        self._link = link
        self._client = client
        self._refuse = refuse
        self._was_started = False
        self.is_running = False
        self.has_failed = False
        self._trouble = ""
        """Why it takes no more calls."""
        self._outbox: deque[tuple[bytes, mcp.Message]] = deque()
        """What waits for the server to start, or to answer a replayed call that it must hear."""
        self._told: dict[str, mcp.Message] = {}
        self._awaited: str | None = None
        self._unheard = 0
        self._pending: dict[str, LiveCall] = {}
        self._by_token: dict[str, LiveCall] = {}
        self._last_sent: LiveCall | None = None
        self._last_ended: LiveCall | None = None
        self._place = self._heard = 0
        self._input_is_open = True

    # From the client

    def call(self, call: LiveCall, data: bytes) -> None:
        if self._trouble:
            call.drop()
            raise self._refuse(self._trouble)
        message, self._last_sent, call.heard = call.message, call, self._heard
        if call.session and self._unheard and message.get("method") == "tools/call":
            call.session.notice(
                f"an MCP server was called live, but had not heard {counted(self._unheard, 'call')}"
                " of its tools that had been replayed. If it keeps state, record with --fresh"
            )
            self._unheard = 0
        if mcp.is_request(message):
            self._pending[str(message["id"])] = call
            if (token := mcp.at(message, *mcp.TOKEN)) is not None:
                self._by_token[str(token)] = call
        else:
            self._end(call, Ending.COMPLETE)
        if not self._was_started:
            self._was_started = self.is_running = True
            self._link.send(stub.START)
        self.pass_on(data, message)

    def replayed(self, data: bytes, message: mcp.Message) -> None:
        if message["method"] in _SET_UP and mcp.is_request(message):
            self._told[str(message["id"])] = message
        if message["method"] in _SET_UP or (self.is_running and not mcp.is_request(message)):
            self.pass_on(data, message)
        self._unheard += message["method"] == "tools/call"

    def cancel(self, data: bytes, message: mcp.Message) -> None:
        """What still comes for the call is dropped, as the protocol asks of the client."""
        name = str(mcp.at(message, "params", "requestId"))
        if call := self._pending.pop(name, None):
            self._by_token.pop(str(mcp.at(call.message, *mcp.TOKEN)), None)
            call.end(Ending.CANCELLED)
        if call or mcp.at(self._told.get(name), "method") == mcp.LISTEN:
            self._told.pop(name, None)
            self.pass_on(data, message)

    def pass_on(self, data: bytes, message: mcp.Message) -> None:
        if mcp.is_response(message):  # The server may need it in order to get on.
            self._link.send(stub.SERVER, data)
        else:
            self._outbox.append((data, message))
            self.flush()

    def flush(self) -> None:
        while self._outbox and self.is_running and self._awaited is None:
            data, message = self._outbox.popleft()
            name = str(message.get("id"))
            if self._told.get(name) is message and message["method"] not in (
                mcp.LISTEN,
                "server/discover",  # An older server may never answer it.
            ):
                self._awaited = name
            self._link.send(stub.SERVER, data)
        if self._client.has_ended and self._input_is_open and not self._outbox:
            self._input_is_open = False
            self._link.send(stub.CLIENT_ENDED)

    # From the server

    def receive(self, data: bytes) -> None:
        if self._trouble:
            return
        if (message := mcp.parse(data)) is None:
            if self._pending or not self._client.has_ended:
                self.fail(
                    "printed something that is not a JSON-RPC message.\n"
                    "  A server must send its logs to standard error. This one printed:\n"
                    f"    {data.decode(errors='replace')}"
                )
        elif mcp.is_response(message) and message.get("id") is not None:
            self._respond(data, message)
        elif call := self._owner(message):
            self._heard += 1
            call.add(self._event(data, call))
            self._deliver(data, message, call)

    def ended(self, status: int) -> None:
        self.is_running = False
        how = f"ended with status {status}" if status >= 0 else f"was ended by signal {-status}"
        trouble = f"{how} before it had answered.\n  Its standard error may say why."
        if self._requests() and (status or not self._client.has_ended):
            self.fail(trouble)
        self._trouble = self._trouble or trouble

    def fail(self, trouble: str) -> None:
        """The calls that it has not answered are not recorded."""
        self._trouble, self.has_failed = trouble, True
        refusal = self._refuse(trouble)
        for call in self._pending.values():
            call.drop()
            self._client.refuse(call.message, refusal)
        self._pending.clear()
        self._link.send(stub.STOP)

    def close(self) -> None:
        for call in filter(None, [*self._pending.values(), self._last_ended]):
            with contextlib.suppress(Refusal):  # It is noted.
                call.save_as_it_stands()

    def _respond(self, data: bytes, message: mcp.Message) -> None:
        name = str(message["id"])
        if self._told.pop(name, None) and name == self._awaited:
            self._awaited = None
            self.flush()
        elif call := self._pending.pop(name, None):
            call.add(Event(data) if call.heard == self._heard else self._event(data, call))
            with contextlib.suppress(Refusal):  # It is noted, and the client still needs this.
                self._end(call, Ending.COMPLETE)
            if call.session and call.line and (turn := call.session.order.turn(call.line)):
                turn.take()
            self._deliver(data, message, call)

    def _owner(self, message: mcp.Message) -> LiveCall | None:
        """`None` for a message about a call that is no longer live."""
        method, params = message.get("method"), message.get("params")
        if method == mcp.PROGRESS:
            return self._by_token.get(str(mcp.at(params, "progressToken")))
        if (subscription := mcp.subscription_of(message)) is not None:
            if str(subscription) in self._told and not str(method).endswith("/acknowledged"):
                self.fail("has news for a replayed subscription, so record with --fresh.")
            return self._pending.get(str(subscription))
        cancelled = str(mcp.at(params, "requestId")) if method == mcp.CANCELLED else ""
        if cancelled in self._pending and cancelled not in self._client.asked:
            return self._pending[cancelled]
        candidates = [*reversed(self._requests()), self._last_ended]
        found = next((call for call in candidates if call and call.takes_more), None)
        return found or LiveCall({}, None, None)

    def _requests(self) -> list[LiveCall]:
        """Those that wait for an answer. A subscription does not."""
        return [call for call in self._pending.values() if call.message["method"] != mcp.LISTEN]

    def _event(self, data: bytes, call: LiveCall) -> Event:
        self._place += 1
        last = self._last_sent
        is_later = last and last is not call and last.session is call.session
        return Event(data, self._place, last.line.seq if is_later and last and last.line else None)

    def _end(self, call: LiveCall, ending: Ending) -> None:
        before, self._last_ended = self._last_ended, call
        if before:
            before.save_as_it_stands()  # Lines stand in the order in which their calls ended.
        call.end(ending)

    def _deliver(self, data: bytes, message: mcp.Message, call: LiveCall) -> None:
        self._client.send(data, message, Asker(call.session, call.line, call.message, True))
