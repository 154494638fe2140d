"""A playback, which gives an answer to its caller as it came: head, body and ending."""

from __future__ import annotations

import re
import sys
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextvars import ContextVar
from functools import lru_cache, partial
from itertools import accumulate

from .._cassette.lines import Line
from .._support.errors import CassetteMiss
from .._support.model import Ending, Failure, Response
from .._support.printable import shown
from .answer import Answer
from .session import Session

ErrorFor = Callable[[Failure], BaseException]
"""Turns a transport error into the client's own exception."""

retry_is_next: ContextVar[bool] = ContextVar("agent_replay_retry_is_next", default=False)
"""The last call here was a replayed error, so an SDK's next sleep would wait for nothing."""

_EVENT_ENDS = {
    "text/event-stream": re.compile(rb"\n\r?\n"),
    "application/x-ndjson": re.compile(rb"\n"),
}
_MOST_BYTES_TO_SPLIT = 2**16  # Clients pay for each chunk, so a longer stream comes in one.
_POLL_SECONDS = 0.005
_PATIENCE_SECONDS = 5.0
# Taken now, since tests replace both to control time. freezegun also replaces every module's
# name for the clock, but does not look inside a `partial`.
_sleep, clock = time.sleep, partial(time.monotonic)


class Playback:
    """An answer on its way to the caller.

    Use `head` and then `chunks`, or their async twins. `close` ends any waiting.
    """

    def __init__(
        self,
        answer: Answer,
        session: Session | None = None,
        what: str = "",
        line: Line | None = None,
    ) -> None:
        self.line = line
        self.answer = answer
        self._session = session
        self._what = what
        self._closed = False
        if (retry := answer.may_be_retried) or retry_is_next.get():
            retry_is_next.set(retry)

    @property
    def is_whole(self) -> bool:
        """Whether the response's body is all there is to it, with no waiting and no error."""
        return self.answer.ending is Ending.COMPLETE and not self.answer.gates

    @property
    def is_events(self) -> bool:
        """Whether it comes one event a chunk, as from a provider. Some code counts on that."""
        return self._event_end is not None

    @property
    def _event_end(self) -> re.Pattern[bytes] | None:
        response = self.answer.response
        if response is None or (self.is_whole and len(response.body) > _MOST_BYTES_TO_SPLIT):
            return None
        return _event_end_of(response.header("content-type"))

    def head(self, error_for: ErrorFor) -> Response:
        if self.answer.response is None:
            for _ in self._end(error_for):
                _sleep(_POLL_SECONDS)
        assert self.answer.response
        return self.answer.response

    async def ahead(self, error_for: ErrorFor) -> Response:
        await _pause(0)  # A live call lets other tasks run, and code depends on that.
        if self.answer.response is None:
            for _ in self._end(error_for):
                await _pause(_POLL_SECONDS)
        assert self.answer.response
        return self.answer.response

    def chunks(self, error_for: ErrorFor) -> Iterator[bytes]:
        for chunk in self._steps():
            if chunk is None:
                _sleep(_POLL_SECONDS)
            else:
                yield chunk
        for _ in self._end(error_for):
            _sleep(_POLL_SECONDS)

    async def achunks(
        self, error_for: ErrorFor, asked: Callable[[], Awaitable[object]] | None = None
    ) -> AsyncIterator[bytes]:
        """A client that reads ahead gives `asked`, which returns when its caller wants more."""
        for chunk in self._steps():
            if chunk is None:
                await _pause(_POLL_SECONDS)
            else:
                yield chunk
        if asked and self.answer.ending is not Ending.COMPLETE:
            await asked()
        for _ in self._end(error_for):
            await _pause(_POLL_SECONDS)

    def close(self) -> None:
        self._closed = True

    def _steps(self) -> Iterator[bytes | None]:
        """The chunks, with `None` wherever the caller must wait a moment."""
        assert self.answer.response
        body, gates = self.answer.response.body, dict(self.answer.gates)
        ends = list(accumulate(self.answer.chunks))
        if not ends and (event_end := self._event_end):
            ends = [found.end() for found in event_end.finditer(body)]
        cuts = sorted({*ends, *gates, len(body)})
        start = 0
        for cut in cuts:
            if start < min(cut, len(body)):
                yield from self._gate(gates.get(start, 0))
                yield body[start:cut]
                start = cut

    def _gate(self, calls: int) -> Iterator[None]:
        """An event of a long-lived stream waits for the calls that were sent before it."""
        deadline = clock() + _PATIENCE_SECONDS + self.answer.seconds
        while self._session and self._session.sent < calls and self._still(deadline):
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
            while self._still(deadline):
                yield None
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


@lru_cache(maxsize=64)
def _event_end_of(content_type: str) -> re.Pattern[bytes] | None:
    return _EVENT_ENDS.get(content_type.partition(";")[0].strip().lower())


async def _pause(seconds: float) -> None:
    trio = sys.modules.get("trio")
    if trio is not None and _in_trio(trio):
        await trio.sleep(seconds)
    else:
        import asyncio

        await asyncio.sleep(seconds)


def _in_trio(trio: object) -> bool:
    try:
        trio.lowlevel.current_task()  # type: ignore[attr-defined]
    except RuntimeError:
        return False
    return True
