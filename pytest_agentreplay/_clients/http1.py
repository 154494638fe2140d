"""A call in the terms of HTTP/1.1 and of sockets, for clients that parse a response themselves."""

from __future__ import annotations

import re
import socket
import ssl
from collections.abc import Iterable

from .._engine.playback import as_it_came
from .._support.model import Failure, FailureKind, Request, Response, usual_reason

_LINE_BREAK = re.compile(r"[\r\n\0]+[ \t]*")
# The first class of each kind is the one raised for an error that another client recorded.
_SOCKET_ERRORS: dict[FailureKind, tuple[type[OSError], ...]] = {
    "connect": (ConnectionRefusedError, socket.gaierror, ConnectionResetError, OSError),
    "proxy": (OSError, ConnectionRefusedError, socket.gaierror, TimeoutError),
    "tls": (ssl.SSLError, ssl.SSLCertVerificationError, ssl.SSLEOFError),
    "read": (ConnectionResetError, ConnectionAbortedError, OSError),
    "write": (BrokenPipeError, ConnectionResetError, OSError),
    "connect_timeout": (TimeoutError,),
    "read_timeout": (TimeoutError,),
    "write_timeout": (TimeoutError,),
    "pool_timeout": (TimeoutError,),
}


class Framing:
    """The bytes that a server would send: `head`, each chunk through `frame`, and `end`."""

    def __init__(self, response: Response, request: Request, encoding: str) -> None:
        response, self._encoder = as_it_came(response, encoding, request)
        bodiless = request.method == "HEAD" or response.status in (204, 304)
        self._chunked = not bodiless and not response.header("content-length")
        lines = [f"HTTP/1.1 {response.status} {response.reason or usual_reason(response.status)}"]
        lines += (
            f"{name}: {value}" for name, value in response.headers if name != "transfer-encoding"
        )
        if self._chunked:
            lines.append("transfer-encoding: chunked")
        text = "".join(_LINE_BREAK.sub(" ", line) + "\r\n" for line in lines) + "\r\n"
        self.head = text.encode("latin-1", "replace")

    def frame(self, chunk: bytes) -> bytes:
        return self._framed(self._encoder.feed(chunk) if self._encoder else chunk)

    def end(self) -> bytes:
        trailer = self._framed(self._encoder.finish()) if self._encoder else b""
        return trailer + b"0\r\n\r\n" if self._chunked else b""

    def _framed(self, data: bytes) -> bytes:
        return b"%x\r\n%b\r\n" % (len(data), data) if self._chunked and data else data


def request_headers(pairs: Iterable[tuple[object, object]]) -> dict[str, str]:
    headers: dict[str, str] = {}
    for raw_name, raw_value in pairs:
        name, value = _text(raw_name).lower(), _text(raw_value)
        headers[name] = f"{headers[name]}, {value}" if name in headers else value
    return headers


def socket_failure(kind: FailureKind, error: BaseException) -> Failure:
    return Failure(kind, str(error), type(error).__name__)


def socket_error(failure: Failure) -> OSError:
    classes = _SOCKET_ERRORS.get(failure.kind, (OSError,))
    error = next((each for each in classes if each.__name__ == failure.name), classes[0])
    if failure.kind == "tls":
        return error(int(ssl.SSL_ERROR_SSL), failure.message)
    numbered = re.fullmatch(r"\[Errno (-?\d{1,9})\] (.*)", failure.message, re.DOTALL)
    return error(int(numbered[1]), numbered[2]) if numbered else error(failure.message)


def _text(value: object) -> str:
    return value.decode("latin-1") if isinstance(value, bytes) else str(value)
