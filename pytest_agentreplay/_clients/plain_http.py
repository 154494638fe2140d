"""The adapter for `http.client` used by itself, and for httplib2, at a connection's socket.

A connection gets a socket that holds a request back until it is whole, and connects only for a
call that goes live. urllib3 and urllib have made their claim by the time that they get here.
"""

from __future__ import annotations

import contextlib
import http.client
import io
import socket
import ssl
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from .._cassette.lines import Unstored
from .._engine.connections import is_guarded
from .._engine.handler import Handler, Receiver, claim, live
from .._engine.playback import Playback
from .._engine.runtime import runtime
from .._support.hosts import DEFAULT_PORTS, is_loopback, target_of
from .._support.model import Failure, Request
from .._support.patching import Patches, rely_on
from .._support.ports import may_be_own
from . import http_client
from .http1 import socket_failure

if TYPE_CHECKING:
    from .._engine.recording import Recording
    from .request_reader import RequestReader

_SOCKS_ERRORS = """GeneralProxyError ProxyConnectionError SOCKS5AuthError SOCKS5Error SOCKS4Error
    HTTPError""".split()


def patch(module: Any, patches: Patches) -> None:
    if module.__name__ == "httplib2":
        # It connects before each request, and treats the errors of both alike.
        for each in module.HTTPConnectionWithTimeout, module.HTTPSConnectionWithTimeout:
            patches.set(each, "connect", _put_off(each.connect, is_a_probe=False))
        return
    rely_on(module.HTTPConnection, "_tunnel_host", "_tunnel_port", "_HTTPConnection__response")
    putrequest = module.HTTPConnection.putrequest

    def applies(conn: Any = None, /, *args: object, **keywords: object) -> bool:
        """A connection that a covered test has used still has our socket, and its last call."""
        return runtime.patches_apply() or isinstance(getattr(conn, "sock", None), _LateSocket)

    def claiming(conn: Any, method: str, url: str, *args: Any, **keywords: Any) -> None:
        if isinstance(conn.sock, _LateSocket):
            conn.sock.end_call()
        putrequest(conn, method, url, *args, **keywords)
        if method != "CONNECT" and _is_on_the_network(conn):
            address = _address(conn, url or "/")
            receiver = claim(address)
            if receiver and not _was_left_alone(receiver, address):
                if not isinstance(conn.sock, _LateSocket):
                    conn.sock = _LateSocket(conn)
                conn.sock.begin_call(receiver, method, address)

    patches.set(module.HTTPConnection, "putrequest", claiming, when=applies)
    for each in module.HTTPConnection, module.HTTPSConnection:
        patches.set(each, "connect", _put_off(each.connect, is_a_probe=True))


def _put_off(connect: Callable[[Any], None], *, is_a_probe: bool) -> Callable[[Any], None]:
    """`is_a_probe`: the caller may only want to know whether the server is there."""

    def put_off(conn: Any) -> None:
        is_ours = is_guarded() and not getattr(conn, "_agent_replay_connecting", False)
        if is_ours and _is_on_the_network(conn) and not (is_a_probe and _is_reachable(conn)):
            conn.sock = _LateSocket(conn, is_a_probe=is_a_probe)
        else:
            connect(conn)

    return put_off


def _is_on_the_network(conn: Any) -> bool:
    """Not so if another adapter, or the user's mock, has given it a socket."""
    is_real = conn.sock is None or isinstance(conn.sock, socket.SocketType | _LateSocket)
    return is_real and not http_client.is_local_socket(type(conn))


def _is_reachable(conn: Any) -> bool:
    """Whether replay lets it connect."""
    host, port = _server(conn)
    session = runtime.current()
    rules = session.settings.live_hosts if session else ()
    return is_loopback(host) or any(rule.covers_host(host.lower(), port) for rule in rules)


def _was_left_alone(receiver: Receiver, address: str) -> bool:
    """Whether it may go to the test's own app, of which a cassette of format 1 has no note.

    That format did not record this client. What the app itself calls is still replayed.
    """
    target = target_of(address)
    if not (target.loopback and isinstance(receiver, Handler)):
        return False
    session = receiver.session
    if session.may_go_live() or session.has_a_source():
        return False
    lines = session.cassette().calls
    if not any(Unstored.SECRETS in line.unstored for line in lines):
        return False
    recorded = [urlsplit(line.address.url) for line in lines]
    if any(is_loopback(url.hostname or "") and url.path == target.path for url in recorded):
        return False
    return may_be_own(target.port)


def _server(conn: Any) -> tuple[str, int]:
    return (conn._tunnel_host, conn._tunnel_port) if conn._tunnel_host else (conn.host, conn.port)


def _address(conn: Any, url: str) -> str:
    scheme = "https" if conn.default_port == DEFAULT_PORTS["https"] else "http"
    return http_client.address(scheme, *_server(conn), url)


def _failure_to_connect(error: BaseException) -> Failure | None:
    if type(error).__module__ == "socks":
        return socket_failure("proxy", error)
    if isinstance(error, TimeoutError):
        return socket_failure("connect_timeout", error)
    if isinstance(error, OSError):
        return socket_failure("tls" if isinstance(error, ssl.SSLError) else "connect", error)
    return http_client.failure_of(error)


def _error_for(failure: Failure) -> BaseException:
    """httplib2 reaches a proxy through PySocks, and lets the errors of that pass."""
    if failure.kind == "proxy" and failure.name in _SOCKS_ERRORS and "socks" in sys.modules:
        error: BaseException = getattr(sys.modules["socks"], failure.name)(failure.message)
        return error
    return http_client.error_for(failure)


