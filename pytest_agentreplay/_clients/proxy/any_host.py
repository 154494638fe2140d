"""The way into the proxy for any host: by `CONNECT`, or by a request for a whole URL."""

from __future__ import annotations

import asyncio
import base64
import contextlib
import functools
import ipaddress
import re
from collections.abc import Mapping
from urllib.parse import urlsplit

from ..._engine import context, proxies
from ..._engine.session import Session
from ..._support.hosts import DEFAULT_PORTS, Target, target_of
from ..._support.model import Request
from . import registries
from .authority import Authority
from .incoming import Incoming
from .passes import Pass
from .relay import Forwarders, Relay
from .unread import Unread

_HOST_AND_PORT = re.compile(r"(?:[\w.-]{1,253}|\[[\da-fA-F:.]+\]):\d{1,5}", re.ASCII)
_REQUEST = re.compile(rb"[A-Z]+ (?:/|https?://)|[A-Z]+ ?\Z")
_TLS_HANDSHAKE = b"\x16"
_DISTRUST = re.compile("ALERT_(?:UNKNOWN_CA|BAD_CERTIFICATE|CERTIFICATE_UNKNOWN)")
_NO_REPLY = "agent-replay-no-reply"
"""Our start-up modules put a tunnel under a client that knows nothing of it."""
_SECONDS_OF_SILENCE = 5.0
"""Off the web's ports, a client may be waiting for its server to speak first, as in SMTP."""


class AnyHost:
    """The handler of all requests to the gateway."""

    def __init__(self, passes: Mapping[str, Pass], authority: Authority) -> None:
        self._passes = passes
        self._authority = authority
        self._forwarders = Forwarders()

    async def handle(self, incoming: Incoming) -> None:
        its_pass = self._pass_of(incoming)
        if its_pass is None:
            challenge = "proxy-authenticate", 'Basic realm="pytest-agent-replay"'
            await incoming.refuse(407, "Use the password that is in HTTPS_PROXY.", challenge)
        elif incoming.method == "CONNECT":
            await self._open_tunnel(its_pass, incoming)
        else:
            await self._call(its_pass, "", incoming)

    async def close(self) -> None:
        await self._forwarders.close()

    def _pass_of(self, incoming: Incoming) -> Pass | None:
        scheme, _, login = incoming.headers.get("proxy-authorization", "").partition(" ")
        try:
            password = base64.b64decode(login).decode().partition(":")[2]
        except ValueError:
            return None
        return self._passes.get(password) if scheme.lower() == "basic" else None

    async def _open_tunnel(self, its_pass: Pass, incoming: Incoming) -> None:
        address, connection = incoming.path, incoming.connection
        target = _target(f"https://{address}") if _HOST_AND_PORT.fullmatch(address) else None
        if target is None:
            await incoming.refuse(400, "A tunnel leads to a host and a port.")
            return
        connection.start_anew()
        if _NO_REPLY not in incoming.headers:
            await connection.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
        with contextlib.ExitStack() as unless_http:
            unless_http.callback(connection.close)
            unread = Unread(its_pass, self._forwarders, incoming, target)
            if await unread.passes_by():
                await unread.carry()
                return
            opening = await _opening(incoming, target)
            if opening and opening.startswith(_TLS_HANDSHAKE):
                try:
                    await connection.start_tls(self._authority.context_for(target.host))
                except ValueError:
                    await unread.carry_unless_offline("is to a name that no certificate may have")
                    return
                opening = await _opening(incoming, target)
            if opening and _REQUEST.match(opening):
                origin = f"{'https' if connection.tls else 'http'}://{address}"
                connection.tunnel = functools.partial(self._call, its_pass, origin)
                unless_http.pop_all()
                its_pass.trusted_for.add(target.host)
            elif opening is None or opening:
                await unread.carry_unless_offline("does not speak HTTP/1.1")
            elif connection.tls and _DISTRUST.search(connection.tls.alert):
                await unread.refuse_for_distrust()
            elif connection.tls and target.host not in its_pass.trusted_for:
                await unread.check_hang_up()

    async def _call(self, its_pass: Pass, origin: str, incoming: Incoming) -> None:
        """Answer a request, which came through a tunnel to `origin` unless that is empty."""
        url = _url_of(incoming, origin)
        target = _target(url)
        if target is None:
            await incoming.refuse(400, "Ask the proxy for a whole URL, or for a tunnel.")
            return
        if incoming.headers.get("upgrade", "h2c") != "h2c":
            unread = Unread(its_pass, self._forwarders, incoming, target)
            await unread.carry_upgrade()
            return
        issuer = its_pass.issuer
        context.is_from_an_app.set(issuer.is_shared and bool(issuer.upstreams))
        keys = [key for upstream in issuer.upstreams for key in upstream.secrets]
        is_let_by = _is_let_by(its_pass, incoming, target)

        async def session_for(incoming: Incoming, address: str) -> Session | None:
            session = None if is_let_by else await its_pass.session_for(incoming, address)
            if session is None:
                await its_pass.check_way_out(incoming, target)
            return session

        def request_of(headers: Mapping[str, str], body: bytes) -> Request:
            request = Request(incoming.method, url, _with_own_host(headers, incoming, url), body)
            for upstream in issuer.upstreams:
                if target_of(upstream.url)[:3] == target[:3]:  # Its base URL is set in code.
                    return upstream.with_real_key(request)
            return request

        relay = Relay(
            session_for,
            its_pass.route,
            issuer.traffic,
            keys,
            self._forwarders,
            is_for_a_child=its_pass.is_of_a_child,
        )
        # If the host cannot be reached, the caller's connection breaks, as it would have.
        await relay.call(incoming, url.partition("?")[0], request_of)


