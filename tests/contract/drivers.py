"""One small driver a client. Each makes a call as that client's users do, and says what it saw."""

import asyncio
import contextlib
import http.client
import importlib
import os
import ssl
import urllib.error
import urllib.parse
import urllib.request
from dataclasses import dataclass, field
from functools import cache, cached_property

import aiohttp
import botocore.exceptions
import httplib2
import httpx
import httpx2
import requests
import trio
import urllib3
from aiobotocore.httpsession import AIOHTTPSession
from botocore.awsrequest import AWSRequest
from botocore.httpsession import URLLib3Session


@dataclass(frozen=True)
class Call:
    url: str
    method: str = "POST"
    body: object = None  # Bytes, a file, or a list of pieces for a generator to give.
    headers: dict = field(default_factory=dict)
    proxy: str | None = None
    timeout: float = 20
    patience: float | None = None  # When an async caller cancels.
    on_chunk: object = None  # Gets the body so far. If it returns true, the rest is abandoned.


_REPLACED = ("set-cookie", "openai-organization", "anthropic-organization-id")


@dataclass
class Seen:
    status: int = 0
    headers: dict = field(default_factory=dict)
    body: bytes = b""
    error: type | None = None
    message: str = ""
    chunks: list = field(default_factory=list, compare=False)
    credentials: dict = field(default_factory=dict, compare=False)
    """The headers that replay gives with stand-ins."""

    def head(self, status, headers):
        self.status = status
        self.headers = {name.lower(): value for name, value in headers.items()}
        self.credentials = {name: self.headers.pop(name, None) for name in _REPLACED}

    def take(self, chunk, call):
        self.body += chunk
        self.chunks.append(chunk)
        return call.on_chunk and call.on_chunk(self.body)


@cache
def _context_for(file):
    return ssl.create_default_context(cafile=file)


def trust():
    return _context_for(os.environ["SSL_CERT_FILE"])


def pieces(body):
    return (piece for piece in body) if isinstance(body, list) else body


def async_pieces(body):
    async def generate():
        for piece in body:
            yield piece

    return body if body is None or isinstance(body, bytes) else generate()


class Driver:
    """`errors` has the class that the client raises for each fault, with no recorder about."""

    is_async = False
    follows_redirects = True
    streams = True
    tries_a_dropped_call = 1
    encodings = ("gzip", "deflate", "br", "zstd")
    corrupt_body = "corrupt"
    framework = ""  # The package that brings it, if only the frameworks group has that.

    def __call__(self, url, **details):
        seen = Seen()
        try:
            self.run(Call(url, **details), seen)
        except Exception as error:
            seen.error, seen.message = type(error), str(error)
        return seen


class AsyncDriver(Driver):
    is_async = True

    def run(self, call, seen):
        async def main():
            await asyncio.wait_for(self.arun(call, seen), call.patience)

        asyncio.run(main())


class Httpx(Driver):
    def __init__(self, module):
        self.httpx = module
        self.errors = {
            "refused": module.ConnectError,
            "dropped": module.RemoteProtocolError,
            "silent": module.ReadTimeout,
            "cut": module.RemoteProtocolError,
            "stalled": module.ReadTimeout,
        }

    def options(self, call):
        return {"verify": trust(), "proxy": call.proxy, "follow_redirects": True}

    def run(self, call, seen):
        details = {"content": pieces(call.body), "headers": call.headers, "timeout": call.timeout}
        with (
            self.httpx.Client(**self.options(call)) as client,
            client.stream(call.method, call.url, **details) as response,
        ):
            seen.head(response.status_code, response.headers)
            any(seen.take(chunk, call) for chunk in response.iter_bytes())


class AsyncHttpx(AsyncDriver, Httpx):
    def client(self, call):
        return self.httpx.AsyncClient(**self.options(call))

    async def arun(self, call, seen):
        body = async_pieces(call.body)
        details = {"content": body, "headers": call.headers, "timeout": call.timeout}
        async with (
            self.client(call) as client,
            client.stream(call.method, call.url, **details) as response,
            contextlib.aclosing(response.aiter_bytes()) as chunks,
        ):
            seen.head(response.status_code, response.headers)
            async for chunk in chunks:
                if seen.take(chunk, call):
                    break


class TrioHttpx(AsyncHttpx):
    def run(self, call, seen):
        async def main():
            with trio.fail_after(call.patience or float("inf")):
                await self.arun(call, seen)

        trio.run(main)


class HttpxOnAiohttp(AsyncHttpx):
    def __init__(self, sdk, no_connection):
        self.sdk, self.no_connection = sdk, no_connection

    @cached_property
    def errors(self):
        """Older releases are built on httpx and httpx-aiohttp."""
        is_old = issubclass(importlib.import_module(self.sdk).DefaultHttpxClient, httpx.Client)
        module, no_connection = (
            (httpx, httpx.ConnectError) if is_old else (httpx2, self.no_connection)
        )
        own = {"refused": no_connection, "dropped": no_connection, "cut": module.ReadError}
        return Httpx(module).errors | own

    def client(self, call):
        return importlib.import_module(self.sdk).DefaultAioHttpClient(**self.options(call))


