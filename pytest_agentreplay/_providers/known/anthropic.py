"""Anthropic and its Messages API, which Vertex and Bedrock serve too."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

from ..._support import disk
from ..._support.model import Response
from .. import kit
from ..provider import IsSet, Login, Provider, configuration_folder

_PATH = r"/messages$|/anthropic/models/(?!count-tokens)([^/:]+):(?:streamR|r)awPredict$"
_US_ONLY = 1.1
"""Tokens cost that much more where `inference_geo` keeps a call in the United States."""
_FREE = """files skills environments memory_stores vaults tunnels user_profiles oauth
    organizations""".split()
_POINTER = """double_click hold_key key left_click left_click_drag left_mouse_down left_mouse_up
    middle_click mouse_move right_click screenshot scroll triple_click type wait zoom"""
_TOOLSETS = {
    "computer": f"{_POINTER} cursor_position".split(),
    "browser": f"""{_POINTER} close_tab file_upload find form_input get_page_text hover list_tabs
        javascript_exec navigate new_tab read_console read_network read_page scroll_to
        switch_tab""".split(),
}
_RUN_BY_ANTHROPIC = ("web_search_", "web_fetch_", "code_execution_", "tool_search_", "advisor_")
"""How the types of those tools begin."""
_Calls = list[tuple["kit.ToolCall", "kit.Json"]]
"""Tool calls, each with its block, whose input is still empty."""
_URL_VARIABLES = ("ANTHROPIC_BASE_URL", "ANTHROPIC_API_URL", "ANTHROPIC_API_BASE")


def _dialect(call: kit.ParsedCall) -> kit.Meaning | None:
    path = re.search(_PATH, call.path)
    if not path or call.request.method != "POST":
        return None
    body, events = call.body, call.events
    answered_by = kit.last((event["message"] or event)["model"] for event in events)
    model = answered_by.text or body["model"].text or path[1]
    if not model or (body and not body["messages"]):
        return None
    return read(call.provider or "anthropic", model, body, events)


def read(provider: str, model: str, body: kit.Node, events: list[kit.Node]) -> kit.Meaning:
    finish = kit.last((event["delta"] or event)["stop_reason"] for event in events).text
    kinds = {event["type"].text for event in events}
    # The first event of a stream has counts too, but hardly any output.
    details = kit.Details(finish, is_cut="message_start" in kinds and "message_delta" not in kinds)
    answer, usage = _answer(events), _usage(events)
    return kit.meaning(provider, model, _messages(body), answer, usage, details=details)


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


def _answer_part(block: kit.Node) -> kit.Part:
    if not block["type"].text.endswith("_tool_result"):
        return _part(block)
    found = (each["stdout"].text or kit.block_text(each) for each in block["content"])
    return kit.tool_result(block["tool_use_id"].text, found)


def _answer(events: list[kit.Node]) -> Iterator[kit.Part]:
    calls: dict[int, kit.StreamedCall] = {}
    for event in events:
        yield from map(_answer_part, (event["message"] or event)["content"])
        index, block, delta = event["index"].count, event["content_block"], event["delta"]
        if block["type"].text.endswith("tool_use"):
            calls[index] = kit.StreamedCall(block["name"].text, block["id"].text, block["input"])
        elif block:
            yield _answer_part(block)
        elif delta["partial_json"] and index in calls:
            calls[index].pieces.append(delta["partial_json"].text)
        else:
            yield delta["text"].text
    yield from (call.joined() for call in calls.values())


def _usage(events: list[kit.Node]) -> kit.Usage | None:
    usages = [bill.usage for bill in _bills(events)]
    return sum(usages, kit.Usage()) if usages else None


def usage_of(counts: kit.Node) -> kit.Usage:
    cached, written = counts["cache_read_input_tokens"], counts["cache_creation_input_tokens"]
    return kit.Usage(
        counts["input_tokens"].count + cached.count + written.count,
        counts["output_tokens"].count,
        cache_read_tokens=cached.count,
        cache_write_tokens=written.count,
        reasoning_tokens=counts["output_tokens_details"]["thinking_tokens"].count,
    )


def _bills(events: list[kit.Node]) -> Iterator[kit.Bill]:
    """The counts at the top leave out compaction and advisors. The iterations have them all."""
    messages = [event["message"] or event for event in events]
    reports = [each["usage"] for each in messages if each["usage"]]
    if not reports:
        return
    latest = {name: value for each in reports for name, value in each.fields.items() if value}
    answered_by = kit.last(each["model"] for each in messages).text
    terms = {"speed": kit.Node(latest)["speed"].text}
    factor = _US_ONLY if kit.Node(latest)["inference_geo"].text == "us" else 1.0
    steps = [step.fields for step in kit.Node(latest)["iterations"] if step["type"]]
    of_the_whole = {name: latest.get(name) for name in ("server_tool_use", "output_tokens_details")}
    for fields in [*steps, of_the_whole] if steps else [latest]:
        counts = kit.Node({"input_tokens": 0, "output_tokens": 0} | fields)
        usage = usage_of(counts)
        model = "" if counts["model"].text == answered_by else counts["model"].text
        body = {"usage": counts.value}
        yield kit.Bill(usage, "anthropic", body=body, model=model, terms=terms, factor=factor)


def _chat(call: kit.ParsedCall) -> kit.Chat | None:
    def write(output: kit.Output) -> Response:
        if call.body["stream"].value or call.path.endswith(":streamRawPredict"):
            return kit.as_events(stream(call.body, output), named="type")
        return kit.as_json(whole(call.body, output))

    offered = None if call.body["mcp_servers"].value else tools(call.body)
    return kit.Chat("Anthropic's API", offered, write) if _dialect(call) else None


def tools(body: kit.Node) -> list[str]:
    return list(_offered(body))


def _offered(body: kit.Node) -> dict[str, kit.Json]:
    """For each tool's name, the fields that say what kind of call it takes."""
    offered: dict[str, kit.Json] = {}
    for tool in body["tools"]:
        kind, name = tool["type"].text, tool["name"].text
        family = kind.partition("_toolset_")[0]
        for member in () if name else _TOOLSETS.get(family, ()):
            offered.setdefault(member, {"type": "tool_use", "toolset_name": family})
        if name:
            is_theirs = kind.startswith(_RUN_BY_ANTHROPIC)
            offered[name] = {"type": "server_tool_use" if is_theirs else "tool_use"}
        if kind.startswith("code_execution_"):
            offered["bash_code_execution"] = {"type": "server_tool_use"}
    return offered


