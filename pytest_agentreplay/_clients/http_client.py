"""What the clients built on `http.client` share: they read our answer from a stand-in socket.

So the response is the client's own object, made by its own code, live and on replay.
"""

from __future__ import annotations

import http.client
import io
import ssl
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from .._engine.playback import ErrorFor, Playback
from .._support.hosts import DEFAULT_PORTS
from .._support.model import Failure, Request
from .http1 import Framing, socket_error, socket_failure

if TYPE_CHECKING:
    from .._engine.recording import Recording

_BLOCK = 65536


def address(scheme: str, host: str, port: int | None, path: str) -> str:
    if "://" in path and not path.startswith("/"):
        return path  # On its way to a proxy.
    host = f"[{host.strip('[]')}]" if ":" in host else host
    is_usual = port in (None, DEFAULT_PORTS.get(scheme))
    return f"{scheme}://{host}{path}" if is_usual else f"{scheme}://{host}:{port}{path}"


def read_body(body: Any) -> tuple[bytes, Any]:
    """Its bytes, and what to send in its place. A stream stays one, to be framed as before."""
    if body is None or isinstance(body, str):
        return (body or "").encode(), body
    if not hasattr(body, "read"):
        try:
            return memoryview(body).tobytes(), body
        except TypeError:
            pass
    pieces = iter(lambda: body.read(_BLOCK) or None, None) if hasattr(body, "read") else body
    data = b"".join(piece.encode() if isinstance(piece, str) else piece for piece in pieces)
    return data, [data]


def is_local_socket(connection_class: Any) -> bool:
    """Unix sockets and named pipes. Each library has a class of its own, so names must tell."""
    name = getattr(connection_class, "__name__", "").lower()
    return any(word in name for word in ("unix", "uds", "npipe"))


def failure_of(error: BaseException) -> Failure | None:
    """For an error on a connection that is open."""
    if isinstance(error, http.client.InvalidURL):
        return None
    if isinstance(error, http.client.HTTPException):
        return socket_failure("protocol", error)
    if isinstance(error, TimeoutError):
        return socket_failure("read_timeout", error)
    if isinstance(error, OSError):
        return socket_failure("tls" if isinstance(error, ssl.SSLError) else "read", error)
    return None


def comes_late(failure: Failure) -> bool:
    """Whether the request has been sent by then."""
    return failure.kind in ("read", "read_timeout", "protocol")


def error_for(failure: Failure) -> BaseException:
    if failure.kind != "protocol":
        return socket_error(failure)
    if failure.name == "BadStatusLine":
        return http.client.BadStatusLine(failure.message)
    return http.client.RemoteDisconnected(failure.message)


def replaying(
    playback: Playback, request: Request, for_head: ErrorFor, for_body: ErrorFor
) -> Socket:
    framing = Framing(playback.head(for_head), request, playback.answer.encoding)
    return Socket(framing, playback.chunks(for_body), playback.close, playback.close)


def relaying(
    recording: Recording,
    request: Request,
    real: http.client.HTTPResponse,
    for_body: ErrorFor,
    disconnect: Callable[[], None] = lambda: None,
    interrupt: Callable[[], None] = lambda: None,
) -> Socket:
    def close() -> None:
        try:
            recording.stop()
        finally:
            if not real.isclosed() and real.length != 0:
                disconnect()  # The rest of the body would be taken for the next response.
            real.close()

    head = recording.start(real.status, real.headers.items(), real.reason)
    chunks = recording.relay(_chunks(real), failure_of, for_body)
    return Socket(Framing(head, request, recording.encoding), chunks, close, interrupt)


def _chunks(real: http.client.HTTPResponse) -> Iterator[bytes]:
    while chunk := real.read1(_BLOCK):
        yield chunk
    if real.length:
        raise http.client.IncompleteRead(b"", real.length)


class Socket:
    """A socket that discards what is sent. Like a real one, it is open while its file is."""

    def __init__(
        self,
        framing: Framing,
        chunks: Iterator[bytes],
        close: Callable[[], None],
        interrupt: Callable[[], None],
    ) -> None:
        self._reader = _Reader(_on_the_wire(framing, chunks), close)
        self._reader._sock = self  # type: ignore[attr-defined]  # botocore sets timeouts here.
        self._interrupt = interrupt

    def makefile(self, *args: Any, **keywords: Any) -> io.BufferedReader:
        return io.BufferedReader(self._reader)

    def shutdown(self, how: int) -> None:
        self._interrupt()

    def _ignore(self, *args: Any) -> None:
        pass

    sendall = settimeout = close = _ignore


def _on_the_wire(framing: Framing, chunks: Iterator[bytes]) -> Iterator[bytes]:
    yield framing.head
    try:
        for chunk in chunks:
            yield framing.frame(chunk)
    except http.client.HTTPException:
        return  # The server hung up. The client has its own words for a body that ends early.
    yield framing.end()


class _Reader(io.RawIOBase):
    """The file of a `Socket`."""

    def __init__(self, pieces: Iterator[bytes], close: Callable[[], None]) -> None:
        self._pieces = pieces
        self._close = close
        self._unread = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        unread = self._unread or memoryview(next(self._pieces, b""))
        size = min(len(buffer), len(unread))
        buffer[:size], self._unread = unread[:size], unread[size:]
        return size

    def close(self) -> None:
        if not self.closed:
            super().close()
            self._close()
