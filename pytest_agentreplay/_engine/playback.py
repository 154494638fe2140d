"""A playback, which gives an answer to its caller as it came: head, body and ending."""

from __future__ import annotations

import re
import sys
import time
from bisect import insort
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextvars import ContextVar
from functools import lru_cache
from itertools import accumulate
from operator import itemgetter
from typing import TYPE_CHECKING

from .._cassette.lines import Line
from .._support.clock import clock
from .._support.errors import CassetteMiss
from .._support.model import Ending, Failure, Request, Response
from .._support.printable import shown
from .._support.tasks import trio_task
from .._wire import sse
from .._wire.compression import Encoder, encoder_for
from .answer import Answer
from .session import AnySession

if TYPE_CHECKING:
    from .turns import Turn

ErrorFor = Callable[[Failure], BaseException]
"""Turns a transport error into the client's own exception."""
Replayed = tuple[AnySession | None, Line | None]
"""The session that gave an answer, and its line. An answer that was made up has none."""

retry_is_next: ContextVar[bool] = ContextVar("agent_replay_retry_is_next", default=False)
"""The last call here was a replayed error, so an SDK's next sleep would wait for nothing."""
last_replayed: ContextVar[Replayed | None] = ContextVar("agent_replay_last_replayed", default=None)
"""The last call here, if it was replayed and its caller has not slept since."""

_EVENT_ENDS = {
    "text/event-stream": re.compile(rb"\n\r?\n"),
    "application/x-ndjson": re.compile(rb"\n"),
}
_MOST_BYTES_TO_SPLIT = 2**16  # Clients pay for each chunk, so a longer stream comes in one.
_POLL_SECONDS = 0.005
_PATIENCE_SECONDS = 5.0
_sleep = time.sleep  # Taken now, since tests replace it.


class Playback:
    """An answer on its way to the caller.

    Use `head` and then `chunks`, or their async twins. `close` ends any waiting. A call that
    overlaps others waits for its turn just before its caller would see its end.
    """

    def __init__(
        self,
        answer: Answer,
        session: AnySession | None = None,
        what: str = "",
        line: Line | None = None,
    ) -> None:
        self.line = line
        self.answer = answer
        self._session = session
        self._what = what
        self._closed = False
        self._turn: Turn | None = None
        retry_is_next.set(answer.may_be_retried)

    @property
    def is_whole(self) -> bool:
        """Whether the response's body is all there is to it, with no waiting and no error."""
        return self._is_complete and self._turn is None

    @property
    def _is_complete(self) -> bool:
        return self.answer.ending is Ending.COMPLETE and not self.answer.gates

    @property
    def is_events(self) -> bool:
        """Whether it comes one event a chunk, as from a provider. Some code counts on that."""
        return self._event_end is not None

    @property
    def _event_end(self) -> re.Pattern[bytes] | None:
        response = self.answer.response
        if response is None or (self._is_complete and len(response.body) > _MOST_BYTES_TO_SPLIT):
            return None
        return _event_end_of(response.header("content-type"))

    def head(self, error_for: ErrorFor) -> Response:
        last_replayed.set((self._session, self.line))
        if self._session and self.line:
            self._turn = self._session.order.turn(self.line)
        if self._turn and self._ends_with_its_head(reads_ahead=False):
            self._turn.take()
        if self.answer.response is None:
            for _ in self._end(error_for):
                _stall()
        assert self.answer.response
        return self.answer.response

    async def ahead(
        self, error_for: ErrorFor, *, reads_ahead: bool = False, is_proxied: bool = False
    ) -> Response:
        """A client that `reads_ahead` has a plain body as soon as its caller has the head."""
        last_replayed.set((self._session, self.line))
        await self._let_others_run(is_proxied)
        if self._turn and self._ends_with_its_head(reads_ahead or is_proxied):
            await self._turn.atake()
        if self.answer.response is None:
            for _ in self._end(error_for):
                await _pause(_POLL_SECONDS)
        assert self.answer.response
        return self.answer.response

    def chunks(self, error_for: ErrorFor) -> Iterator[bytes]:
        for chunk in self._steps():
            if chunk is None:
                _stall()
            elif isinstance(chunk, bytes):
                yield chunk
            else:
                chunk.take()
        for _ in self._end(error_for):
            _stall()

    async def achunks(
        self, error_for: ErrorFor, asked: Callable[[], Awaitable[object]] | None = None
    ) -> AsyncIterator[bytes]:
        """A client that reads ahead gives `asked`, which returns when its caller wants more."""
        for chunk in self._steps():
            if chunk is None:
                await _pause(_POLL_SECONDS)
            elif isinstance(chunk, bytes):
                yield chunk
            else:
                await chunk.atake()
        if asked and self.answer.ending is not Ending.COMPLETE:
            await asked()
        for _ in self._end(error_for):
            await _pause(_POLL_SECONDS)

    def close(self) -> None:
        self._closed = True
        if self._turn:
            self._turn.end()

    def cancel(self) -> None:
        """Its caller has gone before the head, so no other call need wait for it."""
        if self._session and self.line:
            self._turn = self._session.order.turn(self.line)
        self.close()

    async def _let_others_run(self, is_proxied: bool) -> None:
        """A live call does, and code depends on that."""
        if self._session is None or self.line is None:
            await _pause(0)
            return
        order, line = self._session.order, self.line
        order.arrive(line)
        try:
            await _pause(0)
        except BaseException:
            self.cancel()
            raise
        finally:
            order.go_on(line)
        self._turn = order.turn(line, is_proxied=is_proxied)

    def _ends_with_its_head(self, reads_ahead: bool) -> bool:
        response = self.answer.response
        if response is None or not (response.body or self.answer.gates):
            return True
        is_plain = is_plain_type(response.header("content-type"))
        return reads_ahead and is_plain and self.answer.ending is not Ending.FAILED

    def _ends_with_its_last_chunk(self, response: Response) -> bool:
        if self.answer.ending is not Ending.COMPLETE:
            return self.answer.ending is Ending.ABANDONED
        has_a_length = bool(response.header("content-length"))
        return has_a_length or is_last_event(response.header("content-type"), response.body)

    def _steps(self) -> Iterator[bytes | Turn | None]:
        """The chunks, with the call's turn, and `None` wherever the caller must wait a moment."""
        response = self.answer.response
        assert response
        body, gates = response.body, dict(self.answer.gates)
        ends = list(accumulate(self.answer.chunks))
        if not ends and (event_end := self._event_end):
            ends = [found.end() for found in event_end.finditer(body)]
        turn = self._turn
        if turn and not ends and _event_end_of(response.header("content-type")):
            ends = [body.rstrip().rfind(b"\n") + 1]  # Other calls may follow from earlier events.
        cuts = sorted({*ends, *gates, len(body)})
        start = 0
        for cut in cuts:
            if start < min(cut, len(body)):
                yield from self._gate(gates.get(start, 0))
                if turn and cut >= len(body) and self._ends_with_its_last_chunk(response):
                    yield turn
                yield body[start:cut]
                start = cut
        yield from self._gate(gates.get(len(body), 0))
        if turn:
            yield turn

    def _gate(self, calls: int) -> Iterator[None]:
        """A subscription's event or end waits for the calls that were sent before it."""
        session = self._session
        if session is None or not calls:
            return
        for number in range(session.sent, calls):
            # Each call has that long, since a replay may be slower than its recording.
            deadline = clock() + _PATIENCE_SECONDS + self.answer.seconds
            while session.sent <= number:
                if not self._still(deadline):
                    return
                yield None

    def _end(self, error_for: ErrorFor) -> Iterator[None]:
        answer, session = self.answer, self._session
        if answer.error:
            raise error_for(answer.error)
        if answer.ending is Ending.COMPLETE or session is None:
            return
        if answer.ending is not Ending.ABANDONED:
            # The recording waited here until its caller gave up or its test ended.
            deadline = clock() + _PATIENCE_SECONDS + 2 * answer.seconds
            try:
                while self._still(deadline):
                    yield None
            finally:
                if self.line:
                    session.order.forget(self.line)
        if self._closed or session.closed:
            raise error_for(Failure("read", "The connection was closed."))
        raise session.refuse(
            CassetteMiss(
                f"The test reads more of a response than was recorded: {self._what}\n"
                f"  cassette: {shown(session.path)}\n"
                f"  The recording was {answer.ending.value} after "
                f"{len(answer.response.body) if answer.response else 0} bytes.\n"
                f"  To record it again: {session.advice.fresh()}",
                "read past the end of a recorded stream",
            )
        )

    def _still(self, deadline: float) -> bool:
        return not (self._closed or (self._session and self._session.closed)) and clock() < deadline


