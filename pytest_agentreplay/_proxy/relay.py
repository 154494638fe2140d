"""Turns a child's request into ours, and the engine's answer into the child's."""

from __future__ import annotations

import contextlib
import hmac
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING
from urllib.parse import unquote

from aiohttp import web

from .._engine import active
from .._engine.playback import Playback
from .._errors import AgentReplayError, Halt
from .._limits import MAX_BODY
from .._model import Ending, Failure, Request, Response
from .traffic import Traffic
from .upstreams import Upstream

if TYPE_CHECKING:
    from .._engine.recording import Recording
    from .._engine.session import Session
    from .forwarding import Forwarder

_OF_THE_CONNECTION = frozenset(
    """connection keep-alive proxy-authorization proxy-connection te trailer transfer-encoding
    upgrade""".split()
)
_NOT_FORWARDED = _OF_THE_CONNECTION | {"host", "content-length", "expect", "accept-encoding"}


class _Broken(Exception):
    """The connection to the provider failed, now or when the call was recorded."""


class Relay:
    def __init__(
        self, session: Session, path: str, upstreams: Mapping[str, Upstream], traffic: Traffic
    ) -> None:
        self._session = session
        self._path = path
        self._upstreams = upstreams
        self._traffic = traffic

    async def handle(self, incoming: web.BaseRequest) -> web.StreamResponse:
        target, _, query = incoming.raw_path.partition("?")
        prefix, rest = target[: len(self._path) + 1], target[len(self._path) + 1 :]
        if not hmac.compare_digest(prefix.encode(errors="replace"), f"{self._path}/".encode()):
            return _error(404, "Not found.")
        name, slash, path = rest.partition("/")
        if name not in self._upstreams or ".." in unquote(path).replace("\\", "/").split("/"):
            return _error(404, f"Below its URL, the proxy serves {', '.join(self._upstreams)}.")
        if incoming.headers.get("upgrade", "").lower() == "websocket":
            return _error(426, "The proxy does not carry WebSockets.")  # Clients then use HTTP.
        try:
            body = await self._body(incoming)
            request = self._upstreams[name].request(
                incoming.method, slash + path, query, _headers(incoming), body
            )
            return await self._answer(incoming, request)
        except _Broken as error:
            self._session.learn_secrets()
            cause = self._session.secrets.redact(str(error))
            return _error(502, f"The call to {name} failed: {cause}", retry=True)
        except Halt as halt:
            self._traffic.halts.append(halt)
            # Claude Code takes a 400 for a feature that is missing, and tries again without it.
            is_claude_code = incoming.headers.get("user-agent", "").startswith("claude-cli")
            return _error(500 if is_claude_code else 400, str(halt))

    async def close(self) -> None:
        if "_forwarder" in vars(self):
            await self._forwarder.close()

    async def _body(self, incoming: web.BaseRequest) -> bytes:
        body = bytearray()
        if (incoming.content_length or 0) <= MAX_BODY:
            if incoming.headers.get("expect", "").lower() == "100-continue" and incoming.transport:
                incoming.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
            while len(body) <= MAX_BODY and (chunk := await incoming.content.readany()):
                body += chunk
            if len(body) <= MAX_BODY:
                return bytes(body)
        raise self._session.refusal(
            AgentReplayError(f"a request body is larger than the limit of {MAX_BODY >> 20} MiB")
        )

    async def _answer(self, incoming: web.BaseRequest, request: Request) -> web.StreamResponse:
        self._traffic.requests.append(request)
        try:
            outcome = self._session.send(request)
        except Exception as error:
            # A hook or a route is at fault. In the test's own thread this would fail the test.
            message = f"Cannot answer a call through the proxy: {type(error).__name__}: {error}"
            raise self._session.halt(Halt, message) from None
        if isinstance(outcome, Playback):
            return await self._play(incoming, outcome)
        if outcome is None:
            return await self._pass_on(incoming, request)
        return await self._record(incoming, request, outcome)

    async def _play(self, incoming: web.BaseRequest, playback: Playback) -> web.StreamResponse:
        head = await playback.ahead(_error_for)
        hurry = [("retry-after-ms", "1")] if playback.answer.may_be_retried else []
        response = _response(head, hurry)
        return await self._stream(incoming, response, playback.achunks(_error_for))

    async def _record(
        self, incoming: web.BaseRequest, request: Request, recording: Recording
    ) -> web.StreamResponse:
        forwarder = self._forwarder
        with self._as_broken(), recording.sending(forwarder.failure_of):
            real = await forwarder.send(request)
        try:
            head = recording.start(
                real.status_code, forwarder.headers(real), real.reason_phrase, real.http_version
            )
            chunks = recording.arelay(real.aiter_raw(), forwarder.failure_of, _error_for)
            return await self._stream(incoming, _response(head), chunks)
        finally:
            # How much a child has read cannot be known, so on replay it gets time to hang up.
            recording.stop(Ending.CANCELLED)
            await real.aclose()

    async def _pass_on(self, incoming: web.BaseRequest, request: Request) -> web.StreamResponse:
        forwarder = self._forwarder
        with self._as_broken(), active.live():
            real = await forwarder.send(request)
        try:
            head = Response(real.status_code, forwarder.headers(real))
            return await self._stream(incoming, _response(head), real.aiter_raw())
        finally:
            await real.aclose()

    async def _stream(
        self, incoming: web.BaseRequest, response: web.StreamResponse, chunks: AsyncIterator[bytes]
    ) -> web.StreamResponse:
        """Once the head is out, the only way to tell of trouble is to hang up."""
        try:
            await response.prepare(incoming)
            async for chunk in chunks:
                await response.write(chunk)
        except (Exception, Halt) as error:
            if isinstance(error, Halt):
                self._traffic.halts.append(error)
            if incoming.transport:
                incoming.transport.close()
        return response

    @contextlib.contextmanager
    def _as_broken(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            raise _Broken(str(error) or type(error).__name__) from None

    @cached_property
    def _forwarder(self) -> Forwarder:
        from .forwarding import Forwarder

        return Forwarder()


def _error_for(failure: Failure) -> BaseException:
    return _Broken(failure.message or failure.name)


def _headers(incoming: web.BaseRequest) -> dict[str, str]:
    names = dict.fromkeys(name.lower() for name in incoming.headers)
    return {
        name: ", ".join(incoming.headers.getall(name))
        for name in names
        if name not in _NOT_FORWARDED
    }


def _response(head: Response, more: Iterable[tuple[str, str]] = ()) -> web.StreamResponse:
    response = web.StreamResponse(status=head.status, reason=_one_line(head.reason) or None)
    for name, value in head.headers:
        if name not in _OF_THE_CONNECTION:
            response.headers.add(_one_line(name), _one_line(value))
    response.headers.update(list(more))
    return response


def _one_line(text: str) -> str:
    return "".join(each if each >= " " and each != "\x7f" else " " for each in text)


def _error(status: int, message: str, *, retry: bool = False) -> web.Response:
    """In a form that the SDKs of OpenAI, Anthropic and Google all show to their caller."""
    error = {"type": "agent_replay_error", "code": status, "message": message}
    headers = {"retry-after-ms": "1"} if retry else {"x-should-retry": "false"}
    return web.json_response({"type": "error", "error": error}, status=status, headers=headers)
