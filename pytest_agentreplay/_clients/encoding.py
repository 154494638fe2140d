"""The compression of an answer on its way to a caller, which may read the bytes as they came.

A cassette holds the plain body. It is compressed again if it came so, and the request accepts that.
"""

from __future__ import annotations

import contextlib
from bisect import insort
from collections.abc import AsyncIterator, Iterator
from functools import lru_cache
from operator import itemgetter
from typing import Any

from .._support.model import Request, Response
from .._wire.compression import Encoder, encoder_for


def encoder_of(encoding: str, request: Request) -> Encoder | None:
    """For an answer that came with `encoding`."""
    is_wanted = encoding and _accepts(request.headers.get("accept-encoding", ""), encoding)
    return encoder_for(encoding) if is_wanted else None


@lru_cache(maxsize=64)
def _accepts(header: str, encoding: str) -> bool:
    names = {each.partition(";")[0].strip() for each in header.lower().split(",")}
    return not names.isdisjoint([encoding.removeprefix("x-"), "*"])


def encoded_head(head: Response, encoder: Encoder | None) -> Response:
    if encoder is None:
        return head
    headers = [each for each in head.headers if each[0] != "content-length"]
    insort(headers, ("content-encoding", encoder.name), key=itemgetter(0))
    return Response(head.status, tuple(headers), head.body, head.reason, head.http_version)


def encoded(chunks: Iterator[bytes], encoder: Encoder) -> Iterator[bytes]:
    yield from map(encoder.feed, chunks)
    yield encoder.finish()


async def aencoded(chunks: Any, encoder: Encoder) -> AsyncIterator[bytes]:
    async with contextlib.aclosing(chunks):
        async for chunk in chunks:
            yield encoder.feed(chunk)
    yield encoder.finish()
