"""Anthropic and its Messages API, which Vertex and Bedrock serve too."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

from .. import kit
from ..provider import IsSet, Login, Provider, configuration_folder

_PATH = r"/messages$|/anthropic/models/(?!count-tokens)([^/:]+):(?:streamR|r)awPredict$"
_URL_VARIABLES = ("ANTHROPIC_BASE_URL", "ANTHROPIC_API_URL", "ANTHROPIC_API_BASE")


def _dialect(call: kit.ParsedCall) -> kit.Meaning | None:
    if not (path := re.search(_PATH, call.path)) or call.request.method != "POST":
        return None
    body, events = call.body, call.events
    answered_by = kit.last((event["message"] or event)["model"] for event in events)
    model = answered_by.text or body["model"].text or path[1]
    if not model or (body and not body["messages"]):
        return None
    return read(call.provider or "anthropic", model, body, events)


def read(provider: str, model: str, body: kit.Node, events: list[kit.Node]) -> kit.Meaning:
    return kit.meaning(provider, model, _messages(body), _answer(events), _usage(events))


def _messages(body: kit.Node) -> Iterator[kit.Message]:
    yield from kit.turn("system", map(kit.block_text, body["system"]))
    for message in body["messages"]:
        yield from kit.turn(message["role"].text, map(_part, message["content"]))


def _part(block: kit.Node) -> kit.Part:
    kind = block["type"].text
    if kind.endswith("tool_use"):
        return kit.tool_call(block["name"].text, block["input"], block["id"].text)
    if kind == "tool_result":
        return kit.tool_result(block["tool_use_id"].text, map(kit.block_text, block["content"]))
    # What the provider's own tools found is neither the answer nor a turn.
    return "" if kind.endswith("_tool_result") else kit.block_text(block)


def _answer(events: list[kit.Node]) -> Iterator[kit.Part]:
    calls: dict[int, kit.StreamedCall] = {}
    for event in events:
        yield from map(_part, (event["message"] or event)["content"])
        index, block, delta = event["index"].count, event["content_block"], event["delta"]
        if block["type"].text.endswith("tool_use"):
            calls[index] = kit.StreamedCall(block["name"].text, block["id"].text, block["input"])
        elif block:
            yield _part(block)
        elif delta["partial_json"] and index in calls:
            calls[index].pieces.append(delta["partial_json"].text)
        else:
            yield delta["text"].text
    yield from (call.joined() for call in calls.values())


def _usage(events: list[kit.Node]) -> kit.Usage | None:
    usages = [bill.usage for bill in _bills(events)]
    return sum(usages, kit.Usage()) if usages else None


def _bills(events: list[kit.Node]) -> Iterator[kit.Bill]:
    """The counts at the top leave out compaction and advisors. The iterations have them all."""
    messages = [event["message"] or event for event in events]
    if not (reports := [each["usage"] for each in messages if each["usage"]]):
        return
    latest = {name: value for each in reports for name, value in each.fields.items() if value}
    answered_by = kit.last(each["model"] for each in messages).text
    terms = {"speed": kit.Node(latest)["speed"].text}
    steps = [step.fields for step in kit.Node(latest)["iterations"] if step["type"]]
    of_the_whole = {name: latest.get(name) for name in ("server_tool_use", "output_tokens_details")}
    for fields in [*steps, of_the_whole] if steps else [latest]:
        counts = kit.Node({"input_tokens": 0, "output_tokens": 0} | fields)
        cached, written = counts["cache_read_input_tokens"], counts["cache_creation_input_tokens"]
        usage = kit.Usage(
            counts["input_tokens"].count + cached.count + written.count,
            counts["output_tokens"].count,
            cache_read_tokens=cached.count,
            cache_write_tokens=written.count,
            reasoning_tokens=counts["output_tokens_details"]["thinking_tokens"].count,
        )
        model = "" if counts["model"].text == answered_by else counts["model"].text
        yield kit.Bill(usage, "anthropic", body={"usage": counts.value}, model=model, terms=terms)


def _set_up_elsewhere(is_set: IsSet, may_record: bool) -> Iterator[str]:
    folder = os.environ.get("ANTHROPIC_CONFIG_DIR") or configuration_folder("anthropic")
    has_login = os.path.isdir(os.path.join(folder, "configs"))
    if may_record and (has_login or is_set("ANTHROPIC_PROFILE", "ANTHROPIC_FEDERATION_RULE_ID")):
        yield "ANTHROPIC_API_KEY"


def _key_header(variable: str, key: str) -> dict[str, str]:
    is_token = variable == "ANTHROPIC_AUTH_TOKEN"
    return {"authorization": f"Bearer {key}"} if is_token else {"x-api-key": key}


PROVIDER = Provider(
    "anthropic",
    domains=("anthropic.com",),
    model_paths=(r"/v\d\w*/messages/(?:count_tokens|batches)",),
    common_paths=("/messages",),
    dialects=(_dialect,),
    keys=("ANTHROPIC_API_KEY",),
    other_keys=("ANTHROPIC_AUTH_TOKEN",),
    base_urls=dict.fromkeys(_URL_VARIABLES, "https://api.anthropic.com"),
    set_up_elsewhere=_set_up_elsewhere,
    logins=(Login("api.anthropic.com/v1/oauth/token"),),
    proxy_folder="anthropic",
    key_header=_key_header,
    litellm_host="api.anthropic.com",
    bills=_bills,
)
