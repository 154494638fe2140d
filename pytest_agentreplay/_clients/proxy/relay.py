"""The relay, which turns a child's request into ours, and the engine's answer into the child's."""

from __future__ import annotations

import asyncio
import contextlib
import hmac
import json
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING
from urllib.parse import unquote

from ..._engine import context
from ..._engine.handler import Handler, live
from ..._engine.playback import Playback
from ..._support.errors import AgentReplayError, Refusal
from ..._support.limits import MAX_BODY
from ..._support.model import Ending, Failure, Headers, Request, Response
from .echoes import body_without, head_without
from .incoming import Incoming
from .traffic import Traffic
from .upstreams import Upstream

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

SessionFor = Callable[[Incoming, str], Awaitable["Session"]]
"""Gives the session of a request to a path below the proxy's URL, or raises a refusal."""


class _Broken(Exception):
    """The connection to the provider failed, now or when the call was recorded."""


class Relay:
    """The handler of all requests to one proxy."""

    def __init__(
        self,
        session_for: SessionFor,
        path: str,
        upstreams: Mapping[str, Upstream],
        traffic: Traffic | None,
    ) -> None:
        self._session_for = session_for
        self._path = path
        self._upstreams = upstreams
        self._traffic = traffic
        self._keys = [key for upstream in upstreams.values() for key in upstream.secrets]

    async def handle(self, incoming: Incoming) -> None:
        prefix, rest = incoming.path[: len(self._path) + 1], incoming.path[len(self._path) + 1 :]
        name, slash, path = rest.partition("/")
        if not hmac.compare_digest(prefix, f"{self._path}/"):
            await _refuse(incoming, 404, "Not found. Keep the whole path of the proxy's base URL.")
        elif name not in self._upstreams or ".." in unquote(path).replace("\\", "/").split("/"):
            served = ", ".join(self._upstreams)
            await _refuse(incoming, 404, f"Below its URL, the proxy serves {served}.")
        elif incoming.headers.get("upgrade", "").lower() == "websocket":
            await _refuse(incoming, 426, "The proxy does not carry WebSockets.")  # So use HTTP.
        else:
            await self._call(incoming, self._upstreams[name], slash + path)

    async def close(self) -> None:
        if "_forwarder" in vars(self):
            await self._forwarder.close()

    async def _call(self, incoming: Incoming, upstream: Upstream, path: str) -> None:
        try:
            session = await self._session_for(incoming, f"/{upstream.name}{path}")
            incoming.is_late = lambda: session.closed
            with _refusing(session):
                body = await incoming.body(MAX_BODY)
                if body is None:
                    limit = f"the limit of {MAX_BODY >> 20} MiB"
                    raise AgentReplayError(f"a request body is larger than {limit}")
                headers = {k: v for k, v in incoming.headers.items() if k not in _NOT_FORWARDED}
                request = upstream.request(incoming.method, path, incoming.query, headers, body)
                await self._answer(incoming, request, session)
        except _Broken as error:
            cause = session.redact(str(error))
            await _refuse(incoming, 502, f"The call to {upstream.name} failed: {cause}")
        except Refusal as refusal:
            if self._traffic:
                self._traffic.refusals.append(refusal)
            # Claude Code takes a 400 for a feature that is missing, and tries again without it.
            is_claude_code = incoming.headers.get("user-agent", "").startswith("claude-cli")
            await _refuse(incoming, 500 if is_claude_code else 400, str(refusal))

    async def _answer(self, incoming: Incoming, request: Request, session: Session) -> None:
        if self._traffic:
            context.proxy.set(self._traffic.name)  # Each request has a task, and so a context.
            self._traffic.requests.append(replace(request, body=b""))
        outcome = await Handler(session).asend(request)
        if isinstance(outcome, Playback):
            await _play(incoming, outcome)
        elif outcome is None:
            await self._pass_on(incoming, request)
        else:
            await self._record(incoming, request, outcome)

    async def _record(self, incoming: Incoming, request: Request, recording: Recording) -> None:
        with recording.sending(lambda _: None):  # If there can be none, no call is on its way.
            forwarder = self._forwarder
        recording.correct(headers := dict(request.headers))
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
        forwarder = self._forwarder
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
            headers = tuple(header for header in headers if header[0] != "content-length")
        with _as_broken():
            await _stream(incoming, head.status, headers, body_without(self._keys, chunks))

    @cached_property
    def _forwarder(self) -> Forwarder:
        from .forwarding import Forwarder

        return Forwarder()


@contextlib.contextmanager
def _refusing(session: Session) -> Iterator[None]:
    """What would fail the test in its own thread must here, a route's `pytest.fail` too."""
    try:
        yield
    except (Refusal, _Broken, asyncio.CancelledError):
        raise
    except AgentReplayError as error:
        raise session.refuse(error) from None
    except BaseException as error:
        message = f"Cannot answer a call through the proxy: {type(error).__name__}: {error}"
        raise session.refuse(Refusal(message)) from None


@contextlib.contextmanager
def _as_broken() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise _Broken(str(error) or type(error).__name__) from None


def _error_for(failure: Failure) -> BaseException:
    return _Broken(failure.message or failure.name)


async def _play(incoming: Incoming, playback: Playback) -> None:
    answer = playback.answer

    async def wants_more() -> None:
        """A child that stops where the recording did shows it only by hanging up."""
        if answer.ending is Ending.ABANDONED:
            await asyncio.sleep(_SECONDS_TO_HANG_UP + 2 * answer.seconds)

    head = await playback.ahead(_error_for, is_proxied=True)
    headers = head.headers
    if answer.ending is not Ending.COMPLETE:  # The length is that of a body which never came.
        headers = tuple(header for header in headers if header[0] != "content-length")
    if answer.may_be_retried:
        others = (header for header in headers if header[0] != "retry-after-ms")
        headers = (*others, ("retry-after-ms", "1"))
    await _stream(incoming, head.status, headers, playback.achunks(_error_for, wants_more))


async def _stream(
    incoming: Incoming, status: int, headers: Headers, chunks: AsyncIterator[bytes]
) -> None:
    await incoming.start(status, tuple(h for h in headers if h[0] not in _OF_THE_CONNECTION))
    async for chunk in chunks:
        await incoming.write(chunk)
    await incoming.end()


async def _refuse(incoming: Incoming, status: int, message: str) -> None:
    """In a form that the SDKs of OpenAI, Anthropic and Google all show to their caller."""
    if incoming.is_answered:
        return  # Once the head is out, the only way to tell of trouble is to hang up.
    error = {"type": "agent_replay_error", "code": status, "message": message}
    body = json.dumps({"type": "error", "error": error}).encode()
    retry = ("retry-after-ms", "1") if status == 502 else ("x-should-retry", "false")
    content = ("content-type", "application/json"), ("content-length", str(len(body)))
    await incoming.start(status, (*content, retry))
    await incoming.write(body)
    await incoming.end()
