"""A recording, which is a live call on its way into the cassette.

Each chunk goes on to the caller as it arrives, and the call is on disk before the caller can see
its end. The caller gets the head and the bytes that replay will give, secrets excepted.
"""

from __future__ import annotations

import contextlib
import sys
import threading
from collections import deque
from collections.abc import (
    AsyncIterable,
    AsyncIterator,
    Callable,
    Iterable,
    Iterator,
    MutableMapping,
)
from functools import partial
from operator import itemgetter
from typing import TYPE_CHECKING, Any

from .._support.clock import clock
from .._support.errors import LimitError, Refusal
from .._support.limits import MAX_BODY
from .._support.model import Ending, Failure, Response, usual_reason
from .._support.printable import shown
from .._support.tasks import acting_for
from .._wire.compression import Decoder, decoder_for
from .answer import Answer
from .backlog import Job
from .calls import Reservation
from .context import is_let_out
from .playback import ErrorFor, is_last_event, last_replayed, retry_is_next
from .session import AnySession, Session

if TYPE_CHECKING:
    from .turns import Turn

FailureOf = Callable[[BaseException], Failure | None]
"""Turns the client's own exception into a transport error, if it is one."""

_OF_THE_CONNECTION = ("connection", "keep-alive", "transfer-encoding")
# boto checks a body against these, and one that was redacted or renamed would fail on replay.
_CHECKSUMS = {
    "GET": tuple(f"x-amz-checksum-{name}" for name in "crc32 crc32c crc64nvme sha1 sha256".split()),
    "POST": ("x-amz-crc32",),
}
_FINAL = (Ending.COMPLETE, Ending.FAILED)


class CorruptBody(Exception):
    """A response that cannot be decompressed. It has been recorded as such."""

    def __init__(self, failure: Failure) -> None:
        self.failure = failure


class Writes:
    """The writes of one live call. On an event loop they go to the backlog, and are awaited."""

    def __init__(self, session: AnySession, *, is_on_a_loop: bool) -> None:
        # A child has no backlog, and waits for its parent.
        self._backlog = session.backlog if is_on_a_loop and isinstance(session, Session) else None
        self._jobs: deque[Job[Any]] = deque()

    def add(self, write: Callable[[], object]) -> None:
        if self._backlog is None:
            write()
        else:
            self.follow(self._backlog.add(write))

    def follow(self, job: Job[Any]) -> None:
        self._jobs.append(job)

    async def done(self) -> None:
        """What went wrong in a write is raised here."""
        __tracebackhide__ = True
        while self._jobs:
            job = self._jobs[0]
            try:
                await job.outcome()
            finally:
                if self._jobs and self._jobs[0] is job:  # Another task may have waited too.
                    self._jobs.popleft()

    async def __aenter__(self) -> None:
        """Not by a generator, which the collector may close before the stream that is in it."""

    async def __aexit__(self, kind: type[BaseException] | None, *_: object) -> None:
        """Wait at the block's end, unless its coroutine is being thrown away, and so cannot."""
        if kind is not GeneratorExit:
            await self.done()