def as_it_came(head: Response, encoding: str, request: Request) -> tuple[Response, Encoder | None]:
    """The head to show for an answer that came with `encoding`, and the encoder of its body.

    A cassette holds the plain body, but a caller may read the bytes as they came. So the body is
    compressed again, if today's request accepts that.
    """
    is_wanted = encoding and _accepts(request.headers.get("accept-encoding", ""), encoding)
    encoder = encoder_for(encoding) if is_wanted else None
    if encoder is None:
        return head, None
    headers = [each for each in head.headers if each[0] != "content-length"]
    insort(headers, ("content-encoding", encoder.name), key=itemgetter(0))
    return Response(head.status, tuple(headers), head.body, head.reason, head.http_version), encoder


@lru_cache(maxsize=64)
def _accepts(header: str, encoding: str) -> bool:
    names = {each.partition(";")[0].strip() for each in header.lower().split(",")}
    return not names.isdisjoint([encoding.removeprefix("x-"), "*"])


def is_last_event(content_type: str, body: bytes | bytearray) -> bool:
    """Whether the body ends in the event at which SDKs stop, never to read on to its real end."""
    if "ndjson" in content_type:
        tail = body[body.rfind(b"\n", 0, -1) + 1 :]
        return tail.endswith(b"\n") and b'"done":true' in tail.replace(b" ", b"")
    return sse.is_final(body)  # type: ignore[arg-type]


def is_plain_type(content_type: str) -> bool:
    """Whether it is that of a body without events."""
    return _event_end_of(content_type) is None


@lru_cache(maxsize=64)
def _event_end_of(content_type: str) -> re.Pattern[bytes] | None:
    return _EVENT_ENDS.get(content_type.partition(";")[0].strip().lower())


def _stall() -> None:
    """The watch knows by this name that the thread waits for others, and is not asleep."""
    _sleep(_POLL_SECONDS)


async def _pause(seconds: float) -> None:
    """Not by the usual names for a sleep, which tests replace."""
    if trio_task():
        trio = sys.modules["trio"]
        await trio.sleep_until(trio.current_time() + seconds)
    else:
        from asyncio.tasks import sleep

        await sleep(seconds)
