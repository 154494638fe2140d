"""The adapter for httpx and httpx2, at their network transports. Mock and ASGI ones pass it by."""

from __future__ import annotations

import functools
from collections.abc import AsyncIterator, Callable, Iterator
from typing import TYPE_CHECKING, Any

from .._engine.handler import claim
from .._engine.playback import Playback
from .._engine.runtime import runtime
from .._support.model import Failure, FailureKind, Request, Response
from .._support.patching import Patches
from .._wire.compression import Encoder
from . import users_respx
from .encoding import aencoded, encoded, encoded_head, encoder_of

if TYPE_CHECKING:
    from .._engine.recording import Recording
    from .._engine.writes import Writes

# The first name of each kind is the one raised for an error that another client recorded.
ERRORS: dict[str, FailureKind] = {
    "ConnectTimeout": "connect_timeout",
    "ReadTimeout": "read_timeout",
    "WriteTimeout": "write_timeout",
    "PoolTimeout": "pool_timeout",
    "ConnectError": "connect",
    "ReadError": "read",
    "CloseError": "read",
    "WriteError": "write",
    "ProxyError": "proxy",
    "RemoteProtocolError": "protocol",
    "LocalProtocolError": "protocol",
    "DecodingError": "decoding",
}


def patch(httpx: Any, patches: Patches) -> None:
    send, asend = httpx.HTTPTransport.handle_request, httpx.AsyncHTTPTransport.handle_async_request
    client = _Client(httpx)

    @functools.wraps(send)
    def handle_request(transport: Any, request: Any) -> Any:
        url = str(request.url)
        receiver = claim(url)
        if receiver is None or _is_left_alone(transport, send):
            return send(transport, request)
        if users_respx.is_active(httpx) and (mocked := users_respx.answer(request)):
            return mocked
        sent = _request(request, url, request.read())
        outcome = receiver.send(sent)
        if isinstance(outcome, Playback):
            head = outcome.head(client.error_for)
            return client.replayed(outcome, sent, head, outcome.chunks)
        if outcome is None:
            with runtime.live():
                return send(transport, request)
        outcome.correct(request.headers)
        with outcome.sending(client.failure_of):
            real = send(transport, request)
        chunks = outcome.relay(real.stream, client.failure_of, client.error_for)
        return client.relayed(outcome, sent, real, chunks)

    @functools.wraps(asend)
    async def handle_async_request(transport: Any, request: Any) -> Any:
        url = str(request.url)
        receiver = claim(url)
        if receiver is None or _is_left_alone(transport, asend):
            return await asend(transport, request)
        if users_respx.is_active(httpx) and (mocked := await users_respx.aanswer(request)):
            return mocked
        sent = _request(request, url, await request.aread())
        outcome = await receiver.asend(sent)
        if isinstance(outcome, Playback):
            head = await outcome.ahead(client.error_for)
            return client.replayed(outcome, sent, head, outcome.achunks)
        if outcome is None:
            with runtime.live():
                return await asend(transport, request)
        outcome.correct(request.headers)
        async with outcome.asending(client.failure_of):
            real = await asend(transport, request)
        chunks = outcome.arelay(real.stream, client.failure_of, client.error_for)
        async with outcome.writes.awaited():  # A response without a body has ended here.
            return client.relayed(outcome, sent, real, chunks)

    patches.set(httpx.HTTPTransport, "handle_request", handle_request)
    patches.set(httpx.AsyncHTTPTransport, "handle_async_request", handle_async_request)


def failure_of(httpx: Any, error: BaseException) -> Failure | None:
    """The transport error that an exception of `httpx`, either package, stands for."""
    for name, kind in ERRORS.items():
        if isinstance(error, getattr(httpx, name)):
            return Failure(kind, str(error), name)
    return None


