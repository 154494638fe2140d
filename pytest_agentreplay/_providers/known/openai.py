"""OpenAI and its dialects, which most other providers offer too: chat, responses, embeddings."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator

from .. import kit
from ..provider import Provider

_DELTAS = """response.output_text.delta response.refusal.delta
    response.function_call_arguments.delta response.custom_tool_call_input.delta""".split()


def _chat(call: kit.ParsedCall) -> kit.Meaning | None:
    if not call.path.endswith("/completions") or call.request.method != "POST":
        return None
    body, replies = call.body, call.events
    # An imported cassette may have kept no request body.
    if not (body["messages"] or body["prompt"] or any(reply["choices"] for reply in replies)):
        return None
    return read(call.provider or "openai", _model(call, replies), body, replies)


def read(provider: str, model: str, body: kit.Node, replies: list[kit.Node]) -> kit.Meaning:
    counts = kit.last(reply["usage"] or reply["x_groq"]["usage"] for reply in replies)
    conversation = [*messages(body["messages"]), *kit.prompts(body["prompt"])]
    first, *others = map(_answer, kit.by_choice(c for reply in replies for c in reply["choices"]))
    return kit.meaning(provider, model, conversation, first, _usage(counts), others)


def messages(items: kit.Node) -> Iterator[kit.Message]:
    for message in items:
        if message["role"].text in ("tool", "function"):
            texts = map(kit.block_text, message["content"])
            yield kit.tool_result(message["tool_call_id"].text, texts)
        else:
            yield from kit.turn(message["role"].text, parts(message))


def parts(message: kit.Node) -> Iterator[kit.Part]:
    yield from _words(message)
    yield from map(_whole_call, _calls(message))


def _words(message: kit.Node) -> Iterator[str]:
    yield from map(kit.block_text, message["content"])
    yield message["refusal"].text or message["audio"]["transcript"].text


def _calls(message: kit.Node) -> Iterator[kit.Node]:
    yield from message["tool_calls"]
    if older_form := message["function_call"]:
        yield kit.Node({"function": older_form.value})


def _whole_call(call: kit.Node) -> kit.ToolCall:
    if custom := call["custom"]:
        return kit.ToolCall(custom["name"].text, custom["input"].text, call["id"].text)
    function = call["function"]
    return kit.tool_call(function["name"].text, function["arguments"], call["id"].text)


def _answer(parts_of_choice: list[kit.Node]) -> Iterator[kit.Part]:
    pieces: list[kit.Node] = []
    for choice in parts_of_choice:
        # Some streams repeat all that came so far as `message`, beside each delta.
        if delta := choice["delta"]:
            yield from _words(delta)
            pieces += _calls(delta)
        elif choice["message"]:
            yield from parts(choice["message"])
        else:
            yield choice["text"].text
    yield from _streamed_calls(pieces)


def _streamed_calls(pieces: list[kit.Node]) -> list[kit.ToolCall]:
    calls: list[kit.StreamedCall] = []
    at_index: dict[int, kit.StreamedCall] = {}
    for piece in pieces:
        function = piece["function"] or piece["custom"]
        index, call_id, name = piece["index"].count, piece["id"].text, function["name"].text
        call = at_index.get(index)
        if call is None or _starts_another(call, piece, name):
            call = at_index[index] = kit.StreamedCall()
            calls.append(call)
        call.name, call.id = call.name or name, call.id or call_id
        call.pieces.append((function["arguments"] or function["input"]).shown)
    return [call.joined() for call in calls]


def _starts_another(call: kit.StreamedCall, piece: kit.Node, name: str) -> bool:
    """Some providers give all calls one index, or none; others repeat the name in each piece."""
    if not (name and call.name):
        return False
    if call.id and piece["id"].text:
        return piece["id"].text != call.id or name != call.name
    opens = piece["function"]["arguments"].shown.startswith("{")
    return name != call.name or (opens and call.pieces[-1].endswith("}"))


def _responses(call: kit.ParsedCall) -> kit.Meaning | None:
    if not re.search(r"/responses(/compact|/resp_[^/]+)?$", call.path):
        return None
    states = [event["response"] or event for event in call.events]
    model = _model(call, states)
    # Fetching a stored response costs nothing, but polling is how a background one arrives.
    is_answer = call.request.method == "POST" or any(state["background"].value for state in states)
    if not (model and is_answer):
        return None
    output = kit.last(state["output"] for state in states) or _streamed_output(call.events)
    answer = (part for item in output for part in _item_parts(item))
    usage = _usage(kit.last(state["usage"] for state in states))
    return kit.meaning(call.provider or "openai", model, _input(call.body), answer, usage)


def _input(body: kit.Node) -> Iterator[kit.Message]:
    yield from kit.turn("system", map(kit.block_text, body["instructions"]))
    # An answer's text and each of its calls are separate items, but one turn.
    answer: list[kit.Part] = []
    for item in body["input"]:
        kind, role = item["type"].text, item["role"].text
        if role == "assistant" or kind == "reasoning" or kind.endswith("_call"):
            answer += _item_parts(item)
            continue
        yield from kit.turn("assistant", answer)
        answer = []
        if kind.endswith("_output"):
            yield kit.tool_result(item["call_id"].text, map(kit.block_text, item["output"]))
        else:
            yield from kit.turn(role, map(kit.block_text, item["content"] or item))
    yield from kit.turn("assistant", answer)


def _item_parts(item: kit.Node) -> Iterator[kit.Part]:
    kind = item["type"].text
    if kind.endswith("_call"):
        name = item["name"].text or kind.removesuffix("_call")
        call_id = (item["call_id"] or item["id"]).text
        if item["input"]:
            yield kit.ToolCall(name, item["input"].value, call_id)
        elif arguments := item["arguments"] or item["action"] or item["operation"]:
            yield kit.tool_call(name, arguments, call_id)
        else:
            fields = {key: item[key].value for key in ("code", "queries") if item[key]}
            yield kit.ToolCall(name, fields, call_id)
    elif kind != "reasoning":
        yield from map(kit.block_text, item["content"])


def _streamed_output(events: list[kit.Node]) -> kit.Node:
    """For a stream that was cut off, or whose last event does not repeat the output."""
    items: dict[int, kit.Node] = {}
    pieces: defaultdict[int, list[str]] = defaultdict(list)
    for event in events:
        kind, index = event["type"].text, event["output_index"].count
        if kind in ("response.output_item.added", "response.output_item.done"):
            items[index] = event["item"]
            pieces.pop(index, None)
        elif kind in _DELTAS:
            pieces[index].append(event["delta"].text)
    for index, texts in pieces.items():
        started = items.get(index, kit.Node())
        fields = {key: started[key].value for key in ("type", "name", "call_id", "id")}
        text = "".join(texts)
        items[index] = kit.Node({**fields, "content": text, "arguments": text})
    return kit.Node([items[index].value for index in sorted(items)])


def _embeddings(call: kit.ParsedCall) -> kit.Meaning | None:
    """Each input is a message, and the answer has no text."""
    if not call.path.endswith("/embeddings") or not (model := _model(call, call.events)):
        return None
    usage = _usage(kit.last(reply["usage"] for reply in call.events))
    return kit.meaning(call.provider or "openai", model, kit.prompts(call.body["input"]), (), usage)


def _model(call: kit.ParsedCall, replies: list[kit.Node]) -> str:
    named = kit.last(reply["model"] for reply in replies).text or call.body["model"].text
    deployment = re.search("/deployments/([^/]+)/", call.path)
    return named or (deployment[1] if deployment else "")


def _bills(events: list[kit.Node]) -> Iterator[kit.Bill]:
    states = [event["response"] or event for event in events]
    counts = kit.last(each["usage"] or each["x_groq"]["usage"] for each in states)
    # Anthropic's counters have the same names as those of a response, but no total.
    if (counts["prompt_tokens"] or counts["total_tokens"]) and (usage := _usage(counts)):
        flavor = "chat" if counts["prompt_tokens"] else "responses"
        terms = {"service_tier": kit.last(each["service_tier"] for each in states).text}
        yield kit.Bill(usage, "openai", flavor, {"usage": counts.value}, terms=terms)


def _usage(counts: kit.Node) -> kit.Usage | None:
    total = counts["total_tokens"]
    given = counts["prompt_tokens"] or counts["input_tokens"]
    made = counts["completion_tokens"] or counts["output_tokens"]
    if not (given or made):
        return kit.Usage(total.count) if total else None
    given_details = counts["prompt_tokens_details"] or counts["input_tokens_details"]
    made_details = counts["completion_tokens_details"] or counts["output_tokens_details"]
    cached = given_details["cached_tokens"] or counts["prompt_cache_hit_tokens"]
    written = given_details["cache_write_tokens"] or counts["cache_creation_input_tokens"]
    # Gemini and xAI count reasoning in the total, but not in the completion.
    unlisted = max(total.count - given.count - made.count, 0)
    return kit.Usage(
        given.count,
        made.count + unlisted,
        cache_read_tokens=(cached or counts["cached_tokens"] or counts["num_cached_tokens"]).count,
        cache_write_tokens=written.count,
        reasoning_tokens=made_details["reasoning_tokens"].count or unlisted,
    )


PROVIDER = Provider(
    "openai",
    model_paths=(
        "/chat/completions(?:/|$)",
        r"/v\d\w*/(?:completions|embeddings|responses|moderations|realtime)(?:/|$)",
        r"/v\d\w*/(?:audio/(?:speech|transcriptions|translations)|images/(?:generations|edits))$",
    ),
    common_paths=("/completion", "/completions", "/embeddings", "/responses"),
    dialects=(_chat, _responses, _embeddings),
    keys=("OPENAI_API_KEY",),
    base_urls=dict.fromkeys(["OPENAI_BASE_URL", "OPENAI_API_BASE"], "https://api.openai.com/v1"),
    proxy_folder="openai",
    bills=_bills,
)
