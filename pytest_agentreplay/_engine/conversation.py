"""A WebSocket connection as calls: its handshake is one, and so is each message that is sent.

A message is a call within the handshake, and its number is part of its request. Each call's body
is what arrived before the next send. A conversation cannot be taken up halfway, so its lines are
provisional: they replay once their test has passed, and until then it is recorded from the start.
"""

from __future__ import annotations

import contextlib
import re
import threading
from collections import deque
from collections.abc import Iterable
from dataclasses import replace
from functools import partial

from .._cassette.lines import Line
from .._support.clock import clock
from .._support.errors import CassetteMiss, Refusal
from .._support.limits import MAX_BODY
from .._support.model import CallKind, Ending, Request, Response
from .._support.printable import shown
from .._wire import messages
from .._wire.messages import Close, Message
from .answer import Answer
from .handler import Handler
from .playback import Playback
from .recording import Recording, Writes
from .session import AnySession, Session

SWITCHING = 101
_EVENTS = Response(200, (("content-type", "text/event-stream"),))
_OF_THE_CONNECTION = ("connection", "upgrade", "sec-websocket-accept", "sec-websocket-extensions")
_TURN_END = re.compile(
    rb'"type":\s*"(?:error|response\.(?:done|completed|failed|incomplete))"'
    rb'|"(?:turnComplete|toolCall)"'
)
_PATIENCE_SECONDS = 5.0


class _Conversation:
    """The calls within one handshake, whose line is `line`."""

    def __init__(self, session: AnySession, handshake: Request, line: Line) -> None:
        self._session = session
        self._url = handshake.url.partition("?")[0]
        self._line = line
        self._sent = 0
        self.writes = Writes(session, is_on_a_loop=False)

    def _request(self, message: Message) -> Request:
        self._sent += 1
        url = f"{self._url}?message={self._sent}"
        url, body = (
            (url, message.encode()) if isinstance(message, str) else (f"{url}&binary=true", message)
        )
        return Request(CallKind.MESSAGE.method, url, {}, body)

    def _send(self, request: Request) -> Playback | Recording | None:
        return Handler(self._session).send(request, self._line.name)


class Recorded(_Conversation):
    """A live connection, which is told of all that passes over it."""

    def __init__(self, session: AnySession, handshake: Request, recording: Recording) -> None:
        self._opening = self._turn = _Turn(recording, Response(SWITCHING))
        super().__init__(session, handshake, self._opening.reservation.call.line)
        self._lock = threading.RLock()
        self._recording = recording
        self.writes = recording.writes
        self._over = True

    def opened(self, headers: Iterable[tuple[str, str]]) -> None:
        named = sorted((name.lower(), value) for name, value in headers)
        kept = tuple(header for header in named if header[0] not in _OF_THE_CONNECTION)
        self._opening.head, self._over = Response(SWITCHING, kept), False
        self._session.forget(self._recording)
        self._session.follow(self)

    def send(self, message: Message) -> None:
        with self._lock:
            if self._over:
                return
            self._save(self._turn)
            outcome = self._send(self._request(message))
            if not isinstance(outcome, Recording):
                raise self._session.refuse(
                    Refusal(
                        f"Cannot record a message to {self._url}: the connection is live, but a "
                        "route or an older line answers it.\n"
                        f"  To record the whole test anew: {self._session.advice.fresh()}"
                    )
                )
            self._session.forget(outcome)
            self._turn = _Turn(outcome, _EVENTS)

    def received(self, message: Message | Close) -> None:
        """Before the caller sees it."""
        with self._lock, contextlib.suppress(Refusal):  # It is noted, and this is not the caller.
            if self._over:
                return
            event = messages.encode(message, bytes)
            self._turn.body += event
            if len(self._turn.body) > MAX_BODY:
                self._over, self._turn.body = True, bytearray()
                raise self._session.refuse(
                    Refusal(
                        f"Cannot record the messages from {self._url}: between two sends they are "
                        f"larger than the limit of {MAX_BODY >> 20} MiB"
                    )
                )
            if isinstance(message, Close):
                self.close()
            elif _TURN_END.search(event):
                self._save(self._turn)

    def close(self) -> None:
        with self._lock, contextlib.suppress(Refusal):
            self._session.forget(self)
            self.save_as_it_stands()
            self._over = True

    def save_as_it_stands(self) -> None:
        with self._lock:
            if not self._over:
                self._save(self._turn)
                # Replay goes by how long the connection lasted, to tell a pause from a hang.
                if clock() - self._opening.began > self._line.seconds + 1:
                    self._opening.saved = None
                    self._save(self._opening)

    def _save(self, turn: _Turn) -> None:
        if turn.saved != len(turn.body):
            turn.saved = len(turn.body)
            response = replace(turn.head, body=bytes(turn.body))
            answer = Answer(response, ending=Ending.OPEN, seconds=clock() - turn.began)
            self.writes.add(partial(self._session.complete, turn.reservation, answer))