class Litellm(AsyncHttpx):
    framework = "litellm"

    def __init__(self):
        super().__init__(httpx)
        self.errors |= {"dropped": httpx.ReadError, "cut": httpx.ReadError}

    def client(self, call):
        from litellm.llms.custom_httpx.aiohttp_transport import LiteLLMAiohttpTransport

        def session():
            return aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(ssl=trust()), proxy=call.proxy
            )

        return httpx.AsyncClient(transport=LiteLLMAiohttpTransport(session), follow_redirects=True)


class Requests(Driver):
    def __init__(self):
        self.errors = {
            "refused": requests.ConnectionError,
            "dropped": requests.ConnectionError,
            "silent": requests.ReadTimeout,
            "cut": requests.exceptions.ChunkedEncodingError,
            "stalled": requests.ConnectionError,
        }

    def run(self, call, seen):
        with requests.request(
            call.method,
            call.url,
            data=pieces(call.body),
            headers=call.headers,
            proxies=call.proxy and {"all": call.proxy},
            timeout=call.timeout,
            stream=True,
        ) as response:
            seen.head(response.status_code, response.headers)
            any(seen.take(chunk, call) for chunk in response.iter_content(None))


class Urllib3(Driver):
    def __init__(self):
        self.errors = {
            "refused": urllib3.exceptions.MaxRetryError,
            "dropped": urllib3.exceptions.ProtocolError,
            "silent": urllib3.exceptions.ReadTimeoutError,
            "cut": urllib3.exceptions.ProtocolError,
            "stalled": urllib3.exceptions.ReadTimeoutError,
        }

    def run(self, call, seen):
        options = {"ssl_context": trust(), "timeout": call.timeout}
        retries = urllib3.Retry(connect=0, read=False, other=0, respect_retry_after_header=False)
        with (
            urllib3.ProxyManager(call.proxy, **options)
            if call.proxy
            else urllib3.PoolManager(**options) as pools,
            pools.urlopen(
                call.method,
                call.url,
                body=pieces(call.body),
                headers=call.headers,
                retries=retries,
                preload_content=False,
            ) as response,
        ):
            seen.head(response.status, response.headers)
            any(seen.take(chunk, call) for chunk in response.stream(decode_content=True))


class Urllib(Driver):
    def __init__(self):
        self.errors = {
            "refused": urllib.error.URLError,
            "dropped": http.client.RemoteDisconnected,
            "silent": TimeoutError,
            "cut": http.client.IncompleteRead,
            "stalled": TimeoutError,
        }

    def run(self, call, seen):
        proxies = dict.fromkeys(["http", "https"], call.proxy) if call.proxy else {}
        opener = urllib.request.build_opener(
            urllib.request.ProxyHandler(proxies), urllib.request.HTTPSHandler(context=trust())
        )
        request = urllib.request.Request(
            call.url, pieces(call.body), call.headers, method=call.method
        )
        try:
            response = opener.open(request, timeout=call.timeout)
        except urllib.error.HTTPError as error:
            response = error
        with response:
            seen.head(response.status, response.headers)
            any(seen.take(chunk, call) for chunk in iter(response.read1, b""))


class HttpClient(Driver):
    follows_redirects = False

    def __init__(self):
        self.errors = Urllib().errors | {"refused": ConnectionRefusedError}

    def run(self, call, seen):
        url = urllib.parse.urlsplit(call.url)
        server = urllib.parse.urlsplit(call.proxy or call.url).netloc
        path = url._replace(scheme="", netloc="").geturl()
        if url.scheme == "https":
            connection = http.client.HTTPSConnection(server, timeout=call.timeout, context=trust())
            if call.proxy:
                connection.set_tunnel(url.netloc)
        else:
            connection = http.client.HTTPConnection(server, timeout=call.timeout)
            path = call.url if call.proxy else path
        with contextlib.closing(connection):
            connection.request(call.method, path, pieces(call.body), call.headers)
            with connection.getresponse() as response:
                seen.head(response.status, response.headers)
                any(seen.take(chunk, call) for chunk in iter(response.read1, b""))


class Httplib2(Driver):
    streams = False
    tries_a_dropped_call = 2

    def __init__(self):
        self.errors = HttpClient().errors

    def run(self, call, seen):
        proxy = call.proxy and httplib2.proxy_info_from_url(call.proxy, noproxy="")
        client = httplib2.Http(
            timeout=call.timeout, proxy_info=proxy, ca_certs=os.environ["SSL_CERT_FILE"]
        )
        with contextlib.closing(client):
            response, body = client.request(call.url, call.method, pieces(call.body), call.headers)
        seen.head(response.status, response)
        seen.take(body, call)


