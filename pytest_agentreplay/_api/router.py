"""The answer of a respx router, for every client. The router is asked, and patches nothing."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Awaitable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import httpx
import respx
from respx.models import SideEffectError

from .._clients.httpx import ERRORS
from .._engine.answer import Answer
from .._support.errors import Refusal
from .._support.model import Content, Ending, Failure, FailureKind, Request, Response

_KINDS: dict[str, FailureKind] = {
    **ERRORS,
    "TimeoutException": "read_timeout",
    "ProtocolError": "protocol",
    "TransportError": "connect",
    "TimeoutError": "read_timeout",
    "ConnectionRefusedError": "connect",
    "ConnectionError": "read",
}
"""By the name of a class or of a base, since httpx and httpx2 each have their own."""

_DECODED = ("content-encoding", "content-length")


def answer(router: respx.Router, request: Request) -> Answer | None:
    try:
        return _answer(router, request)
    except SideEffectError as error:
        raise error.origin from None
    except Exception as error:
        # An SDK would take this for a broken connection, and the test might pass.
        raise Refusal(
            f"A route cannot answer: {type(error).__name__}: {error}\n"
            "  Routes take the responses and exceptions of httpx, whichever client calls.",
            "a route cannot answer",
        ) from None


def without_headers(content: Content, port: int) -> httpx.Request:
    """A request for patterns to read. It has a body only if that is JSON."""
    url = httpx.URL(content.url, params=content.query)
    body = content.body if content.kind == "json" else None
    return httpx.Request(content.method, url.copy_with(port=port or url.port), json=body)


def _answer(router: respx.Router, request: Request) -> Answer | None:
    headers = [(n.encode(), v.encode(errors="replace")) for n, v in request.headers.items()]
    sent = httpx.Request(request.method, request.url, headers=headers, content=request.body)
    for route in router.routes:
        try:
            outcome = _matched(route, sent)
        except SideEffectError as error:
            router.record(sent, route=route)
            if failure := _failure(error.origin):
                return Answer(None, failure, Ending.FAILED)
            raise
        if isinstance(outcome, httpx.Response):
            router.record(sent, response=outcome, route=route)
            return _read(route, outcome)
        if outcome is not None:
            router.record(sent, route=route)
            return None  # Passed through, to the cassette.
    return None


def _matched(route: respx.Route, request: httpx.Request) -> object:
    try:
        outcome = route.match(request)
    except StopIteration:
        return None  # Its list of side effects is used up, so the retry gets the real answer.
    try:
        return _wait_for(outcome) if inspect.isawaitable(outcome) else outcome
    except Exception as error:
        raise SideEffectError(route, origin=error) from None


def _read(route: respx.Route, response: httpx.Response) -> Answer:
    chunks: list[bytes] = []
    failure = None

    async def read_async() -> None:
        async for chunk in response.aiter_bytes():
            chunks.append(chunk)

    try:
        if isinstance(response.stream, httpx.ByteStream):
            chunks.append(response.read())
        elif isinstance(response.stream, httpx.SyncByteStream):
            for chunk in response.iter_bytes():
                chunks.append(chunk)
        else:
            _wait_for(read_async())
    except httpx.StreamError:
        raise
    except Exception as error:
        if not (failure := _failure(error)):
            raise SideEffectError(route, origin=error) from None
    dropped = ("transfer-encoding", *(_DECODED if "content-encoding" in response.headers else ()))
    headers = tuple(pair for pair in response.headers.multi_items() if pair[0] not in dropped)
    head = Response(response.status_code, headers, b"".join(chunks))
    ending = Ending.FAILED if failure else Ending.COMPLETE
    return Answer(head, failure, ending, [len(chunk) for chunk in chunks])


def _failure(error: BaseException) -> Failure | None:
    for kind in type(error).__mro__:
        if kind.__name__ in _KINDS:
            return Failure(_KINDS[kind.__name__], str(error), kind.__name__)
    return None


def _wait_for(awaitable: Awaitable[Any]) -> Any:
    """In a loop of its own: the caller may have none, or be holding its own up."""

    async def awaited() -> Any:
        return await awaitable

    with ThreadPoolExecutor(1) as pool:
        return pool.submit(asyncio.run, awaited()).result()
