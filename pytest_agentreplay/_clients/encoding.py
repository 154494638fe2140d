"""The compression of an answer on its way to a caller, which may read the bytes as they came.

A cassette holds the plain body. It is compressed again if it came so, and the request accepts that.
"""

from __future__ import annotations

import contextlib
from collections.abc import AsyncIterator, Iterator
from dataclasses import replace
from operator import itemgetter
from typing import Any

from .._support.model import Request, Response
from .._wire.compression import Encoder, encoder_for


def encoder_of(encoding: str, request: Request) -> Encoder | None:
    """For an answer that came with `encoding`."""
    if not encoding:
        return None
    accepted = request.headers.get("accept-encoding", "").lower().split(",")
    names = {each.partition(";")[0].strip() for each in accepted}
    return encoder_for(encoding) if names & {encoding.removeprefix("x-"), "*"} else None


def encoded_head(head: Response, encoder: Encoder | None) -> Response:
    if encoder is None:
        return head
    others = [each for each in head.headers if each[0] != "content-length"]
    headers = sorted([*others, ("content-encoding", encoder.name)], key=itemgetter(0))
    return replace(head, headers=tuple(headers))


def encoded(chunks: Iterator[bytes], encoder: Encoder) -> Iterator[bytes]:
    yield from map(encoder.feed, chunks)
    yield encoder.finish()


async def aencoded(chunks: Any, encoder: Encoder) -> AsyncIterator[bytes]:
    async with contextlib.aclosing(chunks):
        async for chunk in chunks:
            yield encoder.feed(chunk)
    yield encoder.finish()
