"""The tools with which a dialect writes a scripted reply as its provider would have sent it.

Nothing here reads a clock or draws a random number, so a reply has the same bytes in every run.
"""

from __future__ import annotations

import base64
import json
import re
from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass, replace
from typing import Any

from .._support.model import Response
from .._wire import eventstream
from .meaning import ToolCall, Usage

Json = dict[str, Any]

CREATED, CREATED_AT = 1_735_689_600, "2025-01-01T00:00:00Z"
SIGNATURE = base64.b64encode(b"scripted").decode()
"""Clients keep reasoning only if it is signed."""

_PIECE = re.compile(r"\s*\S{1,12}|\s+")


class CannotWrite(Exception):
    """A part of a reply for which the dialect has no form. The message names that part."""


@dataclass(frozen=True, slots=True)
class Output:
    """A reply with nothing left open, as a dialect is given it."""

    id: str
    model: str
    text: str
    reasoning: str
    tool_calls: tuple[ToolCall, ...]
    finish: str
    usage: Usage

    def reject(self, *parts: str) -> None:
        """Raises if it has one of these fields, counters of its usage, or ways of finishing."""
        for part in parts:
            if self.finish == part:
                raise CannotWrite(f'finish="{part}"')
            if getattr(self, part, None) or getattr(self.usage, part, None):
                raise CannotWrite(part)

    def ending(self, stop: str, tool_calls: str, length: str, refusal: str = "") -> str:
        """The provider's word for its way of finishing."""
        words = {"stop": stop, "tool_calls": tool_calls, "length": length, "refusal": refusal}
        self.reject(*(finish for finish, word in words.items() if not word))
        return words[self.finish]

    def with_own_tools(self, names: Container[str]) -> Output:
        """The provider goes on after a tool that it runs itself, so the answer stops as usual."""
        are_all_own = self.tool_calls and all(call.name in names for call in self.tool_calls)
        return replace(self, finish="stop") if are_all_own and self.finish == "tool_calls" else self

    @property
    def uncached_tokens(self) -> int:
        usage = self.usage
        return usage.input_tokens - usage.cache_read_tokens - usage.cache_write_tokens


@dataclass(frozen=True, slots=True)
class Chat:
    """A request that waits for a model's reply, and the way to write one for it."""

    api: str
    """Its name, for an error."""
    tools: Iterable[str] | None
    """The names of those that the request offers. `None` if only the provider knows them all."""
    write: Callable[[Output], Response]


def pieces(text: str) -> list[str]:
    """The deltas of a stream, each about a word long."""
    return _PIECE.findall(text)


def arguments_text(call: ToolCall) -> str:
    is_text = isinstance(call.arguments, str)
    return str(call.arguments) if is_text else json.dumps(call.arguments, ensure_ascii=False)


def arguments_object(call: ToolCall) -> Json:
    try:
        arguments = json.loads(arguments_text(call))
    except ValueError:
        arguments = None
    if not isinstance(arguments, dict):
        raise CannotWrite("tool arguments that are not a JSON object")
    return arguments


def filled(**fields: Any) -> Json:
    """Without the empty ones, which providers leave out."""
    return {name: value for name, value in fields.items() if value}


def as_json(document: object, *headers: tuple[str, str]) -> Response:
    body = json.dumps(document).encode()
    content = ("content-length", str(len(body))), ("content-type", "application/json")
    return Response(200, (*content, *headers), body)


def as_events(events: Iterable[Json], *, named: str = "", done: bool = False) -> Response:
    """Server-sent events. Each may be `named` after a field, and `[DONE]` may follow them."""
    texts = [
        (f"event: {event[named]}\n" if named else "") + f"data: {json.dumps(event)}\n\n"
        for event in events
    ]
    if done:
        texts.append("data: [DONE]\n\n")
    body = "".join(texts)
    return Response(200, (("content-type", "text/event-stream; charset=utf-8"),), body.encode())


def as_lines(events: Iterable[Json]) -> Response:
    body = "".join(f"{json.dumps(event)}\n" for event in events)
    return Response(200, (("content-type", "application/x-ndjson"),), body.encode())


def as_frames(events: Iterable[Json]) -> Response:
    """AWS's event stream. Each event has one member, whose name is its type."""
    frames = (
        eventstream.event(kind, json.dumps(payload).encode())
        for event in events
        for kind, payload in event.items()
    )
    headers = (("content-type", "application/vnd.amazon.eventstream"),)
    return Response(200, headers, eventstream.encode(frames))