def _is_let_by(its_pass: Pass, incoming: Incoming, target: Target) -> bool:
    """Whether it is a read from a package registry, or is decided at another of our ports."""
    if target.loopback and target.port in proxies.ports:
        return True
    if any(rule.covers(target) for rule in its_pass.issuer.settings.record_hosts):
        return False
    user_agent = incoming.headers.get("user-agent", "")
    return its_pass.is_of_a_child and registries.is_a_read(target, incoming.method, user_agent)


async def _opening(incoming: Incoming, target: Target) -> bytes | None:
    """The first bytes in a tunnel. `None` if its client stays silent."""
    patience = None if target.port in DEFAULT_PORTS.values() else _SECONDS_OF_SILENCE
    try:
        return await asyncio.wait_for(incoming.connection.peek(), patience)
    except asyncio.TimeoutError:
        return None


def _target(url: str) -> Target | None:
    try:
        target = target_of(url)
    except ValueError:
        return None
    return target if target.host and target.scheme in ("http", "https") else None


def _url_of(incoming: Incoming, origin: str) -> str:
    """The URL as a client of this process would have spelt it, without a port that is usual."""
    rest = f"{incoming.path}?{incoming.query}" if incoming.query else incoming.path
    if not (origin and rest.startswith("/")):
        return rest
    target = target_of(origin)
    named = _target(f"{target.scheme}://{incoming.headers.get('host', '')}")
    if named and _is_numeric(target.host) and not (target.loopback or _is_numeric(named.host)):
        origin = f"{target.scheme}://{named.host}:{target.port}"  # It has looked the name up.
    return origin.removesuffix(f":{DEFAULT_PORTS[target.scheme]}") + rest


def _with_own_host(headers: Mapping[str, str], incoming: Incoming, url: str) -> Mapping[str, str]:
    """The headers, with a `Host` that the caller has chosen itself."""
    host = incoming.headers.get("host", "")
    return {**headers, "host": host} if host and host != urlsplit(url).netloc else headers


def _is_numeric(host: str) -> bool:
    try:
        return bool(ipaddress.ip_address(host))
    except ValueError:
        return False
