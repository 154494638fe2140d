"""The way from the proxy on to a host. A replay imports this only for a call that is let out."""

from __future__ import annotations

import asyncio
import base64
import functools
import os
import socket
import ssl
from urllib.parse import unquote, urlsplit

import httpx2

from ..._support.errors import AgentReplayError
from ..._support.hosts import Target, target_of
from ..._support.model import Headers, Request
from ..httpx import failure_of
from . import browsers
from .route import Route

_CONNECT_SECONDS = 30
_LONGEST_HEAD = 2**16


class Forwarder:
    """The proxy's own client, for the calls of one route."""

    def __init__(self, route: Route) -> None:
        self._route = route
        self._transports: dict[str, httpx2.AsyncBaseTransport] = {}
        self.failure_of = functools.partial(failure_of, httpx2)

    def prepare(self, url: str) -> httpx2.AsyncBaseTransport:
        """The transport for `url`. Raise if the user's settings allow no call to it."""
        proxy = self._route.proxy_for(target_of(url))
        if proxy in self._transports:
            return self._transports[proxy]
        try:
            transport = self._transports[proxy] = self._transport(proxy)
        except (OSError, ImportError, ValueError) as error:
            variables = "SSL_CERT_FILE, SSL_CERT_DIR, HTTPS_PROXY and ALL_PROXY"
            raise AgentReplayError(f"cannot forward calls: {error}. Check {variables}.") from None
        return transport

    async def send(self, request: Request) -> httpx2.Response:
        headers = {**request.headers, "accept-encoding": "identity"}
        outgoing = httpx2.Request(
            request.method,
            request.url,
            headers=[(k.encode(), v.encode(errors="surrogateescape")) for k, v in headers.items()],
            content=request.body,
            extensions={"timeout": httpx2.Timeout(None, connect=_CONNECT_SECONDS).as_dict()},
        )
        return await self.prepare(request.url).handle_async_request(outgoing)

    def headers(self, response: httpx2.Response) -> Headers:
        return tuple(
            (name.decode("latin-1").lower(), value.decode("latin-1"))
            for name, value in response.headers.raw
        )

    async def connect(
        self, target: Target, protocol: str = ""
    ) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        """A connection for bytes that we do not read. With a `protocol`, it has TLS."""
        sock = await asyncio.to_thread(self._dial, target)
        if not protocol:
            return await asyncio.open_connection(sock=sock)
        trust = self._trust()
        trust.set_alpn_protocols([protocol])
        return await asyncio.open_connection(sock=sock, ssl=trust, server_hostname=target.host)

    async def close(self) -> None:
        for transport in self._transports.values():
            await transport.aclose()

    def _transport(self, proxy: str) -> httpx2.AsyncBaseTransport:
        if self._route.browser:
            return browsers.transport_for(self._route, proxy)
        # How long to wait for an answer, and how many to ask for at once, is up to the child.
        limits = httpx2.Limits(max_connections=None)
        return httpx2.AsyncHTTPTransport(verify=self._trust(), proxy=proxy or None, limits=limits)

    def _trust(self) -> ssl.SSLContext:
        route = self._route
        if route.verifies and (route.roots or route.roots_folder):
            cafile, capath = route.roots or None, route.roots_folder or None
            context = ssl.create_default_context(cafile=cafile, capath=capath)
        else:
            context = httpx2.create_ssl_context(verify=route.verifies, trust_env=False)
        # Each is for some client, which need not be this one.
        for path in filter(os.path.isfile, route.more_roots):
            context.load_verify_locations(path)
        return context

    def _dial(self, target: Target) -> socket.socket:
        url = self._route.proxy_for(target)
        if not url:
            return socket.create_connection((target.host, target.port), _CONNECT_SECONDS)
        proxy = urlsplit(url)
        if proxy.scheme != "http":
            raise OSError(f"a tunnel cannot go through a proxy of the kind {proxy.scheme}://")
        host = f"[{target.host}]" if ":" in target.host else target.host
        head = f"CONNECT {host}:{target.port} HTTP/1.1\r\nHost: {host}:{target.port}\r\n"
        if proxy.username:
            login = unquote(f"{proxy.username}:{proxy.password or ''}").encode()
            head += f"Proxy-Authorization: Basic {base64.b64encode(login).decode()}\r\n"
        with socket.create_connection((proxy.hostname, proxy.port or 80), _CONNECT_SECONDS) as sock:
            sock.sendall(f"{head}\r\n".encode())
            status = _read_head(sock).partition(b" ")[2][:3].decode("latin-1")
            if not status.startswith("2"):
                raise OSError(f"your own proxy answered with status {status}")
            return sock.dup()


def _read_head(sock: socket.socket) -> bytes:
    """Read a response's head byte by byte, since what follows is the host's."""
    head = bytearray()
    while not head.endswith(b"\r\n\r\n"):
        byte = sock.recv(1)
        if not byte or len(head) > _LONGEST_HEAD:
            raise OSError("your own proxy gave no answer")
        head += byte
    return bytes(head)
