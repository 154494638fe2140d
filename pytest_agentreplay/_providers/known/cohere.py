"""Cohere, with chat and embeddings in both versions of its API."""

from __future__ import annotations

from collections.abc import Iterator

from .. import kit
from ..provider import Provider
from . import openai


def _dialect(call: kit.ParsedCall) -> kit.Meaning | None:
    if not call.path.endswith(("/v1/chat", "/v2/chat", "/v1/embed", "/v2/embed")):
        return None
    if not (call.body["model"].text or call.host.startswith("api.cohere.")):
        return None
    return read("cohere", call.body["model"].text, call.body, call.events)


def read(provider: str, model: str, body: kit.Node, events: list[kit.Node]) -> kit.Meaning:
    turns = [*openai.messages(body["messages"]), *_v1_messages(body), *kit.prompts(body["texts"])]
    answer = [*_v2_answer(events), *_v1_answer(events)]
    return kit.meaning(provider, model, turns, answer, _usage(events))


def _v2_answer(events: list[kit.Node]) -> Iterator[kit.Part]:
    calls: dict[int, kit.StreamedCall] = {}
    for event in events:
        yield from openai.parts(event["message"])
        delta = event["delta"]["message"]
        yield delta["content"]["text"].text
        if function := delta["tool_calls"]["function"]:
            started = kit.StreamedCall(function["name"].text, delta["tool_calls"]["id"].text)
            call = calls.setdefault(event["index"].count, started)
            call.pieces.append(function["arguments"].text)
    yield from (call.joined() for call in calls.values())


def _v1_messages(body: kit.Node) -> Iterator[kit.Message]:
    yield from kit.turn("system", [body["preamble"].text])
    for message in (*body["chat_history"], body):
        yield from kit.turn(message["role"].text, [message["message"].text, *_v1_calls(message)])
        for result in message["tool_results"]:
            yield kit.tool_result("", (output.shown for output in result["outputs"]))


def _v1_answer(events: list[kit.Node]) -> Iterator[kit.Part]:
    # A stream that reaches its end repeats the whole response there.
    whole = kit.last(event["response"] for event in events)
    for event in [whole] if whole else events:
        if event["event_type"].text != "tool-calls-chunk":
            yield event["text"].text
            yield from _v1_calls(event)


def _v1_calls(message: kit.Node) -> Iterator[kit.Part]:
    return (kit.tool_call(call["name"].text, call["parameters"]) for call in message["tool_calls"])


def _usage(events: list[kit.Node]) -> kit.Usage | None:
    ends = (event["delta"] or event["response"] or event for event in events)
    report = kit.last(end["usage"] or end["meta"] for end in ends)
    # `tokens` also counts Cohere's own prompt template, which nobody pays for.
    paid = report["billed_units"] or report["tokens"]
    return kit.Usage(paid["input_tokens"].count, paid["output_tokens"].count) if paid else None


PROVIDER = Provider(
    "cohere",
    domains=("cohere.ai", "cohere.com"),
    model_paths=(r"/v\d\w*/rerank(?:/|$)",),
    common_paths=("/chat", "/embed", "/rerank"),
    dialects=(_dialect,),
    keys=("CO_API_KEY", "COHERE_API_KEY"),
    base_urls={"CO_API_URL": "https://api.cohere.com"},
    proxy_folder="cohere",
)
