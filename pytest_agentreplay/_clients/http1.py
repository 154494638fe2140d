"""A call in the terms of HTTP/1.1 and of sockets, for clients that parse a response themselves."""

from __future__ import annotations

import re
import socket
import ssl
from collections.abc import Iterable

from .._support.model import Failure, FailureKind, Request, Response, usual_reason
from .encoding import encoded_head, encoder_of

_LINE_BREAK = re.compile(r"[\r\n\0]+[ \t]*")
_CHUNK_SIZE = re.compile(rb"([0-9a-fA-F]+)[^\r\n]*\r\n")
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
        self._encoder = encoder_of(encoding, request)
        response = encoded_head(response, self._encoder)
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


class RequestReader:
    """A request, put together from the bytes that a client would send."""

    def __init__(self, method: str, url: str) -> None:
        self.sent = bytearray()
        self._method = method
        self._url = url
        self._headers: dict[str, str] | None = None
        self._read = 0
        self._chunks: list[bytearray] = []

    def feed(self, data: bytes) -> bool:
        """Whether the request is whole now."""
        sent = self.sent
        sent += data
        if self._headers is None:
            if (end := sent.find(b"\r\n\r\n")) < 0:
                return False
            lines = re.split(r"\r\n(?![ \t])", sent[:end].decode("latin-1"))[1:]
            pairs = (line.partition(":") for line in lines)
            self._headers = request_headers((name, value.strip()) for name, _, value in pairs)
            self._read = end + 4
        if not self._is_chunked:
            length = self._headers.get("content-length", "")
            return len(sent) - self._read >= (int(length) if length.isdecimal() else 0)
        while size := _CHUNK_SIZE.match(sent, self._read):
            start, end = size.end(), size.end() + int(size[1], 16)
            if start == end:
                return sent.endswith(b"\r\n\r\n")
            if len(sent) < end + 2:
                break
            self._chunks.append(sent[start:end])
            self._read = end + 2
        return False

    def request(self) -> Request:
        rest = self.sent[self._read :]
        # What is not framed as it should be still counts, or two such bodies would be one.
        body = b"".join([*self._chunks, b"" if self._is_chunked and rest[:3] == b"0\r\n" else rest])
        return Request(self._method, self._url, self._headers or {}, body)

    @property
    def _is_chunked(self) -> bool:
        return "chunked" in (self._headers or {}).get("transfer-encoding", "").lower()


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
