"""The adapter for urllib3 1.26 and 2, and so for requests and botocore, at one attempt of a pool.

Redirects, retries and the mocks of those clients are all above that.
"""

from __future__ import annotations

import copy
import inspect
import socket
import ssl
import weakref
from dataclasses import replace
from typing import Any

from urllib3 import exceptions
from urllib3.connection import HTTPConnection

from .._engine.handler import claim, live
from .._engine.playback import Playback
from .._support.model import Failure, Request
from .._support.patching import Patches, always, rely_on
from . import http_client
from .http1 import request_headers, socket_error, socket_failure

_NO_CONNECTION = "Failed to establish a new connection: "
_awaiting_tunnel: weakref.WeakSet[Any] = weakref.WeakSet()


def patch(urllib3: Any, patches: Patches) -> None:
    make_request = urllib3.HTTPConnectionPool._make_request
    prepare_proxy = urllib3.HTTPSConnectionPool._prepare_proxy
    if all(base.__module__ != "http.client" for base in HTTPConnection.__mro__):
        raise AttributeError("its connections are not those of http.client")
    # Version 2 builds its response here, and reads it unless it is told not to.
    builds_response = "preload_content" in inspect.signature(make_request).parameters
    unread = {"preload_content": False, "response_conn": None} if builds_response else {}
    rely_on(urllib3.HTTPConnectionPool, "_raise_timeout")
    rely_on(urllib3.HTTPResponse, "_original_response")
    if builds_response:
        rely_on(HTTPConnection, "_has_connected_to_proxy")

    def _prepare_proxy(pool: Any, conn: Any) -> None:
        _awaiting_tunnel.add(conn)  # Whether the call goes live is not known yet.

    def open_tunnel(pool: Any, conn: Any) -> None:
        try:
            prepare_proxy(pool, conn)
        except OSError as error:
            pool._raise_timeout(err=error, url=pool.proxy.url, timeout_value=conn.timeout)
            raise

    def _make_request(pool: Any, conn: Any, method: str, url: str, *args: Any, **how: Any) -> Any:
        needs_tunnel = conn in _awaiting_tunnel
        if needs_tunnel:
            _awaiting_tunnel.discard(conn)

        def send(**changes: Any) -> Any:
            if needs_tunnel:
                open_tunnel(pool, conn)
            return make_request(pool, conn, method, url, *args, **how | changes)

        address = http_client.address(pool.scheme, pool.host, pool.port, url)
        receiver = claim(address)
        if receiver is None or http_client.is_local_socket(type(conn)):
            return send()
        how |= zip(("body", "headers"), args, strict=False)
        args = ()
        body, how["body"] = http_client.read_body(how.get("body"))
        headers = request_headers((how.get("headers") or {}).items())
        request = Request(method, address, headers, body)
        outcome = receiver.send(request)
        if outcome is None:
            with live():
                return send()
        errors = _Errors(pool, conn, url)
        if isinstance(outcome, Playback):
            sock = http_client.replaying(outcome, request, errors.for_head, _error_in_body)
        else:
            how["headers"] = copy.copy(how.get("headers") or {})
            outcome.correct(how["headers"])
            with outcome.sending(errors.failure_of, errors.for_head):
                real = send(**unread)
            sock = _relaying(outcome, request, real, conn)
            pool.num_requests -= 1  # It is about to be counted again.
        stand_in: Any = HTTPConnection(pool.host, pool.port)
        stand_in.sock, stand_in.is_verified = sock, True
        how |= {"body": None, "headers": {}, "chunked": False}
        return make_request(pool, stand_in, method, url, **how)

    patches.set(urllib3.HTTPSConnectionPool, "_prepare_proxy", _prepare_proxy)
    patches.set(urllib3.HTTPConnectionPool, "_make_request", _make_request, when=always)


def _relaying(recording: Any, request: Request, real: Any, conn: Any) -> http_client.Socket:
    def interrupt() -> None:
        real._sock_shutdown(socket.SHUT_RD)

    # `interrupt` also keeps `real` alive, which would close the response when it is collected.
    response = getattr(real, "_original_response", real)
    return http_client.relaying(recording, request, response, _error_in_body, conn.close, interrupt)


def _error_in_body(failure: Failure) -> BaseException:
    if failure.kind == "decoding":
        return exceptions.DecodeError(failure.message)
    return http_client.error_for(failure)


class _Errors:
    """The translation of the errors that come in place of a response."""

    def __init__(self, pool: Any, conn: Any, url: str) -> None:
        self._pool = pool
        self._conn = conn
        self._url = url

    def failure_of(self, error: BaseException) -> Failure | None:
        if isinstance(error, exceptions.ProxyError):
            cause = self.failure_of(error.args[-1]) or socket_failure("proxy", error)
            return replace(cause, kind="proxy")
        if isinstance(error, exceptions.NewConnectionError):
            failure = socket_failure("connect", error.__context__ or error)
        elif isinstance(error, exceptions.ConnectTimeoutError):
            failure = Failure("connect_timeout", str(error.args[-1]))
        elif isinstance(error, exceptions.ReadTimeoutError):
            return Failure("read_timeout", str(error).partition("): ")[2])
        elif isinstance(error, exceptions.SSLError | ssl.CertificateError):
            wrapped = error.args and isinstance(error.args[0], Exception)
            return socket_failure("tls", error.args[0] if wrapped else error)
        elif isinstance(error, OSError) and str(error).startswith("Tunnel connection failed"):
            return socket_failure("proxy", error)
        else:
            return http_client.failure_of(error)
        return replace(failure, kind="proxy") if self._pool.proxy else failure

    def for_head(self, failure: Failure) -> BaseException:
        # Or else the pool blames every error on the proxy, which replay never connects to.
        self._conn._has_connected_to_proxy = True
        cause = http_client.error_for(failure)
        match failure.kind:
            case "connect":
                if failure.name == "gaierror" and hasattr(exceptions, "NameResolutionError"):
                    reason: Any = socket_error(failure)
                    return exceptions.NameResolutionError(self._pool.host, self._conn, reason)
                return exceptions.NewConnectionError(self._conn, _NO_CONNECTION + failure.message)
            case "connect_timeout" | "pool_timeout":
                return exceptions.ConnectTimeoutError(self._conn, failure.message)
            case "read_timeout":
                return exceptions.ReadTimeoutError(self._pool, self._url, failure.message)
            case "proxy":
                return exceptions.ProxyError("Unable to connect to proxy", socket_error(failure))
        return cause
