"""OpenAI's chat and text completions, which most other providers offer too."""

from __future__ import annotations

from collections.abc import Iterator

from .._support.model import Request, Response
from . import openai_compatible
from .bodies import Node, last, path_of, received, sent
from .conversation import (
    Part,
    StreamedCall,
    block_text,
    meaning,
    prompts,
    tool_call,
    tool_result,
    turn,
)
from .meaning import Meaning, Message, ToolCall


def dialect(request: Request, response: Response | None) -> Meaning | None:
    if not path_of(request).endswith("/completions") or request.method != "POST":
        return None
    body, replies = sent(request), received(response)
    # An imported cassette may have kept no request body.
    if not (body["messages"] or body["prompt"] or any(reply["choices"] for reply in replies)):
        return None
    model = openai_compatible.model(request, body, replies)
    return read(openai_compatible.provider(request), model, body, replies)


def read(provider: str, model: str, body: Node, replies: list[Node]) -> Meaning:
    counts = last(reply["usage"] or reply["x_groq"]["usage"] for reply in replies)
    conversation = [*messages(body["messages"]), *prompts(body["prompt"])]
    return meaning(provider, model, conversation, _answer(replies), openai_compatible.usage(counts))


def messages(items: Node) -> Iterator[Message]:
    for message in items:
        if message["role"].text in ("tool", "function"):
            yield tool_result(message["tool_call_id"].text, map(block_text, message["content"]))
        else:
            yield from turn(message["role"].text, parts(message))


def parts(message: Node) -> Iterator[Part]:
    yield from _words(message)
    yield from map(_whole_call, _calls(message))


def _words(message: Node) -> Iterator[str]:
    yield from map(block_text, message["content"])
    yield message["refusal"].text or message["audio"]["transcript"].text


def _calls(message: Node) -> Iterator[Node]:
    yield from message["tool_calls"]
    if older_form := message["function_call"]:
        yield Node({"function": older_form.value})


def _whole_call(call: Node) -> ToolCall:
    if custom := call["custom"]:
        return ToolCall(custom["name"].text, custom["input"].text, call["id"].text)
    return tool_call(call["function"]["name"].text, call["function"]["arguments"], call["id"].text)


def _answer(replies: list[Node]) -> Iterator[Part]:
    pieces: list[Node] = []
    for choice in (choice for reply in replies for choice in reply["choices"]):
        if choice["index"].count:
            continue
        # Some streams repeat all that came so far as `message`, beside each delta.
        if delta := choice["delta"]:
            yield from _words(delta)
            pieces += _calls(delta)
        elif choice["message"]:
            yield from parts(choice["message"])
        else:
            yield choice["text"].text
    yield from _streamed_calls(pieces)


def _streamed_calls(pieces: list[Node]) -> list[ToolCall]:
    calls: list[StreamedCall] = []
    at_index: dict[int, StreamedCall] = {}
    for piece in pieces:
        function = piece["function"] or piece["custom"]
        index, call_id, name = piece["index"].count, piece["id"].text, function["name"].text
        call = at_index.get(index)
        if call is None or _starts_another(call, piece, name):
            call = at_index[index] = StreamedCall()
            calls.append(call)
        call.name, call.id = call.name or name, call.id or call_id
        arguments = function["arguments"] or function["input"]
        call.pieces.append(arguments.shown)
    return [call.joined() for call in calls]


def _starts_another(call: StreamedCall, piece: Node, name: str) -> bool:
    """Some providers give all calls one index, or none; others repeat the name in each piece."""
    if not (name and call.name):
        return False
    if call.id and piece["id"].text:
        return piece["id"].text != call.id or name != call.name
    opens = piece["function"]["arguments"].shown.startswith("{")
    return name != call.name or (opens and call.pieces[-1].endswith("}"))
