"""Mistral's conversations, which keep their history and may run tools at the provider."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import partial

from ..._support.model import Response
from .. import kit
from ..provider import Provider

_PATH = r"/v\d\w*/conversations(?:/([^/]+)(?:/restart)?)?$"
_CALLS = ("function.call", "tool.execution")


def _dialect(call: kit.ParsedCall) -> kit.Meaning | None:
    if not re.search(_PATH, call.path) or call.request.method != "POST":
        return None
    # OpenAI has conversations at the same path, which only store items.
    if not (call.body["inputs"] or call.body["tool_confirmations"] or call.provider == "mistral"):
        return None
    entries = [entry for event in call.events for entry in event["outputs"] or event]
    model = kit.last(each["model"] for each in (call.body, *entries)).text
    usage = _usage(_counts(call.events))
    # An answer gives no reason for its end, and only a whole one has counts.
    details = kit.Details("stop" if usage else "")
    answer = _answer(entries)
    return kit.meaning("mistral", model, _messages(call.body), answer, usage, details=details)


def _messages(body: kit.Node) -> Iterator[kit.Message]:
    yield from kit.turn("system", [body["instructions"].text])
    for entry in body["inputs"]:
        if entry["result"]:
            yield kit.tool_result(entry["tool_call_id"].text, [entry["result"].shown])
        elif entry["arguments"] or entry["next_agent_id"]:
            yield from kit.turn("assistant", _answer([entry]))
        else:
            yield from kit.turn(entry["role"].text, map(kit.block_text, entry["content"] or entry))


def _answer(entries: list[kit.Node]) -> Iterator[kit.Part]:
    """A stream has each entry in pieces, whose type is that of the entry and one more word."""
    calls: dict[str, kit.StreamedCall] = {}
    for number, entry in enumerate(entries):
        kind, name = entry["type"].text, (entry["tool_call_id"] or entry["id"]).text
        if kind.startswith(_CALLS) or entry["arguments"]:
            call = calls.setdefault(name or str(number), kit.StreamedCall(entry["name"].text, name))
            call.pieces.append(entry["arguments"].shown)
        elif entry["next_agent_id"]:
            to = kit.Node({"agent": entry["next_agent_name"].text})
            calls[name or str(number)] = kit.StreamedCall("handoff", name, to)
        else:
            blocks = (each for each in entry["content"] if each["type"].text != "tool_reference")
            yield from map(kit.block_text, blocks)
    yield from (call.joined() for call in calls.values())


def _counts(events: list[kit.Node]) -> kit.Node:
    return kit.last(event["usage"] for event in events)


def _usage(counts: kit.Node) -> kit.Usage | None:
    if not counts:
        return None
    given = counts["prompt_tokens"].count + counts["connector_tokens"].count
    return kit.Usage(given, counts["completion_tokens"].count)


def _bills(events: list[kit.Node]) -> Iterator[kit.Bill]:
    counts = _counts(events)
    if counts["connectors"].value and (usage := _usage(counts)):
        yield kit.Bill(usage, fees={"connectors": 1})


# Writing an answer


def _chat(call: kit.ParsedCall) -> kit.Chat | None:
    path = re.search(_PATH, call.path)
    if not (path and _dialect(call)):
        return None
    names = [(tool["function"]["name"] or tool["type"]).text for tool in call.body["tools"]]
    are_unknown = path[1] or call.body["agent_id"]  # The provider has kept them.
    write = partial(_write, call.body, path[1])
    return kit.Chat("Mistral's conversations API", None if are_unknown else names, write)


def _write(body: kit.Node, conversation: str | None, output: kit.Output) -> Response:
    output.reject("length", "refusal", "reasoning")
    output.reject("cache_read_tokens", "cache_write_tokens", "reasoning_tokens")
    own = [tool["type"].text for tool in body["tools"]]
    theirs: list[kit.Json] = []
    ours: list[kit.Json] = []
    for call in output.tool_calls:
        entry = {"id": call.id, "name": call.name, "arguments": kit.arguments_text(call)}
        if call.name in own:
            theirs.append({"type": "tool.execution", **entry})
        else:
            ours.append({"type": "function.call", "tool_call_id": call.id, **entry})
    message = {"type": "message.output", "id": f"msg_{output.id}", "model": output.model}
    texts = [message | {"content": output.text}] if output.text or not output.tool_calls else []
    entries, usage = [*theirs, *texts, *ours], output.usage
    counts = {"prompt_tokens": usage.input_tokens, "completion_tokens": usage.output_tokens}
    counts["total_tokens"] = usage.total_tokens
    head = {"conversation_id": conversation or f"conv_{output.id}"}
    if not body["stream"].value:
        return kit.as_json({**head, "outputs": entries, "usage": counts})
    events = [
        {"type": "conversation.response.started", **head},
        *(event for index, entry in enumerate(entries) for event in _entry_events(index, entry)),
        {"type": "conversation.response.done", "usage": counts},
    ]
    return kit.as_events(events, named="type")


def _entry_events(index: int, entry: kit.Json) -> Iterator[kit.Json]:
    kind, placed = entry["type"], entry | {"output_index": index}
    if kind == "tool.execution":
        yield placed | {"type": f"{kind}.started"}
        yield {"type": f"{kind}.done", "id": entry["id"], "name": entry["name"]}
        return
    field = "content" if kind == "message.output" else "arguments"
    for piece in kit.pieces(entry[field]) or [""]:
        yield placed | {"type": f"{kind}.delta", field: piece}


PROVIDER = Provider(
    "mistral conversations",
    common_paths=("/conversations",),
    sdk_paths=(_PATH,),
    dialects=(_dialect,),
    chats=(_chat,),
    bills=_bills,
)