class _Turn:
    """What has arrived since the last send."""

    def __init__(self, recording: Recording, head: Response) -> None:
        assert recording.reservation
        self.reservation = recording.reservation
        self.head = head
        self.body = bytearray()
        self.saved: int | None = None
        self.began = clock()


class Replayed(_Conversation):
    """A replayed connection. A message is due once all that was sent before it has been."""

    def __init__(self, session: AnySession, handshake: Request, line: Line, head: Response) -> None:
        super().__init__(session, handshake, line)
        self.due: deque[Message | Close] = deque()
        self._over = False
        self._last_busy = clock()
        self._release(head.body)

    def send(self, message: Message) -> None:
        self._answer(self._request(message))

    def send_on_a_loop(self, message: Message) -> None:
        """A miss is raised by `writes.done()`."""
        answer = partial(self._answer, self._request(message))
        if isinstance(self._session, Session):
            self.writes.follow(self._session.backlog.add(answer))
        else:
            answer()  # A child waits for its parent.

    def _answer(self, request: Request) -> None:
        if self._over:
            return  # The server has closed, and the client is about to learn that.
        try:
            outcome = self._send(request)
            if isinstance(outcome, Recording) and outcome.reservation:
                self._session.forget(outcome)
                raise self._session.give_up(outcome.reservation)
        except Refusal:
            self._end(messages.DROPPED)  # Or else a task that is reading would wait for ever.
            raise
        if isinstance(outcome, Playback) and outcome.answer.response:
            self._release(outcome.answer.response.body)

    def watch(self, *, is_waiting: bool) -> None:
        """Called now and then. Ends a connection whose client waits for what will never come."""
        if self._session.closed:
            self._end(Close(1001, ""))
        elif not is_waiting:
            self._last_busy = clock()
        elif not self._over and clock() - self._last_busy > self._patience:
            self._session.refuse(
                CassetteMiss(
                    f"The test waits for a message that was not recorded: {self._url}\n"
                    f"  cassette: {shown(self._session.path)}\n"
                    f"  It has sent {self._sent}, and has had all that came before the next one.\n"
                    f"  To record the whole test anew: {self._session.advice.fresh()}",
                    "waited for a message that was not recorded",
                )
            )
            self._end(messages.DROPPED)

    @property
    def _patience(self) -> float:
        return _PATIENCE_SECONDS + 2 * self._line.seconds

    def _release(self, body: bytes) -> None:
        self._last_busy = clock()
        try:
            arrived = list(messages.decode(body))
        except ValueError as error:
            message = f"{shown(self._session.path)}: a recorded message is malformed: {error}"
            raise self._session.refuse(Refusal(message)) from None
        self._over |= any(isinstance(each, Close) for each in arrived)
        self.due += arrived

    def _end(self, close: Close) -> None:
        self._over = True
        self.due.append(close)
