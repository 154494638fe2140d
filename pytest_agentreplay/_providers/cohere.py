"""Cohere's chat and embeddings, in both versions of its API."""

from __future__ import annotations

from collections.abc import Iterator

from .._support.model import Request, Response
from . import openai_chat
from .bodies import Node, host_of, last, path_of, received, sent
from .conversation import Part, StreamedCall, meaning, prompts, tool_call, tool_result, turn
from .meaning import Meaning, Message, Usage


def dialect(request: Request, response: Response | None) -> Meaning | None:
    if not path_of(request).endswith(("/v1/chat", "/v2/chat", "/v1/embed", "/v2/embed")):
        return None
    body = sent(request)
    if not (body["model"].text or host_of(request.url).startswith("api.cohere.")):
        return None
    return read("cohere", body["model"].text, body, received(response))


def read(provider: str, model: str, body: Node, events: list[Node]) -> Meaning:
    messages = [
        *openai_chat.messages(body["messages"]),
        *_v1_messages(body),
        *prompts(body["texts"]),
    ]
    answer = [*_v2_answer(events), *_v1_answer(events)]
    return meaning(provider, model, messages, answer, _usage(events))


def _v2_answer(events: list[Node]) -> Iterator[Part]:
    calls: dict[int, StreamedCall] = {}
    for event in events:
        yield from openai_chat.parts(event["message"])
        delta = event["delta"]["message"]
        yield delta["content"]["text"].text
        if function := delta["tool_calls"]["function"]:
            started = StreamedCall(function["name"].text, delta["tool_calls"]["id"].text)
            calls.setdefault(event["index"].count, started).pieces.append(
                function["arguments"].text
            )
    yield from (call.joined() for call in calls.values())


def _v1_messages(body: Node) -> Iterator[Message]:
    yield from turn("system", [body["preamble"].text])
    for message in (*body["chat_history"], body):
        yield from turn(message["role"].text, [message["message"].text, *_v1_calls(message)])
        for result in message["tool_results"]:
            yield tool_result("", (output.shown for output in result["outputs"]))


def _v1_answer(events: list[Node]) -> Iterator[Part]:
    # A stream that reaches its end repeats the whole response there.
    whole = last(event["response"] for event in events)
    for event in [whole] if whole else events:
        if event["event_type"].text != "tool-calls-chunk":
            yield event["text"].text
            yield from _v1_calls(event)


def _v1_calls(message: Node) -> Iterator[Part]:
    return (tool_call(call["name"].text, call["parameters"]) for call in message["tool_calls"])


def _usage(events: list[Node]) -> Usage | None:
    ends = (event["delta"] or event["response"] or event for event in events)
    report = last(end["usage"] or end["meta"] for end in ends)
    # `tokens` also counts Cohere's own prompt template, which nobody pays for.
    counts = report["billed_units"] or report["tokens"]
    return Usage(counts["input_tokens"].count, counts["output_tokens"].count) if counts else None
