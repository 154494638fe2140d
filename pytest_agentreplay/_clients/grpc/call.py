"""One gRPC call, as far as the sync and the async client have it in common."""

from __future__ import annotations

import contextlib
from collections import deque
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from ..._engine.connections import check_upgrade, would_be_refused
from ..._engine.handler import Receiver, claim
from ..._engine.playback import Playback, retry_is_next
from ..._engine.runtime import runtime
from ..._engine.scope import Scope, scope_of
from ..._support.errors import LimitError, Refusal
from ..._support.hosts import target_of
from ..._support.limits import MAX_BODY
from ..._support.model import Response
from ..._support.printable import shown
from . import wire
from .metadata import Metadata

if TYPE_CHECKING:
    from ..._engine.recording import Recording

_FRAME_BYTES = 5
"""What gRPC sends before each message, so even empty ones add up."""


def receiver_for(url: str, *, sends_a_stream: bool) -> Receiver | None:
    """Who decides about a call, or `None` to leave it alone.

    A stream of requests must be held back to its end, so only one for a cassette is taken.
    """
    if not url or (sends_a_stream and not _is_for_a_cassette(url)):
        return None
    return claim(url)


def check_two_way_stream(url: str) -> None:
    """Refuse a stream in both directions where a call would be a miss.

    What is sent in one may depend on what came before, so it has no request to match.
    """
    if url:
        check_upgrade(url, by="a gRPC stream in both directions, which cannot be recorded")


def is_replayed(url: str) -> bool:
    """Whether no call can go to this server, so that a channel must not connect to it."""
    if not (url and _is_for_a_cassette(url)):
        return False
    target = target_of(url)
    return would_be_refused(target.host, target.port)


def _is_for_a_cassette(url: str) -> bool:
    session = runtime.current()
    return session is not None and scope_of(target_of(url), session.settings) is Scope.CAPTURE


def never() -> bool:
    """The condition for stepping a call to its very end."""
    return False


def no_failure(error: BaseException) -> None:
    """Take no error for a transport error. gRPC tells of those in a status, which is recorded."""


class Call:
    """What has come of a call so far. A recording and a replay are read in the same way."""

    def __init__(self, url: str, schema: Any) -> None:
        self.url = url
        self.schema = schema
        """That of the answer's messages."""
        self.sent: list[wire.Sent] = []
        self._sent_bytes = 0
        self.outcome: Playback | Recording | None = None
        self.real: Any = None
        """gRPC's own call, if this one is live."""
        self.initial: Metadata | None = None
        self.unread: deque[bytes] = deque()
        self.status: wire.Status | None = None
        self.is_cancelled = False
        self._reader: wire.Reader | None = None
        self._session = runtime.current()

    def add(self, message: wire.Sent) -> None:
        """Hold a message of the request back. A stream of them may have no end."""
        self.sent.append(message)
        self._sent_bytes += len(message.data) + _FRAME_BYTES
        if self._sent_bytes > MAX_BODY and self._session:
            limit = f"a request body is larger than the limit of {MAX_BODY >> 20} MiB"
            raise self._session.refuse(LimitError(limit))

    def corrected(self, metadata: Any) -> tuple[Any, ...]:
        """The metadata to send live, without the cookies that are only stand-ins."""
        cookies = {name: value for name, value in metadata if name == "cookie"}
        if not cookies or self.outcome is None or isinstance(self.outcome, Playback):
            return tuple(metadata)
        self.outcome.correct(cookies)
        others = (pair for pair in metadata if pair[0] != "cookie")
        return *others, *(("cookie", value) for value in cookies.values())

    def begin(self, head: Response) -> None:
        with self._reading():
            self._reader = wire.Reader(head, self.schema)
        self.initial = self._reader.initial

    def feed(self, chunk: bytes | None) -> None:
        """Take a part of the answer's body, or `None` at its end."""
        assert self._reader
        with self._reading():
            self.unread += self._reader.finish() if chunk is None else self._reader.feed(chunk)
        if chunk is None:
            self.end(self._reader.status)
            if self._reader.status.code != "OK" and isinstance(self.outcome, Playback):
                retry_is_next.set(True)  # The head of a stream does not tell.

    def end(self, status: wire.Status) -> None:
        """Note how the call ended. Only the first end counts."""
        self.initial = self.initial or ()
        self.status = self.status or status

    def cancel(self, details: str) -> None:
        self.is_cancelled = True
        self.unread.clear()
        self.end(wire.Status("CANCELLED", details))
        self.let_go()

    def fail(self, error: BaseException) -> None:
        """End it with a code that clients do not retry."""
        self.end(wire.Status("FAILED_PRECONDITION", str(error)))
        self.let_go()

    def let_go(self) -> None:
        try:
            if isinstance(self.outcome, Playback):
                self.outcome.close()
            elif self.outcome:
                self.outcome.stop()
        finally:
            if self.real is not None:
                self.real.cancel()

    @contextlib.contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (ValueError, TypeError, KeyError, RecursionError) as error:
            problem = f"The answer to {self.url} does not fit the client's messages: {error}"
            if (session := self._session) is None:
                raise Refusal(problem) from None
            where = f"cassette: {shown(session.path)}"
            step = f"To record it again: {session.advice.fresh()}"
            raise session.refuse(Refusal(f"{problem}\n  {where}\n  {step}")) from None