def _sorted_calls(body: kit.Node, output: kit.Output) -> tuple[_Calls, _Calls]:
    """Those that Anthropic runs, which come before the text, and those left to the caller."""
    offered, server = _offered(body), next(iter(body["mcp_servers"]), None)
    other = {"type": "tool_use"}
    if server:
        other = {"type": "mcp_tool_use", "server_name": server["name"].text}
    theirs: _Calls = []
    ours: _Calls = []
    for call in output.tool_calls:
        block = offered.get(call.name, other) | {"id": call.id, "name": call.name, "input": {}}
        (ours if block["type"] == "tool_use" else theirs).append((call, block))
    return theirs, ours


def _result(call: kit.ToolCall, block: kit.Json) -> kit.Json:
    """What a tool that Anthropic runs has found: nothing, or the call's `result`."""
    name, text = call.name, call.result or ""
    content: object
    if block["type"] == "mcp_tool_use":
        head = {"type": "mcp_tool_result", "tool_use_id": call.id, "is_error": False}
        return head | {"content": [{"type": "text", "text": text}]}
    if name == "web_search":
        content = []
    elif name == "web_fetch":
        source = {"type": "text", "media_type": "text/plain", "data": text}
        page = {"type": "document", "source": source}
        url = kit.Node(call.arguments)["url"].text
        content = {"type": "web_fetch_result", "url": url, "content": page}
    elif name == "advisor":
        content = {"type": "advisor_result", "text": text}
    elif name.startswith("tool_search"):
        name = "tool_search"
        content = {"type": "tool_search_tool_search_result", "tool_references": []}
    else:
        ran = {"stdout": text, "stderr": "", "return_code": 0, "content": []}
        content = {"type": f"{name}_result", **ran}
    return {"type": f"{name}_tool_result", "tool_use_id": call.id, "content": content}


