"""The adapter for `urllib.request`, where a handler opens one connection."""

from __future__ import annotations

import copy
import http.client
import ssl
from typing import Any
from urllib.error import URLError

from .._engine.handler import claim, live
from .._engine.playback import Playback
from .._support.model import Failure, Request
from .._support.patching import Patches, always, rely_on
from . import http_client
from .http1 import request_headers, socket_failure


def patch(urllib_request: Any, patches: Patches) -> None:
    rely_on(urllib_request.Request, "_data")
    send = urllib_request.AbstractHTTPHandler.do_open

    def do_open(handler: Any, http_class: Any, req: Any, **options: Any) -> Any:
        url, method = req.full_url.partition("#")[0], req.get_method()
        receiver = claim(url)
        if receiver is None or http_client.is_local_socket(http_class):
            return send(handler, http_class, req, **options)
        req = copy.copy(req)
        # Setting `data` would drop the Content-Length header.
        body, req._data = http_client.read_body(req.data)
        headers = request_headers((req.headers | req.unredirected_hdrs).items())
        request = Request(method, url, headers, body)
        outcome = receiver.send(request)
        if outcome is None:
            with live():
                return send(handler, http_class, req, **options)
        if isinstance(outcome, Playback):
            sock = http_client.replaying(outcome, request, _error_for, http_client.error_for)
        else:
            req.headers, req.unredirected_hdrs = req.headers | req.unredirected_hdrs, {}
            outcome.correct(req.headers)
            with outcome.sending(_failure_of, _error_for):
                real = send(handler, http_class, req, **options)
            sock = http_client.relaying(outcome, request, real, http_client.error_for)

        def stand_in(host: str, **options: Any) -> Any:
            connection: Any = http.client.HTTPConnection(host)
            connection.sock, connection.set_tunnel = sock, lambda *args, **keywords: None
            return connection

        return send(handler, stand_in, req)

    patches.set(urllib_request.AbstractHTTPHandler, "do_open", do_open, when=always)


def _failure_of(error: BaseException) -> Failure | None:
    if not isinstance(error, URLError):
        return http_client.failure_of(error)
    match error.reason:
        case str():
            return None
        case ssl.SSLError():
            return socket_failure("tls", error.reason)
        case TimeoutError():
            return socket_failure("connect_timeout", error.reason)
        case BrokenPipeError():
            return socket_failure("write", error.reason)
    return socket_failure("connect", error.reason)


def _error_for(failure: Failure) -> BaseException:
    """urllib wraps what goes wrong until the request has been sent, and nothing later."""
    error = http_client.error_for(failure)
    return error if http_client.comes_late(failure) else URLError(error)
