"""OpenAI's Responses API."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator

from .._support.model import Request, Response
from . import openai_compatible
from .bodies import Node, last, path_of, received, sent
from .conversation import Part, block_text, meaning, tool_call, tool_result, turn
from .meaning import Meaning, Message, ToolCall

_PATH = re.compile(r"/responses(/compact|/resp_[^/]+)?$")
_DELTAS = {
    "response.output_text.delta",
    "response.refusal.delta",
    "response.function_call_arguments.delta",
    "response.custom_tool_call_input.delta",
}


def dialect(request: Request, response: Response | None) -> Meaning | None:
    if not _PATH.search(path_of(request)):
        return None
    body, events = sent(request), received(response)
    states = [event["response"] or event for event in events]
    model = openai_compatible.model(request, body, states)
    # Fetching a stored response costs nothing, but polling is how a background one arrives.
    is_answer = request.method == "POST" or any(state["background"].value for state in states)
    if not (model and is_answer):
        return None
    output = last(state["output"] for state in states) or _streamed_output(events)
    answer = (part for item in output for part in _parts(item))
    usage = openai_compatible.usage(last(state["usage"] for state in states))
    return meaning(openai_compatible.provider(request), model, _messages(body), answer, usage)


def _messages(body: Node) -> Iterator[Message]:
    yield from turn("system", map(block_text, body["instructions"]))
    # An answer's text and each of its calls are separate items, but one turn.
    answer: list[Part] = []
    for item in body["input"]:
        kind, role = item["type"].text, item["role"].text
        if role == "assistant" or kind == "reasoning" or kind.endswith("_call"):
            answer += _parts(item)
            continue
        yield from turn("assistant", answer)
        answer = []
        if kind.endswith("_output"):
            yield tool_result(item["call_id"].text, map(block_text, item["output"]))
        else:
            yield from turn(role, map(block_text, item["content"] or item))
    yield from turn("assistant", answer)


def _parts(item: Node) -> Iterator[Part]:
    kind = item["type"].text
    if kind.endswith("_call"):
        name = item["name"].text or kind.removesuffix("_call")
        call_id = (item["call_id"] or item["id"]).text
        if item["input"]:
            yield ToolCall(name, item["input"].value, call_id)
        elif arguments := item["arguments"] or item["action"] or item["operation"]:
            yield tool_call(name, arguments, call_id)
        else:
            yield ToolCall(
                name, {k: item[k].value for k in ("code", "queries") if item[k]}, call_id
            )
    elif kind != "reasoning":
        yield from map(block_text, item["content"])


def _streamed_output(events: list[Node]) -> Node:
    """For a stream that was cut off, or whose last event does not repeat the output."""
    items: dict[int, Node] = {}
    pieces: defaultdict[int, list[str]] = defaultdict(list)
    for event in events:
        kind, index = event["type"].text, event["output_index"].count
        if kind in ("response.output_item.added", "response.output_item.done"):
            items[index] = event["item"]
            pieces.pop(index, None)
        elif kind in _DELTAS:
            pieces[index].append(event["delta"].text)
    for index, texts in pieces.items():
        started = items.get(index, Node())
        fields = {key: started[key].value for key in ("type", "name", "call_id", "id")}
        text = "".join(texts)
        items[index] = Node({**fields, "content": text, "arguments": text})
    return Node([items[index].value for index in sorted(items)])