class Recording:
    """A live call. With no `reservation` it is in the cassette already, and is only learnt from.

    `correct` its headers, send inside `sending`, call `start` with the head, and give the caller
    `relay`'s chunks. A client that is not read by iteration uses `feed`, `finish` and `stop`.
    """

    def __init__(
        self,
        session: AnySession,
        reservation: Reservation | None,
        method: str,
        cookie: str | None = None,
    ) -> None:
        self._cookie = cookie
        self._session = session
        self.reservation = reservation
        """Until the call is complete. It holds the parsed request, which must not pile up."""
        self._line = reservation.call.line if reservation else None
        self._method = method
        self._lock = threading.RLock()
        self._began = clock()
        self._head: Response | None = None
        self._decoder: Decoder | None = None
        self._body = bytearray()
        self._chunks: list[int] = []
        self._gates: list[tuple[int, int]] = []
        self._to_come: int | None = None
        self._content_type = ""
        self._saved: tuple[Ending, int] | None = None
        self._over = False
        self.encoding = ""
        """The compression that is being undone, once the head has come."""
        self.waiting = True
        """Whether the caller is waiting for the provider now."""
        self.caller_waits: Callable[[], bool] = lambda: self.waiting
        """A client that reads ahead of its caller must say it in another way."""
        self._sent = self._line.seq + 1 if self._line else 0
        self.writes = Writes(session, is_on_a_loop=acting_for.get() is not None)
        retry_is_next.set(False)
        session.follow(self)

    @property
    def overlaps_others(self) -> bool:
        line = self._line
        return line is not None and (line.overlaps is not None or self._session.sent > self._sent)

    def correct(self, headers: MutableMapping[Any, Any]) -> None:
        """Take out of the client's own headers the replayed cookies, which are only stand-ins."""
        if self._cookie is not None:
            for name in [name for name in headers if name.lower() in ("cookie", b"cookie")]:
                headers.pop(name, None)
            if self._cookie:
                headers["Cookie"] = self._cookie

    @contextlib.contextmanager
    def sending(self, failure_of: FailureOf, error_for: ErrorFor | None = None) -> Iterator[None]:
        """With `error_for`, a transport error is raised in the very form that replay will give."""
        last_replayed.set(None)
        outer = is_let_out.set(True)
        try:
            yield
        except BaseException as error:
            failure = self._broke(error, failure_of)
            if error_for and failure and isinstance(error, Exception):
                raise error_for(failure) from error
            raise
        finally:
            is_let_out.reset(outer)

    @contextlib.asynccontextmanager
    async def asending(
        self, failure_of: FailureOf, error_for: ErrorFor | None = None
    ) -> AsyncIterator[None]:
        async with self.writes:
            with self.sending(failure_of, error_for):
                yield

    def start(
        self, status: int, headers: Iterable[tuple[str, str]], reason: str = "", version: str = ""
    ) -> Response:
        """Takes the head as it came, and gives the one to show to the caller."""
        # A session keeps each response, and all have much the same names.
        lowered = ((sys.intern(name.lower()), value) for name, value in headers)
        named = sorted(lowered, key=itemgetter(0))
        found = dict(named)
        bodiless = self._method == "HEAD" or status in (204, 304)
        # An object in S3 has the encoding that it was stored with, and boto hands that on.
        if not bodiless and "x-amz-request-id" not in found:
            self._decoder = decoder_for(found.get("content-encoding", ""))
        dropped = _OF_THE_CONNECTION + _CHECKSUMS.get(self._method, ())
        if self._decoder:
            self.encoding = found["content-encoding"].strip().lower()
            dropped += ("content-encoding", "content-length")
        length = found.get("content-length", "")
        self._to_come = 0 if bodiless else int(length) if length.isdecimal() else None
        self._content_type = found.get("content-type", "")
        self._head = Response(
            status,
            tuple(header for header in named if header[0] not in dropped),
            reason="" if reason == usual_reason(status) else reason,
            http_version=version or "HTTP/1.1",
        )
        self.waiting = False
        self._session.arrived(self, self._head)
        if self._to_come == 0:
            self._save(Ending.COMPLETE)
        return self._head

    def relay(
        self, chunks: Iterable[bytes], failure_of: FailureOf, error_for: ErrorFor
    ) -> Iterator[bytes]:
        try:
            self.waiting = True
            for raw in chunks:
                if chunk := self.feed(raw):
                    if turn := self._turn():
                        turn.take()
                    self.waiting = False
                    yield chunk
                    self.waiting = True
            self.finish()
            if turn := self._turn():
                turn.take()
        except CorruptBody as corrupt:
            raise error_for(corrupt.failure) from None
        except BaseException as error:
            self._broke(error, failure_of)
            raise

    async def arelay(
        self, chunks: AsyncIterable[bytes], failure_of: FailureOf, error_for: ErrorFor
    ) -> AsyncIterator[bytes]:
        async with self.writes:
            try:
                self.waiting = True
                async for raw in chunks:
                    if chunk := self.feed(raw):
                        await self._atake_turn()
                        self.waiting = False
                        yield chunk
                        self.waiting = True
                self.finish()
                await self._atake_turn()
            except CorruptBody as corrupt:
                raise error_for(corrupt.failure) from None
            except BaseException as error:
                self._broke(error, failure_of)
                raise

    def feed(self, raw: bytes) -> bytes:
        """Takes bytes as they came, and gives them decompressed. May raise `CorruptBody`."""
        chunk = self._decoded(raw)
        if chunk:
            self._note_gate()
            self._body += chunk
            self._chunks.append(len(chunk))
            self._session.arrived(self, chunk)
        if self._to_come is not None:
            self._to_come -= len(raw)
        if self._to_come == 0 or (chunk and is_last_event(self._content_type, self._body)):
            self._save(Ending.COMPLETE)
        return chunk

    def finish(self) -> None:
        """The body has ended. May raise `CorruptBody`."""
        self._decoded(None)
        self.stop(Ending.COMPLETE)

    def stop(self, ending: Ending = Ending.ABANDONED, error: Failure | None = None) -> None:
        """Nothing more will come. Only the first call counts."""
        with self._lock:
            if self._over:
                return
            self._over = True
            if ending in _FINAL:
                self._note_gate()  # A client whose subscription ends too early subscribes again.
            try:
                if ending is Ending.ABANDONED and self.caller_waits():
                    ending = Ending.CANCELLED  # Closed by one thread while another was reading.
                is_news = self._saved is None or self._saved[1] != len(self._body)
                if is_news or (
                    ending in _FINAL and self._saved != (Ending.COMPLETE, len(self._body))
                ):
                    self._save(ending, error)
            finally:
                self._session.forget(self)
                if self._saved and self._saved[0] is Ending.COMPLETE:
                    self.reservation = None

    def cancel(self) -> None:
        self.stop(Ending.CANCELLED)

    def save_as_it_stands(self) -> None:
        """Its test is ending. If more comes, the line is written again."""
        with self._lock:
            if not self._over and self._saved != (Ending.COMPLETE, len(self._body)):
                self._save(Ending.OPEN if self.caller_waits() else Ending.ABANDONED)

    def _note_gate(self) -> None:
        """What now comes in a subscription must wait, on replay, for the calls sent so far."""
        if self._method == "GET" and "event-stream" in self._content_type:
            sent = self._session.sent
            if sent > (self._gates[-1][1] if self._gates else self._sent):
                self._gates.append((len(self._body), sent))

    def _broke(self, error: BaseException, failure_of: FailureOf) -> Failure | None:
        if failure := failure_of(error):
            self.stop(Ending.FAILED, failure)
        elif self._head is None and isinstance(error, Exception | Refusal):
            self._over = True  # The client refused to send it, and will again.
            self._session.forget(self)
        else:
            self.stop()
        return failure

    def _decoded(self, raw: bytes | None) -> bytes:
        try:
            if self._decoder:
                raw = self._decoder.flush() if raw is None else self._decoder.feed(raw)
            if len(self._body) + len(raw or b"") > MAX_BODY:
                raise LimitError(f"it is larger than the limit of {MAX_BODY >> 20} MiB")
        except ValueError as error:
            failure = Failure("decoding", str(error))
            self.stop(Ending.FAILED, failure)
            raise CorruptBody(failure) from None
        except LimitError as error:
            self._over, self._body = True, bytearray()
            message = f"Cannot record a response into {shown(self._session.path)}: {error}"
            raise self._session.refuse(Refusal(message)) from None
        return raw or b""

    def _turn(self) -> Turn | None:
        """Callers must see their calls end as the lines were written, since replay goes by that."""
        return self._session.order.turn(self._line) if self._saved and self._line else None

    async def _atake_turn(self) -> None:
        await self.writes.done()
        if turn := self._turn():
            await turn.atake()

    def _save(self, ending: Ending, error: Failure | None = None) -> None:
        with self._lock:
            self._saved = ending, len(self._body)
            head, body = self._head, bytes(self._body)
            response = head and Response(
                head.status, head.headers, body, head.reason, head.http_version
            )
            chunks = () if ending is Ending.COMPLETE else self._chunks
            seconds = clock() - self._began
            if self.reservation:
                answer = Answer(
                    response, error, ending, chunks, self._gates, seconds, self.encoding
                )
                self.writes.add(partial(self._session.complete, self.reservation, answer))
            elif response:
                self.writes.add(partial(self._learn, response))

    def _learn(self, response: Response) -> None:
        with self._session.secrets() as secrets:
            secrets.learn_response(response)
