"""The way from the proxy on to a provider. A replay never imports this."""

from __future__ import annotations

import functools

import httpx2

from ..._support.errors import AgentReplayError
from ..._support.model import Headers, Request
from ..httpx import failure_of

_CONNECT_SECONDS = 30


class Forwarder:
    """The proxy's own HTTP client."""

    def __init__(self) -> None:
        try:
            # How long to wait for an answer, and how many to ask for at once, is up to the child.
            self._client = httpx2.AsyncClient(limits=httpx2.Limits(max_connections=None))
        except (OSError, ImportError, ValueError) as error:
            variables = "SSL_CERT_FILE, SSL_CERT_DIR, HTTPS_PROXY and ALL_PROXY"
            raise AgentReplayError(f"cannot forward calls: {error}. Check {variables}.") from None
        self.failure_of = functools.partial(failure_of, httpx2)

    async def send(self, request: Request) -> httpx2.Response:
        headers = {**request.headers, "accept-encoding": "identity"}
        outgoing = httpx2.Request(
            request.method,
            request.url,
            headers=[(k.encode(), v.encode(errors="surrogateescape")) for k, v in headers.items()],
            content=request.body,
            extensions={"timeout": httpx2.Timeout(None, connect=_CONNECT_SECONDS).as_dict()},
        )
        return await self._client.send(outgoing, stream=True)

    def headers(self, response: httpx2.Response) -> Headers:
        return tuple(
            (name.decode("latin-1").lower(), value.decode("latin-1"))
            for name, value in response.headers.raw
        )

    async def close(self) -> None:
        await self._client.aclose()
