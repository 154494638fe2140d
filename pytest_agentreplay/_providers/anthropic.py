"""Anthropic's Messages API, also as Vertex and Bedrock serve it."""

from __future__ import annotations

import re
from collections.abc import Iterator

from .._support.model import Request, Response
from . import openai_compatible
from .bodies import Node, last, path_of, received, sent
from .conversation import Part, StreamedCall, block_text, meaning, tool_call, tool_result, turn
from .meaning import Meaning, Message, Usage

_PATH = re.compile(r"/messages$|/anthropic/models/(?!count-tokens)([^/:]+):(?:streamR|r)awPredict$")


def dialect(request: Request, response: Response | None) -> Meaning | None:
    if not (path := _PATH.search(path_of(request))) or request.method != "POST":
        return None
    body, events = sent(request), received(response)
    answered_by = last((event["message"] or event)["model"] for event in events)
    model = answered_by.text or body["model"].text or path[1]
    if not model or (body and not body["messages"]):
        return None
    return read(openai_compatible.provider(request, "anthropic"), model, body, events)


def read(provider: str, model: str, body: Node, events: list[Node]) -> Meaning:
    return meaning(provider, model, _messages(body), _answer(events), _usage(events))


def _messages(body: Node) -> Iterator[Message]:
    yield from turn("system", map(block_text, body["system"]))
    for message in body["messages"]:
        yield from turn(message["role"].text, map(_part, message["content"]))


def _part(block: Node) -> Part:
    kind = block["type"].text
    if kind.endswith("tool_use"):
        return tool_call(block["name"].text, block["input"], block["id"].text)
    if kind == "tool_result":
        return tool_result(block["tool_use_id"].text, map(block_text, block["content"]))
    # What the provider's own tools found is neither the answer nor a turn.
    return "" if kind.endswith("_tool_result") else block_text(block)


def _answer(events: list[Node]) -> Iterator[Part]:
    calls: dict[int, StreamedCall] = {}
    for event in events:
        yield from map(_part, (event["message"] or event)["content"])
        index, block, delta = event["index"].count, event["content_block"], event["delta"]
        if block["type"].text.endswith("tool_use"):
            calls[index] = StreamedCall(block["name"].text, block["id"].text, block["input"])
        elif block:
            yield _part(block)
        elif delta["partial_json"] and index in calls:
            calls[index].pieces.append(delta["partial_json"].text)
        else:
            yield delta["text"].text
    yield from (call.joined() for call in calls.values())


def _usage(events: list[Node]) -> Usage | None:
    reports = [counts for event in events if (counts := (event["message"] or event)["usage"])]
    if not reports:
        return None

    def latest(name: str) -> Node:
        return last(counts[name] for counts in reports)

    cached, written = latest("cache_read_input_tokens"), latest("cache_creation_input_tokens")
    return Usage(
        latest("input_tokens").count + cached.count + written.count,
        latest("output_tokens").count,
        cache_read_tokens=cached.count,
        cache_write_tokens=written.count,
        reasoning_tokens=latest("output_tokens_details")["thinking_tokens"].count,
    )
