"""OpenAI with its chat and embeddings, which most other providers offer too."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from ..._support.model import Response
from .. import kit
from ..provider import Provider

_FREE = """files uploads containers vector_stores conversations/[^/]+/items skills vaults
    webhook_endpoints organization assistants traces""".split()


def _completions(call: kit.ParsedCall) -> kit.Meaning | None:
    if not call.path.endswith("/completions") or call.request.method != "POST":
        return None
    body, replies = call.body, call.events
    # An imported cassette may have kept no request body.
    if not (body["messages"] or body["prompt"] or any(reply["choices"] for reply in replies)):
        return None
    return read(call.provider or "openai", model_of(call, replies), body, replies)


def read(provider: str, model: str, body: kit.Node, replies: list[kit.Node]) -> kit.Meaning:
    counts = kit.last(reply["usage"] or reply["x_groq"]["usage"] for reply in replies)
    conversation = [*messages(body["messages"]), *kit.prompts(body["prompt"])]
    choices = kit.by_choice(choice for reply in replies for choice in reply["choices"])
    firsts, (first, *others) = choices[0], map(_answer, choices)
    is_refusal = any((each["delta"] or each["message"])["refusal"].text for each in firsts)
    finish = "refusal" if is_refusal else kit.last(each["finish_reason"] for each in firsts).text
    details = kit.Details(finish)
    return kit.meaning(provider, model, conversation, first, usage_of(counts), others, details)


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
    older_form = message["function_call"]
    if any(older_form.fields.values()):  # Snowflake sends an empty one with every answer.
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
    # Groq tells of the tools that it has run itself, and in a stream it tells twice.
    messages = (choice["delta"] or choice["message"] for choice in parts_of_choice)
    run = {tool["index"].count: tool for each in messages for tool in each["executed_tools"]}
    for tool in run.values():
        yield kit.tool_call((tool["name"] or tool["type"]).text, tool["arguments"])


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


def _embeddings(call: kit.ParsedCall) -> kit.Meaning | None:
    """Each input is a message, and the answer has no text."""
    model = model_of(call, call.events) if call.path.endswith("/embeddings") else ""
    if not model:
        return None
    usage = usage_of(kit.last(reply["usage"] for reply in call.events))
    return kit.meaning(call.provider or "openai", model, kit.prompts(call.body["input"]), (), usage)


def model_of(call: kit.ParsedCall, replies: list[kit.Node]) -> str:
    named = kit.last(reply["model"] for reply in replies).text or call.body["model"].text
    deployment = re.search("/deployments/([^/]+)/", call.path)
    return named or (deployment[1] if deployment else "")


def _bills(events: list[kit.Node]) -> Iterator[kit.Bill]:
    states = [event["response"] or event for event in events]
    counts = kit.last(each["usage"] or each["x_groq"]["usage"] for each in states)
    if counts["prompt_tokens"] and (usage := usage_of(counts)):
        terms = {"service_tier": kit.last(each["service_tier"] for each in states).text}
        yield kit.Bill(usage, "openai", "chat", {"usage": counts.value}, terms=terms)


def usage_of(counts: kit.Node) -> kit.Usage | None:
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


# Writing a chat completion


class Variant(NamedTuple):
    """The way in which another provider speaks the chat dialect."""

    api: str = "OpenAI's chat API"
    lacks: tuple[str, ...] = ()
    respell: Callable[[kit.Json], kit.Json] = dict
    """It is given each message and each delta."""


def chat_to_answer(call: kit.ParsedCall, variant: Variant | None = None) -> kit.Chat | None:
    if not call.path.endswith("/completions"):
        return None
    if call.body["messages"]:
        api = (variant or Variant()).api
        return kit.Chat(api, tools(call.body), partial(_write_chat, call, variant))
    is_for_a_model = call.body["prompt"] and model_of(call, [])
    write = partial(_write_text, call.body)
    return kit.Chat("OpenAI's completions API", (), write) if is_for_a_model else None


def tools(body: kit.Node) -> list[str]:
    offered = (*body["tools"], *body["functions"])
    return [(tool["function"] or tool["custom"] or tool)["name"].text for tool in offered]


def _write_chat(call: kit.ParsedCall, variant: Variant | None, output: kit.Output) -> Response:
    # The others send each tool call whole, and their usage without being asked.
    is_openai = variant is None and call.provider in ("", "azure")
    is_stream, variant = call.body["stream"].value, variant or Variant()
    output.reject(*variant.lacks)
    *events, end = chunks(call, output, is_openai) if is_stream else [completion(call, output)]
    for event in *events, end:
        choice, field = event["choices"][0], "delta" if is_stream else "message"
        choice[field] = variant.respell(choice[field])
    if not is_stream:
        return kit.as_json(end)
    if call.body["stream_options"]["include_usage"].value:
        events += [end | {"usage": None}, end | {"choices": []}]
    else:
        events.append(end | {"usage": None} if is_openai else end)
    return kit.as_events(events, done=True)


def completion(call: kit.ParsedCall, output: kit.Output) -> kit.Json:
    message, reason = _chat_message(call, output)
    choice = {"index": 0, "message": message, "logprobs": None, "finish_reason": reason}
    return _head(output, "chat.completion") | {"choices": [choice], "usage": _chat_counts(output)}


def chunks(
    call: kit.ParsedCall, output: kit.Output, splits_calls: bool = False
) -> Iterator[kit.Json]:
    """The events of a streamed reply. The last one has the usage."""

    def chunk(delta: kit.Json, reason: str | None = None) -> kit.Json:
        choice = {"index": 0, "delta": delta, "logprobs": None, "finish_reason": reason}
        return _head(output, "chat.completion.chunk") | {"choices": [choice]}

    message, reason = _chat_message(call, output)
    is_text = message["content"] is not None
    yield chunk({"role": "assistant", "content": "" if is_text else None, "refusal": None})
    yield from (chunk(_reasoning(piece)) for piece in kit.pieces(output.reasoning))
    for piece in kit.pieces(output.text):
        yield chunk({"content" if is_text else "refusal": piece})
    for index, whole in enumerate(message.get("tool_calls", ())):
        kind, field = whole["type"], "input" if whole["type"] == "custom" else "arguments"
        first = whole | {kind: whole[kind] | {field: ""}} if splits_calls else whole
        yield chunk({"tool_calls": [{"index": index, **first}]})
        for piece in kit.pieces(whole[kind][field]) if splits_calls else ():
            yield chunk({"tool_calls": [{"index": index, kind: {field: piece}}]})
    if older_form := message.get("function_call"):
        yield chunk({"function_call": older_form})
    yield chunk({}, reason) | {"usage": _chat_counts(output)}


def _chat_message(call: kit.ParsedCall, output: kit.Output) -> tuple[kit.Json, str]:
    """A reply's message, and its reason to finish. A refusal without words is that of a filter."""
    refusal = output.text if output.finish == "refusal" else ""
    content = None if refusal or (output.tool_calls and not output.text) else output.text
    message: kit.Json = {"role": "assistant", "content": content, "refusal": refusal or None}
    message |= _reasoning(output.reasoning)
    customs = {tool["custom"]["name"].text for tool in call.body["tools"]}
    calls = [
        _custom_call(each)
        if each.name in customs
        else function_call(each, kit.arguments_text(each))
        for each in output.tool_calls
    ]
    field = "function_call" if calls and call.body["functions"] else "tool_calls"
    if field == "function_call" and calls[1:]:
        raise kit.CannotWrite("several tool calls, where the request has `functions`")
    if calls:
        message[field] = calls if field == "tool_calls" else calls[0]["function"]
    return message, output.ending("stop", field, "length", "stop" if refusal else "content_filter")


