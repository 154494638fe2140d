"""The gateway, which is where this process's proxy takes calls to any host.

It starts with the first pass, and stops when no issuer and no child is left.
"""

from __future__ import annotations

import contextlib
import contextvars
import functools
import os
import threading
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, NamedTuple

from ..._engine import proxies
from ..._engine.runtime import runtime
from ..._engine.session import AnySession, Session
from ..._support.ports import may_have_children
from .passes import NOTHING, WITHIN, Issuer, Pass
from .route import Route

if TYPE_CHECKING:
    from .authority import Authority
    from .server import Server

HOST = "127.0.0.1"
USER = "agent-replay"


class Caller(NamedTuple):
    """A child or a native client that is about to be sent to the proxy."""

    route: Route
    variables: Mapping[str, str] = {}
    """Those of a child that this process does not have."""
    is_a_child: bool = False


class Entry(NamedTuple):
    """What a caller needs in order to use the proxy."""

    url: str
    """With the password in it."""
    bundle: str
    """The file of certificates to trust, in place of the usual one."""
    authority: str
    """The file of our certificate alone."""
    wgetrc: str


class _Gateway:
    """The server, its passes, and those who issue them."""

    def __init__(self) -> None:
        self.issuers: dict[object, Issuer] = {}
        """By their session, the URL of their `Proxy`, or the run's `Outside` or its ban."""
        self._lock = threading.RLock()
        self._passes: dict[str, Pass] = {}
        self._server: Server | None = None
        self._running = contextlib.ExitStack()

    def issuer_of(self, session: Session) -> Issuer:
        with self._lock:
            if session not in self.issuers:
                self.issuers[session] = Issuer.of_session(session)
                session.follow(_Following(session))
            return self.issuers[session]

    def admit(self, issuer: Issuer, caller: Caller) -> Entry:
        within = NOTHING if issuer.is_shared else tuple(variable.get() for variable in WITHIN)
        key = caller.route, within, tuple(caller.variables.items()), caller.is_a_child
        with self._lock:
            self._server = self._server or contextvars.Context().run(self._start)
            password = issuer.passwords.setdefault(key, os.urandom(16).hex())
            if password not in self._passes:
                self._passes[password] = Pass(
                    issuer, caller.route, within, caller.variables, caller.is_a_child
                )
            url = f"http://{USER}:{password}@{HOST}:{self._server.port}"
            authority = self._authority
            wgetrc = authority.wgetrc(os.environ.get("SYSTEM_WGETRC", "/etc/wgetrc"))
            return Entry(url, authority.bundle(caller.route), authority.own_file(), wgetrc)

    def catch_up(self) -> None:
        if server := self._server:
            server.catch_up()

    def end(self, key: object) -> None:
        if self.issuers[key].passwords:
            self.catch_up()  # A miss counts even if its child has exited without waiting.
        with self._lock:
            self.issuers.pop(key).end()
            is_needed = any(issuer.passwords for issuer in list(self.issuers.values()))
            if self._server is None or is_needed or may_have_children():
                return
            running, self._server, self._passes = self._running.pop_all(), None, {}
        running.close()  # A route that its thread is running may be waiting for the lock.
        with self._lock:
            if self._server is None:  # Now, since a forked process ends with no clean-up.
                self._authority.remove_files()

    def _start(self) -> Server:
        from .any_host import AnyHost
        from .server import listening

        server = self._running.enter_context(
            listening(AnyHost(self._passes, self._authority), HOST)
        )
        proxies.ports.add(server.port)
        self._running.callback(proxies.ports.discard, server.port)
        return server

    @functools.cached_property
    def _authority(self) -> Authority:
        from .authority import Authority

        return Authority()


class _Following(NamedTuple):
    """What tells the gateway that a session is closing."""

    session: Session

    def save_as_it_stands(self) -> None:
        if self.session in _gateway.issuers:
            _gateway.end(self.session)


_gateway = _Gateway()
_inherited: list[_Gateway] = []


def admit(session: AnySession, caller: Caller) -> Entry:
    """Give a pass for calls that belong to `session`."""
    if isinstance(session, Session):
        return _gateway.admit(_gateway.issuer_of(session), caller)
    return Entry(*session.admit_to_proxy(caller))


def admit_outside(caller: Caller) -> Entry:
    """Give a pass in an offline run, while no cassette is open."""
    issuer = _gateway.issuers.setdefault(runtime.outside, Issuer.of_hooks())
    return _gateway.admit(issuer, caller)


def admit_under_a_ban(caller: Caller) -> Entry:
    """Give a pass in a test that is left alone, but may not call some address."""
    outside = runtime.outside
    assert outside
    issuer = _gateway.issuers.setdefault(outside.ban, Issuer.of_a_ban(outside))
    return _gateway.admit(issuer, caller)


def admit_by_url(env: Mapping[str, str], caller: Caller) -> Entry | None:
    """Give a pass for the `Proxy` whose URL is in `env`, if there is one."""
    for url, issuer in reversed(_gateway.issuers.copy().items()):
        if isinstance(url, str) and any(url in value for value in env.values()):
            return _gateway.admit(issuer, caller)
    return None


@contextlib.contextmanager
def issuing(url: str, issuer: Issuer) -> Iterator[None]:
    """Within, a child that is given the `Proxy` at `url` has its other calls taken there too."""
    gateway = _gateway
    gateway.issuers[url] = issuer
    try:
        yield
    finally:
        gateway.end(url)


def catch_up() -> None:
    """Wait until the requests that have been sent so far have found their sessions."""
    _gateway.catch_up()


def _after_fork() -> None:
    """The copy has no thread. It is kept, since to finalise it would wait for that thread."""
    global _gateway
    _inherited.append(_gateway)
    _gateway = _Gateway()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
