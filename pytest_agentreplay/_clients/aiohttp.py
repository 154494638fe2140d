"""The adapter for aiohttp, and so for aiobotocore and the httpx transports built on it.

A call that is claimed gets one in memory, from which aiohttp's own parser reads our answer.
Middlewares, redirects, cookies, tracing and aioresponses are all above that.
"""

from __future__ import annotations

import asyncio
import copy
import functools
import threading
from typing import TYPE_CHECKING, Any

import aiohttp
from aiohttp import ConnectionTimeoutError, SocketTimeoutError
from aiohttp.client_proto import ResponseHandler
from aiohttp.connector import Connection

from .._engine.handler import claim, live
from .._engine.playback import Playback, is_plain_type
from .._support.model import Failure, Request
from .._support.patching import Patches, always, rely_on
from .aiohttp_peer import Peer, hang_up_all
from .http1 import Framing, request_headers, socket_error, socket_failure

if TYPE_CHECKING:
    from .._engine.recording import Recording

_LONGEST_HEADER = 2**20  # The caller's own limit applies when it reads our answer.
_MOMENT_SECONDS = 0.25


def patch(module: Any, patches: Patches) -> None:
    rely_on(aiohttp.ClientRequest, "_continue", "_timer", "_traces", "connection_key")
    rely_on(aiohttp.StreamReader, "_protocol", "_wait")
    rely_on(ResponseHandler, "_payload", "force_close", "set_response_params", "start_timeout")
    real_connect, real_close = module.TCPConnector.connect, module.TCPConnector.close

    @functools.wraps(real_connect)
    async def connect(connector: Any, req: Any, traces: Any, timeout: Any) -> Any:
        url = str(req.url)
        receiver = claim(url)
        if receiver is None or "upgrade" in req.headers:
            return await real_connect(connector, req, traces, timeout)
        request = await _request(req, url)
        outcome = await receiver.asend(request)
        if outcome is None:
            with live():
                return await real_connect(connector, req, traces, timeout)
        peer, errors = Peer(connector), _Errors(req)
        try:
            if isinstance(outcome, Playback):
                await _replay(outcome, request, peer, errors)
            else:
                outcome.correct(req.headers)
                async with outcome.asending(errors.failure_of, errors.for_head):
                    real = await _send(
                        functools.partial(real_connect, connector), req, timeout, outcome
                    )
                _relay(outcome, request, real, peer, errors)
                await outcome.writes.done()  # A response without a body has ended here.
        except SocketTimeoutError as error:
            peer.protocol.set_exception(error)  # From here it would pass for a connect timeout.
        if req._continue is not None and not req._continue.done():
            req._continue.set_result(True)
        return Connection(connector, req.connection_key, peer.protocol, asyncio.get_running_loop())

    def close(connector: Any, *args: Any, **keywords: Any) -> Any:
        hang_up_all(connector)
        return real_close(connector, *args, **keywords)

    patches.set(module.TCPConnector, "connect", connect, when=always)
    patches.set(module.TCPConnector, "close", close, when=always)


async def _request(req: Any, url: str) -> Request:
    headers = request_headers(req.headers.items())
    if req.compress:
        headers.pop("content-encoding", None)  # That happens later, as it is written.
    payload, body = req.body, _Body()
    if not isinstance(payload, aiohttp.Payload):
        return Request(req.method, url, headers, bytes(payload or b""))
    await payload.write(body)  # type: ignore[arg-type]
    if not isinstance(payload, aiohttp.BytesPayload):
        # It may not be readable twice. The property would work the headers out anew.
        again = aiohttp.BytesPayload(bytes(body), content_type=payload.content_type)
        setattr(req, "_body" if hasattr(req, "_body") else "body", again)
        if hasattr(payload, "close"):
            await payload.close()
    return Request(req.method, url, headers, bytes(body))


class _Body(bytearray):
    """A request's body, as aiohttp writes it."""

    async def write(self, chunk: bytes, **keywords: Any) -> None:
        self.extend(chunk)


async def _replay(playback: Playback, request: Request, peer: Peer, errors: _Errors) -> None:
    head = await playback.ahead(errors.for_head, reads_ahead=True)
    chunks = playback.achunks(errors.for_body, peer.asked.wait)
    framing = Framing(head, request, playback.answer.encoding)
    peer.answer(framing, chunks, playback.close, one_by_one=playback.is_events)


