"""A caller that asks for a compressed body, and reads it as it came, can decompress it."""

import asyncio
import gzip
import zlib

import aiohttp
import brotli
import httpx
import pytest
import requests
import zstandard

from tests.contract.drivers import DRIVERS
from tests.support.provider import Raw

URL = "https://api.example.com/report"
BODY = b"A line of the report.\n" * 20_000
DECOMPRESS = {
    "gzip": gzip.decompress,
    "deflate": zlib.decompress,
    "br": brotli.decompress,
    "zstd": lambda data: zstandard.ZstdDecompressor().decompressobj().decompress(data),
}


def with_aiohttp(headers):
    async def main():
        async with (
            aiohttp.ClientSession(auto_decompress=False) as session,
            session.get(URL, headers=headers) as response,
        ):
            return response.headers, await response.read()

    return asyncio.run(main())


def with_httpx(headers):
    with httpx.stream("GET", URL, headers=headers) as response:
        return response.headers, b"".join(response.iter_raw())


def with_requests(headers):
    with requests.get(URL, headers=headers, stream=True) as response:
        return response.headers, response.raw.read()


def with_driver(name):
    def read(headers):
        seen = DRIVERS[name](URL, method="GET", headers=headers)
        return seen.headers, seen.body

    return read


@pytest.mark.parametrize(
    "read",
    [with_aiohttp, with_httpx, with_requests, with_driver("urllib"), with_driver("http.client")],
)
def test_a_raw_read_gets_the_encoding_that_the_server_chose(tape, provider, read):
    provider.queue(*(Raw(body=BODY, encoding=name) for name in DECOMPRESS))

    def act():
        answers = [read({"Accept-Encoding": "gzip, deflate;q=0.5, br, zstd"}) for _ in DECOMPRESS]
        names = [headers["content-encoding"] for headers, _ in answers]
        return {n: DECOMPRESS[n](body) for n, (_, body) in zip(names, answers, strict=True)}

    assert tape.both(act) == dict.fromkeys(DECOMPRESS, BODY)
    assert "A line of the report." in tape.path.read_text()


def test_a_request_that_does_not_accept_the_recorded_encoding_gets_plain_bytes(tape, provider):
    provider.queue(Raw(body=b"plain", encoding="br"))
    with tape.recording():
        with_httpx({"Accept-Encoding": "br"})
    with tape.replaying():
        headers, body = with_httpx({"Accept-Encoding": "gzip"})
    assert (headers.get("content-encoding"), body) == (None, b"plain")
