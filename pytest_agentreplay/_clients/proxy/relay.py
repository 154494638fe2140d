"""The relay, which turns a child's request into ours, and the engine's answer into the child's."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from ..._engine import context
from ..._engine.handler import Handler, live
from ..._engine.offline import check_credentials
from ..._engine.playback import Playback
from ..._engine.runtime import runtime
from ..._support.errors import AgentReplayError, Refusal
from ..._support.hosts import target_of
from ..._support.limits import MAX_BODY
from ..._support.model import Ending, Failure, Headers, Request, Response
from .echoes import body_without, head_without
from .incoming import Incoming, without
from .passes import SessionFor
from .route import Route
from .traffic import Traffic

if TYPE_CHECKING:
    from ..._engine.recording import Recording
    from ..._engine.session import Session
    from .forwarding import Forwarder

_OF_THE_CONNECTION = frozenset(
    """connection keep-alive proxy-authorization proxy-connection te trailer transfer-encoding
    upgrade""".split()
)
_NOT_FORWARDED = _OF_THE_CONNECTION | {"host", "content-length", "expect", "accept-encoding"}
_SECONDS_TO_HANG_UP = 5.0

RequestOf = Callable[[Mapping[str, str], bytes], Request]
"""Makes our request from the headers and the body that have come."""


class _Broken(Exception):
    """The connection to the provider failed, now or when the call was recorded."""


class Forwarders:
    """The clients of one server, each made when the first live call needs it."""

    def __init__(self) -> None:
        self._made: dict[Route, Forwarder] = {}

    def of(self, route: Route) -> Forwarder:
        from .forwarding import Forwarder

        if route not in self._made:
            self._made[route] = Forwarder(route)
        return self._made[route]

    async def close(self) -> None:
        for forwarder in self._made.values():
            await forwarder.close()


class Relay:
    """The course of a call, whichever way it came in. The child must not see the `keys`."""

    def __init__(
        self,
        session_for: SessionFor,
        route: Route,
        traffic: Traffic | None,
        keys: Sequence[str],
        forwarders: Forwarders,
        *,
        is_for_a_child: bool = True,
    ) -> None:
        self._is_for_a_child = is_for_a_child
        self._session_for = session_for
        self._route = route
        self._traffic = traffic
        self._keys = keys
        self._forwarders = forwarders

    async def call(self, incoming: Incoming, address: str, request_of: RequestOf) -> str:
        """Answer it. If the connection to its host fails, give the cause instead."""
        session = None
        try:
            session = await self._session_for(incoming, address)
            incoming.is_late = lambda: bool(session and session.closed)
            with _refusing(session):
                body = await incoming.body(MAX_BODY)
                if body is None:
                    limit = f"the limit of {MAX_BODY >> 20} MiB"
                    raise AgentReplayError(f"a request body is larger than {limit}")
                request = request_of(_for_the_host(incoming.headers), body)
                if session:
                    await self._answer(incoming, request, session)
                else:
                    await self._answer_outside(incoming, request)
        except _Broken as error:
            return session.redact(str(error)) if session else str(error)
        except Refusal as refusal:
            if self._traffic:
                self._traffic.refusals.append(refusal)
            # Claude Code takes a 400 for a feature that is missing, and tries again without it.
            is_claude_code = incoming.headers.get("user-agent", "").startswith("claude-cli")
            await incoming.refuse(500 if is_claude_code else 400, str(refusal))
        return ""

    async def close(self) -> None:
        await self._forwarders.close()

    async def _answer(self, incoming: Incoming, request: Request, session: Session) -> None:
        context.is_relayed.set(True)  # Each request has a task, and so a context.
        if self._traffic:
            context.proxy.set(self._traffic.name)
            self._traffic.requests.append(replace(request, body=b""))
        outcome = await Handler(session).asend(request)
        if isinstance(outcome, Playback):
            await _play(incoming, outcome, hurries=self._is_for_a_child)
        elif outcome is None:
            await self._pass_on(incoming, request)
        else:
            with _telling_of_certificates(session, request):
                await self._record(incoming, request, outcome)

    async def _answer_outside(self, incoming: Incoming, request: Request) -> None:
        """Treat a call that no cassette takes as one of this process would be."""
        outside = runtime.outside
        playback = None
        if outside and outside.claims(target_of(request.url)):
            playback = outside.send(request)
        if playback:
            await _play(incoming, playback, hurries=self._is_for_a_child)
        else:
            check_credentials(request)
            await self._pass_on(incoming, request)

    async def _record(self, incoming: Incoming, request: Request, recording: Recording) -> None:
        forwarder = self._forwarders.of(self._route)
        with recording.sending(lambda _: None):  # If that fails, no call is on its way.
            forwarder.prepare(request.url)
        headers = dict(request.headers)
        recording.correct(headers)
        with _as_broken():
            async with recording.asending(forwarder.failure_of):
                real = await forwarder.send(replace(request, headers=headers))
        try:
            head = recording.start(
                real.status_code, forwarder.headers(real), real.reason_phrase, real.http_version
            )
            await recording.writes.done()
            chunks = recording.arelay(real.aiter_raw(), forwarder.failure_of, _error_for)
            await self._stream_live(incoming, head, chunks)
        finally:
            # How much a child has read cannot be known, so on replay it gets time to hang up.
            recording.stop(Ending.CANCELLED)
            await real.aclose()

    async def _pass_on(self, incoming: Incoming, request: Request) -> None:
        forwarder = self._forwarders.of(self._route)
        forwarder.prepare(request.url)
        with _as_broken(), live():
            real = await forwarder.send(request)
        try:
            head = Response(real.status_code, forwarder.headers(real))
            await self._stream_live(incoming, head, real.aiter_raw())
        finally:
            await real.aclose()

    async def _stream_live(
        self, incoming: Incoming, head: Response, chunks: AsyncIterator[bytes]
    ) -> None:
        headers = head_without(self._keys, head.headers)
        if self._keys and incoming.method != "HEAD":
            headers = without(headers, "content-length")
        with _as_broken():
            await _stream(incoming, head.status, headers, body_without(self._keys, chunks))


def _for_the_host(headers: Mapping[str, str]) -> dict[str, str]:
    """The `Connection` header names further ones that are only for the proxy."""
    named = headers.get("connection", "").lower().replace(",", " ").split()
    dropped = _NOT_FORWARDED.union(named)
    return {name: value for name, value in headers.items() if name not in dropped}


@contextlib.contextmanager
def _refusing(session: Session | None) -> Iterator[None]:
    """What would fail the test in its own thread must here, a route's `pytest.fail` too."""
    try:
        yield
    except (Refusal, _Broken, asyncio.CancelledError):
        raise
    except AgentReplayError as error:
        raise (session.refuse(error) if session else Refusal(str(error))) from None
    except BaseException as error:
        message = f"Cannot answer a call through the proxy: {type(error).__name__}: {error}"
        raise (session.refuse(Refusal(message)) if session else Refusal(message)) from None