async def _send(connect: Any, req: Any, timeout: Any, recording: Recording) -> Any:
    """The live call, which the caller's tracing and classes must not see as a second one."""
    req = copy.copy(req)
    req.headers = req.headers.copy()
    req._traces, req._timer, req._upload_tracker = [], None, None
    req.response_class = aiohttp.ClientResponse
    connection = await connect(req, [], timeout)
    response = None
    try:
        connection.protocol.set_response_params(
            skip_payload=req.method == "HEAD",
            read_until_eof=True,
            auto_decompress=False,
            read_timeout=timeout.sock_read,
            max_line_size=_LONGEST_HEADER,
            max_field_size=_LONGEST_HEADER,
        )
        response = await req.send(connection)
        await response.start(connection)
        if recording.overlaps_others and is_plain_type(response.headers.get("content-type", "")):
            await _body_or_a_moment(response.content)
        return response
    except BaseException:
        _drop(connection, response)
        raise


async def _body_or_a_moment(content: Any) -> None:
    """Callers race for heads, but lines are written as bodies end, and replay goes by the lines."""
    if content.is_eof():
        return
    ended, loop = asyncio.Event(), asyncio.get_running_loop()
    content.on_eof(ended.set)
    # Not the loop's timer, which a test may have frozen.
    timer = threading.Timer(_MOMENT_SECONDS, loop.call_soon_threadsafe, [ended.set])
    timer.start()
    try:
        await ended.wait()
    finally:
        timer.cancel()


def _drop(connection: Any, response: Any) -> None:
    transport = connection and connection.transport
    for each in filter(None, (response, connection)):
        each.close()
    if transport:
        transport.abort()  # A server that is still busy would keep TLS from shutting down.


def _relay(recording: Recording, request: Request, real: Any, peer: Peer, errors: _Errors) -> None:
    def close() -> None:
        try:
            recording.stop()
        finally:
            _drop(real.connection, real)

    headers = [(name.decode("latin-1"), text.decode("latin-1")) for name, text in real.raw_headers]
    recording.caller_waits = peer.asked.is_set
    head = recording.start(real.status, headers, real.reason or "")
    chunks = recording.arelay(real.content.iter_any(), errors.failure_of, errors.for_body)
    peer.answer(Framing(head, request, recording.encoding), chunks, close)


class _Errors:
    """The translation between aiohttp's errors and ours, for one request."""

    def __init__(self, req: Any) -> None:
        self._req = req

    def failure_of(self, error: BaseException) -> Failure | None:
        match error:
            case aiohttp.ClientConnectorCertificateError():
                return socket_failure("tls", error.certificate_error)
            case aiohttp.ClientSSLError():
                return socket_failure("tls", error.os_error)
            case aiohttp.ClientProxyConnectionError():
                return socket_failure("proxy", error.os_error)
            case aiohttp.ClientConnectorError():
                return socket_failure("connect", error.os_error)
            case aiohttp.ClientHttpProxyError():
                return Failure("proxy", f"{error.status} {error.message}", "ClientHttpProxyError")
            case aiohttp.ClientResponseError():
                return Failure("protocol", error.message, "BadStatusLine")
            case aiohttp.ServerDisconnectedError() | aiohttp.ClientPayloadError():
                return socket_failure("protocol", error)
            case SocketTimeoutError():
                return socket_failure("read_timeout", error)
            case asyncio.TimeoutError():
                return Failure("connect_timeout", "timed out")
            case OSError():
                return socket_failure("read", error)
        return None

    def for_head(self, failure: Failure) -> BaseException:
        req, cause = self._req, socket_error(failure)
        status, _, reason = failure.message.partition(" ")
        match failure.kind, failure.name:
            case "tls", "SSLCertVerificationError":
                return aiohttp.ClientConnectorCertificateError(req.connection_key, cause)
            case "tls", _:
                return aiohttp.ClientConnectorSSLError(req.connection_key, cause)
            case "proxy", "ClientHttpProxyError" if status.isdecimal():
                info = req.request_info
                return aiohttp.ClientHttpProxyError(info, (), status=int(status), message=reason)
            case "proxy", _:
                return aiohttp.ClientProxyConnectionError(req.connection_key, cause)
            case "connect", "gaierror" if hasattr(aiohttp, "ClientConnectorDNSError"):
                return aiohttp.ClientConnectorDNSError(req.connection_key, cause)
            case "connect", _:
                return aiohttp.ClientConnectorError(req.connection_key, cause)
            case "connect_timeout" | "pool_timeout", _:
                return ConnectionTimeoutError(failure.message)
            case "read_timeout" | "write_timeout", _:
                return SocketTimeoutError(failure.message)
            case "protocol", "BadStatusLine":
                info = req.request_info
                return aiohttp.ClientResponseError(info, (), status=400, message=failure.message)
            case "protocol", _:
                return aiohttp.ServerDisconnectedError(failure.message)
        return aiohttp.ClientOSError(*cause.args)

    def for_body(self, failure: Failure) -> BaseException:
        if failure.kind == "read_timeout":
            return SocketTimeoutError(failure.message)
        return aiohttp.ClientPayloadError(failure.message)