def whole(body: kit.Node, output: kit.Output) -> kit.Json:
    theirs, ours = _sorted_calls(body, output)
    output = output.with_own_tools([call.name for call, _ in theirs])
    content: list[kit.Json] = []
    if output.reasoning:
        content += [{"type": "thinking", "thinking": output.reasoning, "signature": kit.SIGNATURE}]
    for call, block in theirs:
        content += [block | {"input": kit.arguments_object(call)}, _result(call, block)]
    if output.text:
        content += [{"type": "text", "text": output.text}]
    content += [block | {"input": kit.arguments_object(call)} for call, block in ours]
    return _begun(output) | _stop(output) | {"content": content, "usage": _counts(output)}


def stream(body: kit.Node, output: kit.Output) -> Iterator[kit.Json]:
    def deltas(kind: str, field: str, text: str) -> list[kit.Json]:
        return [{"type": f"{kind}_delta", field: piece} for piece in kit.pieces(text)]

    def arguments(call: kit.ToolCall) -> list[kit.Json]:
        return deltas("input_json", "partial_json", kit.arguments_text(call))

    theirs, ours = _sorted_calls(body, output)
    output = output.with_own_tools([call.name for call, _ in theirs])
    blocks: list[tuple[kit.Json, list[kit.Json]]] = []
    if output.reasoning:
        signed = {"type": "signature_delta", "signature": kit.SIGNATURE}
        thoughts = [*deltas("thinking", "thinking", output.reasoning), signed]
        blocks.append(({"type": "thinking", "thinking": "", "signature": ""}, thoughts))
    for call, block in theirs:
        blocks += [(block, arguments(call)), (_result(call, block), [])]
    if output.text:
        blocks.append(({"type": "text", "text": ""}, deltas("text", "text", output.text)))
    blocks += [(block, arguments(call)) for call, block in ours]
    yield {"type": "message_start", "message": _begun(output)}
    for index, (empty, pieces) in enumerate(blocks):
        yield {"type": "content_block_start", "index": index, "content_block": empty}
        yield from ({"type": "content_block_delta", "index": index, "delta": d} for d in pieces)
        yield {"type": "content_block_stop", "index": index}
    yield {"type": "message_delta", "delta": _stop(output), "usage": _counts(output)}
    yield {"type": "message_stop"}


def _begun(output: kit.Output) -> kit.Json:
    message = {"id": f"msg_{output.id}", "type": "message", "role": "assistant", "content": []}
    counts = _counts(output) | {"output_tokens": 0}
    counts.pop("output_tokens_details", None)
    unfinished = dict.fromkeys(["stop_reason", "stop_sequence"])
    return message | unfinished | {"model": output.model, "usage": counts}


def _stop(output: kit.Output) -> kit.Json:
    reason = output.ending("end_turn", "tool_use", "max_tokens", "refusal")
    return {"stop_reason": reason, "stop_sequence": None}


def _counts(output: kit.Output) -> kit.Json:
    usage = output.usage
    return {
        "input_tokens": output.uncached_tokens,
        "cache_creation_input_tokens": usage.cache_write_tokens,
        "cache_read_input_tokens": usage.cache_read_tokens,
        "output_tokens": usage.output_tokens,
        **kit.filled(output_tokens_details=kit.filled(thinking_tokens=usage.reasoning_tokens)),
    }


def _set_up_elsewhere(is_set: IsSet, may_record: bool) -> Iterator[str]:
    folder = os.environ.get("ANTHROPIC_CONFIG_DIR") or configuration_folder("anthropic")
    has_login = disk.is_folder(os.path.join(folder, "configs"))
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
    sdk_agents=("Anthropic", "AsyncAnthropic"),
    unread_paths=(r"/v\d\w*/(?:deployments|dreams)(?:/|$)",),
    free_paths=(
        rf"/v\d\w*/(?:{'|'.join(_FREE)})(?:/|$)",
        r"/v\d\w*/agents/[^/]+/archive$",
        r"/count_tokens$|/count-tokens:rawPredict$",
        r"anthropic\.com/api/",  # What Claude Code reports of itself.
    ),
    dialects=(_dialect,),
    chats=(_chat,),
    keys=("ANTHROPIC_API_KEY",),
    other_keys=("ANTHROPIC_AUTH_TOKEN",),
    base_urls=dict.fromkeys(_URL_VARIABLES, "https://api.anthropic.com"),
    set_up_elsewhere=_set_up_elsewhere,
    logins=(Login("api.anthropic.com/v1/oauth/token"),),
    proxy_folder="anthropic",
    key_header=_key_header,
    bills=_bills,
)