@contextlib.contextmanager
def _telling_of_certificates(session: Session, request: Request) -> Iterator[None]:
    """The caller cannot see the host's certificate, and so could not say what is wrong."""
    try:
        yield
    except _Broken as error:
        if "certificate" in str(error).lower():
            session.notice(
                f"the proxy refused the certificate of {target_of(request.url).host}: {error}. "
                "To trust its authority, name that in SSL_CERT_FILE, and record with --fresh"
            )
        raise


@contextlib.contextmanager
def _as_broken() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise _Broken(str(error) or type(error).__name__) from None


def _error_for(failure: Failure) -> BaseException:
    return _Broken(failure.message or failure.name)


async def _play(incoming: Incoming, playback: Playback, *, hurries: bool) -> None:
    """Give the child a replayed answer. If it `hurries`, SDKs do not sleep before they retry."""
    answer = playback.answer

    async def wants_more() -> None:
        """A child that stops where the recording did shows it only by hanging up."""
        if answer.ending is Ending.ABANDONED:
            await asyncio.sleep(_SECONDS_TO_HANG_UP + 2 * answer.seconds)

    head = await playback.ahead(_error_for, is_proxied=True)
    headers = head.headers
    if answer.ending is not Ending.COMPLETE:  # The length is that of a body which never came.
        headers = without(headers, "content-length")
    if hurries and answer.may_be_retried:
        headers = (*without(headers, "retry-after-ms"), ("retry-after-ms", "1"))
    await _stream(incoming, head.status, headers, playback.achunks(_error_for, wants_more))


async def _stream(
    incoming: Incoming, status: int, headers: Headers, chunks: AsyncIterator[bytes]
) -> None:
    await incoming.start(status, without(headers, *_OF_THE_CONNECTION))
    async for chunk in chunks:
        await incoming.write(chunk)
    await incoming.end()
