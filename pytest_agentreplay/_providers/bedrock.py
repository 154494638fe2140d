"""Amazon Bedrock: `converse`, and `invoke`, whose bodies are those of the model's maker."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

from .._support.model import Request, Response
from . import anthropic, cohere, openai_chat
from .bodies import Node, last, path_of, received, sent
from .conversation import (
    Part,
    StreamedCall,
    meaning,
    placeholder,
    prompts,
    tool_call,
    tool_result,
    turn,
)
from .meaning import Meaning, Message, Usage

_ACTIONS = {"converse", "converse-stream", "invoke", "invoke-with-response-stream"}
_COUNT = re.compile(r"[0-9]{1,15}")


def dialect(request: Request, response: Response | None) -> Meaning | None:
    model, _, action = path_of(request).partition("/model/")[2].rpartition("/")
    if not model or action not in _ACTIONS:
        return None
    model = model.rpartition("/")[2]  # An ARN ends with the model's id.
    body, events = sent(request), received(response)
    if action.startswith("converse"):
        return _converse(model, body, events)
    found = _invoke(model, body, events)
    return replace(found, usage=found.usage or _metered(response, events))


def _converse(model: str, body: Node, events: list[Node]) -> Meaning:
    counts = last((event["metadata"] or event)["usage"] for event in events)
    return meaning("bedrock", model, _messages(body), _answer(events), _usage(counts))


def _invoke(model: str, body: Node, events: list[Node]) -> Meaning:
    if body["anthropic_version"] and body["messages"]:
        return anthropic.read("bedrock", model, body, events)
    if any(event["choices"] for event in events):
        return openai_chat.read("bedrock", model, body, events)
    if body["message"] or body["texts"]:
        return cohere.read("bedrock", model, body, events)
    if body["messages"]:  # Nova speaks `converse` here too.
        return _converse(model, body, events)
    texts = (
        (
            output["outputText"] or output["generation"] or output["completion"] or output["text"]
        ).text
        for event in events
        for output in event["results"] or event["outputs"] or event["generations"] or event
    )
    return meaning("bedrock", model, prompts(body["prompt"] or body["inputText"]), texts, None)


def _messages(body: Node) -> Iterator[Message]:
    yield from turn("system", map(_text, body["system"]))
    for message in body["messages"]:
        yield from turn(message["role"].text, map(_part, message["content"]))


def _part(block: Node) -> Part:
    if call := block["toolUse"]:
        return tool_call(call["name"].text, call["input"], call["toolUseId"].text)
    if result := block["toolResult"]:
        return tool_result(result["toolUseId"].text, map(_text, result["content"]))
    return _text(block)


def _text(block: Node) -> str:
    if document := block["document"]:
        return placeholder("file", document["name"].text)
    if cited := block["citationsContent"]:
        return "".join(piece["text"].text for piece in cited["content"])
    for kind in "image", "audio", "video":
        if block[kind]:
            return placeholder(kind)
    words = block["text"] or block["json"] or block["guardContent"]["text"]["text"]
    return words.shown or block.text


def _answer(events: list[Node]) -> Iterator[Part]:
    calls: dict[int, StreamedCall] = {}
    for event in events:
        yield from map(_part, event["output"]["message"]["content"])
        block = event["contentBlockStart"] or event["contentBlockDelta"]
        index, delta = block["contentBlockIndex"].count, block["delta"]
        if call := block["start"]["toolUse"]:
            calls[index] = StreamedCall(call["name"].text, call["toolUseId"].text)
        elif delta["toolUse"] and index in calls:
            calls[index].pieces.append(delta["toolUse"]["input"].shown)
        else:
            yield delta["text"].text
    yield from (call.joined() for call in calls.values())


def _usage(counts: Node) -> Usage | None:
    if not counts:
        return None
    cached = (counts["cacheReadInputTokens"] or counts["cacheReadInputTokenCount"]).count
    written = (counts["cacheWriteInputTokens"] or counts["cacheWriteInputTokenCount"]).count
    return Usage(
        (counts["inputTokens"] or counts["inputTokenCount"]).count + cached + written,
        (counts["outputTokens"] or counts["outputTokenCount"]).count,
        cache_read_tokens=cached,
        cache_write_tokens=written,
    )


def _metered(response: Response | None, events: list[Node]) -> Usage | None:
    """Bedrock's own count: in a stream's last event, or else in headers."""
    if metrics := last(event["amazon-bedrock-invocationMetrics"] for event in events):
        return _usage(metrics)
    if response is None:
        return None
    given, made = (
        response.header(f"x-amzn-bedrock-{side}-token-count") for side in ("input", "output")
    )
    if not _COUNT.fullmatch(given):
        return None
    return Usage(int(given), int(made) if _COUNT.fullmatch(made) else 0)