def _is_left_alone(transport: Any, send: Any) -> bool:
    """A unix socket, or a mock that was put in place before we were."""
    over_unix_socket = getattr(getattr(transport, "_pool", None), "_uds", None)
    return bool(over_unix_socket) or getattr(send, "__module__", "").startswith("pytest_httpx")


def _request(request: Any, url: str, body: bytes) -> Request:
    sent = dict(raw := request.headers.raw)
    values = b"\n".join(sent.values()).decode("latin-1")
    headers = dict(zip(_lower_case(*sent), values.split("\n"), strict=False))
    if not (len(headers) == len(raw) == values.count("\n") + 1 and values.isascii()):
        headers = dict(request.headers.items())  # Slower, but it joins repeats and decodes.
    return Request(request.method, url, headers, body)


@functools.lru_cache(maxsize=64)
def _lower_case(*names: bytes) -> list[str]:
    return [name.decode("latin-1").lower() for name in names]


def _start(recording: Recording, real: Any) -> Response:
    headers = [
        (name.decode("latin-1"), value.decode("latin-1")) for name, value in real.headers.raw
    ]
    return recording.start(real.status_code, headers, real.reason_phrase, real.http_version)


class _Client:
    """What depends on which of the two packages is being patched."""

    def __init__(self, httpx: Any) -> None:
        self._httpx = httpx
        self.failure_of = functools.partial(failure_of, httpx)
        self.Stream = type("Stream", (_Stream, httpx.SyncByteStream, httpx.AsyncByteStream), {})

    def replayed(self, playback: Playback, request: Request, head: Response, chunks: Any) -> Any:
        encoder = encoder_of(playback.answer.encoding, request)
        if playback.is_whole and not playback.is_events:
            body = encoder.feed(head.body) + encoder.finish() if encoder else head.body
            stream = self._httpx.ByteStream(body)
        else:
            stream = self.Stream(chunks(self.error_for), encoder, playback.close)
        return self._response(encoded_head(head, encoder), stream)

    def relayed(self, recording: Recording, request: Request, real: Any, chunks: Any) -> Any:
        head = _start(recording, real)
        encoder = encoder_of(recording.encoding, request)
        stream = self.Stream(chunks, encoder, recording.stop, real.stream, recording.writes)
        return self._response(encoded_head(head, encoder), stream)

    def _response(self, head: Response, stream: Any) -> Any:
        extensions = {"http_version": head.http_version.encode()}
        if head.reason:
            extensions["reason_phrase"] = head.reason.encode()
        headers: Any = head.headers
        if not "".join(map("".join, headers)).isascii():
            headers = [[each.encode("latin-1", "replace") for each in pair] for pair in headers]
        return self._httpx.Response(
            head.status, headers=headers, stream=stream, extensions=extensions
        )

    def error_for(self, failure: Failure) -> BaseException:
        names = [name for name, kind in ERRORS.items() if kind == failure.kind] or ["ConnectError"]
        name = failure.name if failure.name in names else names[0]
        return getattr(self._httpx, name)(failure.message)  # type: ignore[no-any-return]


class _Stream:
    """A response's body, for a sync or an async client."""

    def __init__(
        self,
        chunks: Any,
        encoder: Encoder | None,
        stop: Callable[[], None],
        real: Any = None,
        writes: Writes | None = None,
    ) -> None:
        self._encoder = encoder
        self._chunks = chunks
        self._stop = stop
        self._real = real
        self._writes = writes

    def __iter__(self) -> Iterator[bytes]:
        return encoded(self._chunks, self._encoder) if self._encoder else self._chunks

    def __aiter__(self) -> AsyncIterator[bytes]:
        return aencoded(self._chunks, self._encoder) if self._encoder else self._chunks

    def close(self) -> None:
        try:
            self._stop()
        finally:
            if self._real:
                self._real.close()

    async def aclose(self) -> None:
        try:
            self._stop()
            if self._writes:
                await self._writes.done()
        finally:
            if self._real:
                await self._real.aclose()