def _custom_call(call: kit.ToolCall) -> kit.Json:
    custom = {"name": call.name, "input": kit.arguments_text(call)}
    return {"id": call.id, "type": "custom", "custom": custom}


def function_call(call: kit.ToolCall, arguments: object) -> kit.Json:
    function = {"name": call.name, "arguments": arguments}
    return {"id": call.id, "type": "function", "function": function}


def _reasoning(text: str) -> kit.Json:
    """OpenAI itself shows none in this API, and the others have two names for it."""
    return kit.filled(reasoning_content=text, reasoning=text)


def _write_text(body: kit.Node, output: kit.Output) -> Response:
    def part(text: str, reason: str | None = None) -> kit.Json:
        choice = {"index": 0, "text": text, "logprobs": None, "finish_reason": reason}
        return _head(output, "text_completion") | {"choices": [choice]}

    output.reject("tool_calls", "reasoning")
    reason = output.ending("stop", "", "length", "content_filter")
    counts = {"usage": _chat_counts(output)}
    if not body["stream"].value:
        return kit.as_json(part(output.text, reason) | counts)
    events = [*map(part, kit.pieces(output.text)), part("", reason)]
    if body["stream_options"]["include_usage"].value:
        events.append(part("") | counts | {"choices": []})
    return kit.as_events(events, done=True)


