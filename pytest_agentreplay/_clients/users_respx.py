"""The user's own respx routes. respx patches the layer under ours, so we ask it first."""

from __future__ import annotations

import sys
from typing import Any


def answer(request: Any) -> Any:
    """The mocked response, or `None` where a route lets the call pass through."""
    mocks = sys.modules["respx.mocks"]
    request.read()
    try:
        return _unread(mocks.HTTPCoreMocker.handler(request))
    except mocks.PassThrough:
        return None


async def aanswer(request: Any) -> Any:
    mocks = sys.modules["respx.mocks"]
    await request.aread()
    try:
        return _unread(await mocks.HTTPCoreMocker.async_handler(request))
    except mocks.PassThrough:
        return None


def _unread(response: Any) -> Any:
    """A route may give one response many times, and a client changes the one that it gets."""
    return type(response)(
        response.status_code,
        headers=response.headers.raw,
        stream=response.stream,
        extensions=response.extensions,
    )
