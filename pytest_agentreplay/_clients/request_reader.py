"""The reader of a request from the bytes that `http.client` would send."""

from __future__ import annotations

import sys

import h11

from .._support.model import Request
from .http1 import request_headers

# The caller has told us its method and URL. With version 1.0, h11 does not insist on a `Host`.
_FIRST_LINE = b"POST / HTTP/1.0\r\n"


class RequestReader:
    """A request, put together piece by piece."""

    def __init__(self, method: str, url: str) -> None:
        self.sent = bytearray()
        self._method = method
        self._url = url
        self._parser = h11.Connection(h11.SERVER, max_incomplete_event_size=sys.maxsize)
        self._headers: dict[str, str] | None = None
        self._body = bytearray()
        self._is_whole = False

    def feed(self, data: bytes) -> bool:
        """Whether the request is whole now. One that is malformed never is."""
        is_first = not self.sent
        self.sent += data
        # `http.client` sends the head in one piece. To h11, an empty one would mean the end.
        piece = _FIRST_LINE + bytes(data).partition(b"\r\n")[2] if is_first else bytes(data)
        if piece and self._parser.their_state is not h11.ERROR:
            self._parser.receive_data(piece)
            try:
                self._take_events()
            except h11.RemoteProtocolError:
                return False
        return self._is_whole

    def request(self) -> Request | None:
        """What has been sent so far, or `None` if its head is not HTTP."""
        if self._headers is None:
            return None
        # What is not framed as it should be still counts, or two such bodies would be one.
        is_framed = self._is_whole and not self._parser.trailing_data[0]
        body = self._body if is_framed else self.sent.partition(b"\r\n\r\n")[2]
        return Request(self._method, self._url, self._headers, bytes(body))

    def _take_events(self) -> None:
        while not self._is_whole:
            match self._parser.next_event():
                case h11.Request(headers=headers):
                    self._headers = request_headers(headers)
                case h11.Data(data=data):
                    self._body += data
                case h11.EndOfMessage():
                    self._is_whole = True
                case _:
                    return
