"""The live calls of clients that pass for a browser, which are made with their own package.

Sites tell a browser by its TLS and HTTP/2, and would turn the proxy's usual client away.
"""

from __future__ import annotations

import contextlib
import functools
import importlib
from collections.abc import AsyncIterator, Iterable, Iterator
from typing import Any

import httpx2

from .route import Route

_OURS = frozenset(["accept-encoding", "content-length"])
"""The package says itself what it accepts, and how long the body is."""


def transport_for(route: Route, proxy: str) -> httpx2.AsyncBaseTransport:
    assert route.browser
    return _Primp(route, proxy) if route.browser.package == "primp" else _CurlCffi(route, proxy)


class _CurlCffi(httpx2.AsyncBaseTransport):
    """The transport by curl_cffi, whose requests come with the browser's headers.

    Each has a session of its own. An open one wakes ten times a second by `asyncio.sleep`, which a
    later test may have mocked.
    """

    def __init__(self, route: Route, proxy: str) -> None:
        assert route.browser
        self._new_session = functools.partial(
            importlib.import_module("curl_cffi").AsyncSession,
            impersonate=route.browser.name,
            default_headers=False,
            discard_cookies=True,
            trust_env=False,
            proxy=proxy or None,
            verify=route.roots if route.verifies and route.roots else route.verifies,
            timeout=None,
        )

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        headers = {"content-type": None, **_headers_of(request)}  # Or it would make one up.
        async with contextlib.AsyncExitStack() as closing:
            with _raising(httpx2.ConnectError):
                session = await closing.enter_async_context(self._new_session())
                response = await session.request(
                    request.method,
                    str(request.url),
                    headers=headers,
                    data=request.content or None,
                    allow_redirects=False,
                    quote=False,
                    stream=True,
                )
            closing.push_async_callback(response.aclose)
            body = _Body(closing.pop_all(), response.aiter_content())
        pairs = [(name, value or "") for name, value in response.headers.multi_items()]
        return _response(response.status_code, pairs, body)


class _Primp(httpx2.AsyncBaseTransport):
    """The transport by primp, which adds a browser's headers that may differ in each run."""

    def __init__(self, route: Route, proxy: str) -> None:
        assert route.browser
        self._client = importlib.import_module("primp").AsyncClient(
            impersonate=route.browser.name or None,
            impersonate_os=route.browser.system or None,
            cookie_store=False,
            follow_redirects=False,
            proxy=proxy or None,
            verify=route.verifies,
            ca_cert_file=route.roots if route.verifies and route.roots else None,
        )

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        details = {"headers": _headers_of(request), "content": request.content or None}
        with _raising(httpx2.ConnectError):
            response = await self._client.request(
                request.method, str(request.url), stream=True, **details
            )

        async def chunks() -> AsyncIterator[bytes]:
            while (chunk := await response.anext()) is not None:
                yield chunk

        # It gives several cookies as the lines of one header.
        pairs = [(name, it) for name, value in response.headers.items() for it in value.split("\n")]
        return _response(response.status_code, pairs, _Body(response, chunks()))


class _Body(httpx2.AsyncByteStream):
    """The body of either package's response. `closing` is closed with it."""

    def __init__(self, closing: Any, chunks: AsyncIterator[bytes]) -> None:
        self._closing = closing
        self._chunks = chunks

    async def __aiter__(self) -> AsyncIterator[bytes]:
        with _raising(httpx2.ReadError):
            async for chunk in self._chunks:
                yield chunk

    async def aclose(self) -> None:
        await self._closing.aclose()


def _headers_of(request: httpx2.Request) -> dict[str, str]:
    headers = {name: value for name, value in request.headers.items() if name not in _OURS}
    if headers["host"] == request.url.netloc.decode():
        del headers["host"]  # HTTP/2 has no such header.
    return headers


def _response(status: int, headers: Iterable[tuple[str, str]], body: _Body) -> httpx2.Response:
    """The response of either package, both of which have decompressed the body."""
    pairs = [(name.lower(), value) for name, value in headers]
    if "content-encoding" in dict(pairs):
        pairs = [each for each in pairs if each[0] not in ("content-encoding", "content-length")]
    encoded = [(name.encode(), value.encode()) for name, value in pairs]
    return httpx2.Response(status, headers=encoded, stream=body)


@contextlib.contextmanager
def _raising(kind: type[httpx2.TransportError]) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise kind(str(error)) from error