class Aiohttp(AsyncDriver):
    def __init__(self):
        self.errors = {
            "refused": aiohttp.ClientConnectorError,
            "dropped": aiohttp.ServerDisconnectedError,
            "silent": aiohttp.SocketTimeoutError,
            "cut": aiohttp.ClientPayloadError,
            "stalled": aiohttp.SocketTimeoutError,
        }

    async def arun(self, call, seen):
        async with (
            aiohttp.ClientSession() as session,
            session.request(
                call.method,
                call.url,
                data=async_pieces(call.body) if isinstance(call.body, list) else call.body,
                headers=call.headers,
                proxy=call.proxy,
                timeout=aiohttp.ClientTimeout(sock_read=call.timeout),
            ) as response,
        ):
            seen.head(response.status, response.headers)
            async for chunk in response.content.iter_any():
                if seen.take(chunk, call):
                    break


class Botocore(Driver):
    follows_redirects = False

    def __init__(self):
        self.errors = Urllib3().errors | {
            "refused": botocore.exceptions.EndpointConnectionError,
            "dropped": botocore.exceptions.ConnectionClosedError,
            "silent": botocore.exceptions.ReadTimeoutError,
        }

    def options(self, call):
        proxies = dict.fromkeys(["http", "https"], call.proxy) if call.proxy else None
        return {"verify": os.environ["SSL_CERT_FILE"], "proxies": proxies, "timeout": call.timeout}

    def request(self, call):
        body = b"".join(call.body) if isinstance(call.body, list) else call.body
        return AWSRequest(call.method, call.url, call.headers, body, stream_output=True).prepare()

    def run(self, call, seen):
        with contextlib.closing(URLLib3Session(**self.options(call))) as session:
            response = session.send(self.request(call))
            seen.head(response.status_code, response.headers)
            with response.raw:
                any(seen.take(chunk, call) for chunk in response.raw.stream())


class Aiobotocore(AsyncDriver, Botocore):
    def __init__(self):
        super().__init__()
        self.errors |= {"cut": aiohttp.ClientPayloadError, "stalled": aiohttp.SocketTimeoutError}

    async def arun(self, call, seen):
        async with AIOHTTPSession(**self.options(call)) as session:
            response = await session.send(self.request(call))
            seen.head(response.status_code, response.headers)
            async with response.raw:
                async for chunk in response.raw.content.iter_any():
                    if seen.take(chunk, call):
                        break


class Lm15(Driver):
    framework = "dspy"
    follows_redirects = False
    encodings = ("gzip", "deflate")
    corrupt_body = "gzip"  # In its own words, since it decompresses below our adapter.

    @cached_property
    def lm15(self):
        return importlib.import_module("dspy._vendor.lm15.transports")

    @cached_property
    def errors(self):
        return {
            "refused": self.lm15.ConnectError,
            "dropped": self.lm15.ReadError,
            "silent": self.lm15.ReadTimeout,
            "cut": self.lm15.ProtocolError,
            "stalled": self.lm15.ReadTimeout,
        }

    def transport(self, kind, call):
        trusted = os.environ["SSL_CERT_FILE"]
        return kind(ca_bundle=trusted, proxy=call.proxy, read_timeout=call.timeout)

    def request(self, call):
        body = call.body if isinstance(call.body, bytes) else b"".join(call.body or ())
        return self.lm15.TransportRequest(call.method, call.url, [*call.headers.items()], body)

    def run(self, call, seen):
        with (
            self.transport(self.lm15.StdlibTransport, call) as transport,
            transport.stream(self.request(call)) as response,
        ):
            seen.head(response.status, dict(response.headers))
            any(seen.take(chunk, call) for chunk in response)


class AsyncLm15(AsyncDriver, Lm15):
    async def arun(self, call, seen):
        async with (
            self.transport(self.lm15.StdlibAsyncTransport, call) as transport,
            transport.stream(self.request(call)) as response,
        ):
            seen.head(response.status, dict(response.headers))
            async for chunk in response:
                if seen.take(chunk, call):
                    break


DRIVERS = {
    "httpx": Httpx(httpx),
    "httpx-asyncio": AsyncHttpx(httpx),
    "httpx-trio": TrioHttpx(httpx),
    "httpx2": Httpx(httpx2),
    "httpx2-asyncio": AsyncHttpx(httpx2),
    "httpx2-trio": TrioHttpx(httpx2),
    "requests": Requests(),
    "urllib3": Urllib3(),
    "urllib": Urllib(),
    "http.client": HttpClient(),
    "httplib2": Httplib2(),
    "aiohttp": Aiohttp(),
    "openai-aiohttp": HttpxOnAiohttp("openai", httpx2.ConnectTimeout),
    "anthropic-aiohttp": HttpxOnAiohttp("anthropic", httpx2.ConnectError),
    "litellm-aiohttp": Litellm(),
    "dspy": Lm15(),
    "dspy-asyncio": AsyncLm15(),
    "botocore": Botocore(),
    "aiobotocore": Aiobotocore(),
}