class _Failed(io.RawIOBase):
    """A socket's file, which raises an error when it is read."""

    def __init__(self, error: BaseException) -> None:
        self._error = error

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        raise self._error


class _LateSocket:
    """A connection's socket, which connects once something is asked that only a real one can do."""

    def __init__(self, conn: Any, *, is_a_probe: bool = False) -> None:
        self._conn = conn
        self._real: Any = conn.sock if isinstance(conn.sock, socket.SocketType) else None
        self._is_a_probe = is_a_probe
        self._options: dict[tuple[Any, ...], tuple[str, tuple[Any, ...]]] = {}
        self._unsent: tuple[Receiver, RequestReader] | None = None
        self._unanswered: tuple[Request, Playback | Recording] | None = None
        self._is_answered = False
        self._live_response: http.client.HTTPResponse | None = None

    def begin_call(self, receiver: Receiver, method: str, url: str) -> None:
        from .request_reader import RequestReader

        self._unsent = receiver, RequestReader(method, url)

    def end_call(self) -> None:
        """A server that hangs up lets the next request begin at once. Replay cannot tell which."""
        self._is_a_probe = False
        if self._is_answered:
            self._is_answered, self._conn._HTTPConnection__response = False, None
        if self._live_response and not self._live_response.isclosed():
            self._disconnect()
        self._live_response = None

    def sendall(self, data: Any) -> None:
        if self._unsent:
            if self._unsent[1].feed(data):
                self._send_request()
        elif not self._unanswered:
            self._connected().sendall(data)

    def makefile(self, *args: Any, **keywords: Any) -> io.BufferedReader:
        try:
            return self._file(*args, **keywords)
        except BaseException as error:  # Raised here, it would leave the response half built.
            return io.BufferedReader(_Failed(error))

    def _file(self, *args: Any, **keywords: Any) -> io.BufferedReader:
        if self._unsent:
            self._send_request()
        if not self._unanswered:
            return self._connected().makefile(*args, **keywords)  # type: ignore[no-any-return]
        (request, outcome), self._unanswered = self._unanswered, None
        answer = self._answer(request, outcome)
        self._is_answered = True
        return answer.makefile()

    def settimeout(self, seconds: float | None) -> None:
        self._set("settimeout", seconds)

    def setsockopt(self, *option: Any) -> None:
        self._set("setsockopt", *option)

    def shutdown(self, how: int) -> None:
        if self._real:
            self._real.shutdown(how)

    def close(self) -> None:
        unanswered, self._unanswered, self._unsent = self._unanswered, None, None
        try:
            if unanswered and not isinstance(unanswered[1], Playback):
                unanswered[1].stop()
            elif self._is_a_probe:
                self._connected()  # No call came, so this was a connection like any other.
        finally:
            self._disconnect()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(self._connected(), name)

    def _send_request(self) -> None:
        assert self._unsent
        (receiver, reader), self._unsent = self._unsent, None
        request = reader.request()
        if request is None or "upgrade" in request.headers:  # It is not HTTP, or will not stay so.
            self._connected().sendall(reader.sent)
        elif (outcome := receiver.send(request)) is None:
            with live():
                self._connected().sendall(reader.sent)
        elif isinstance(outcome, Playback):
            error = outcome.answer.error
            if error and not outcome.answer.response and not http_client.comes_late(error):
                outcome.head(_error_for)
            self._unanswered = request, outcome
        else:
            with outcome.sending(_failure_to_connect, _error_for):
                real = self._connected()
            with outcome.sending(http_client.failure_of, http_client.error_for):
                real.sendall(_corrected(reader.sent, outcome))
            self._unanswered = request, outcome

    def _answer(self, request: Request, outcome: Playback | Recording) -> http_client.Socket:
        error_for, sock = http_client.error_for, self._real
        if isinstance(outcome, Playback):
            return http_client.replaying(outcome, request, error_for, error_for)
        real = self._live_response = http.client.HTTPResponse(sock, method=request.method)
        with contextlib.ExitStack() as on_error:
            on_error.callback(real.close)
            with outcome.sending(http_client.failure_of, error_for):
                real.begin()
            on_error.pop_all()
        if real.will_close:
            self._disconnect()

        def disconnect() -> None:
            if self._real is sock:
                self._disconnect()

        return http_client.relaying(outcome, request, real, error_for, disconnect)

    def _set(self, method: str, *args: Any) -> None:
        self._options[(method, *args[:-1])] = method, args
        if self._real:
            getattr(self._real, method)(*args)

    def _connected(self) -> Any:
        if self._real is None:
            conn, self._is_a_probe = self._conn, False
            held, conn.sock, conn._agent_replay_connecting = conn.sock, None, True
            try:
                conn.connect()
                self._real = conn.sock
            except BaseException:
                if conn.sock:
                    conn.sock.close()
                raise
            finally:
                conn.sock, conn._agent_replay_connecting = held, False
            for method, args in self._options.values():
                getattr(self._real, method)(*args)
        return self._real

    def _disconnect(self) -> None:
        real, self._real = self._real, None
        if real:
            real.close()


def _corrected(sent: bytes | bytearray, recording: Recording) -> bytes:
    """The request as it was written, less the cookies that the recording takes out."""
    head, end, body = bytes(sent).partition(b"\r\n\r\n")
    cookies = {"cookie": None}
    recording.correct(cookies)
    if "cookie" in cookies:
        return bytes(sent)
    lines = [line for line in head.split(b"\r\n") if not line.lower().startswith(b"cookie:")]
    lines += [f"{name}: {value}".encode("latin-1") for name, value in cookies.items()]
    return b"\r\n".join(lines) + end + body