def _head(output: kit.Output, kind: str) -> kit.Json:
    name = f"chatcmpl-{output.id}"
    return {"id": name, "object": kind, "created": kit.CREATED, "model": output.model}


def _chat_counts(output: kit.Output) -> kit.Json:
    return counts_of(output.usage, "prompt", "completion")


def counts_of(usage: kit.Usage, given: str, made: str) -> kit.Json:
    cache = {"cached_tokens": usage.cache_read_tokens}
    return {
        f"{given}_tokens": usage.input_tokens,
        f"{given}_tokens_details": cache | {"cache_write_tokens": usage.cache_write_tokens},
        f"{made}_tokens": usage.output_tokens,
        f"{made}_tokens_details": {"reasoning_tokens": usage.reasoning_tokens},
        "total_tokens": usage.total_tokens,
    }


PROVIDER = Provider(
    "openai",
    model_paths=(
        "/chat/completions(?:/|$)",
        r"/v\d\w*/(?:completions|embeddings|responses|moderations|realtime)(?:/|$)",
        r"/v\d\w*/(?:audio/(?:speech|transcriptions|translations)|images/(?:generations|edits))$",
    ),
    common_paths=("/completion", "/completions", "/embeddings", "/responses"),
    api_hosts=r"(?:^|\.)api\.openai\.com$",
    sdk_agents=("OpenAI/", "AsyncOpenAI/", "AzureOpenAI/", "AsyncAzureOpenAI/", "Agents/"),
    unread_paths=(r"/v\d\w*/(?:batches|threads|evals|videos|agents/sessions)(?:/|$)",),
    free_paths=(
        rf"/(?:v\d\w*|openai)/(?:{'|'.join(_FREE)})(?:/|$)",
        r"/v\d\w*/threads(?:/(?!runs$)[^/]+(?:/messages(?:/[^/]+)?)?)?$",
        r"/v\d\w*/agents(?:/(?!sessions$|completions$)[^/]+)?$",
        r"openai\.(?:azure\.)?com/(?:openai/)?v1/(?:conversations(?:/[^/]+)?|moderations)$",
        "/(?:input_tokens|realtime/(?:client_secrets|(?:transcription_)?sessions))$",
    ),
    toolless_paths=(r"/(?:embeddings|moderations)$", r"/(?:audio|images|videos)(?:/\w+)?$"),
    dialects=(_completions, _embeddings),
    chats=(chat_to_answer,),
    keys=("OPENAI_API_KEY",),
    base_urls=dict.fromkeys(["OPENAI_BASE_URL", "OPENAI_API_BASE"], "https://api.openai.com/v1"),
    proxy_folder="openai",
    bills=_bills,
)
