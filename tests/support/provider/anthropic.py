"""Anthropic's Messages API, also as Vertex serves it."""

from tests.support.provider.conversation import (
    Conversation,
    Endpoint,
    deltas,
    parts_of,
    text_of,
    texts_of,
)
from tests.support.provider.exchange import Raw, event_stream, to_json


def read(request):
    body = request.json
    messages = body.get("messages", [])
    results = [text_of(part.get("content")) for part in parts_of(messages) if "tool_use_id" in part]
    tools = [tool["name"] for tool in body.get("tools") or () if "name" in tool]
    return Conversation(texts_of(messages, "user"), results, tools)


def message(request, answer, number):
    content = [{"type": "text", "text": answer.text}] if answer.text else []
    content += [
        {"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments}
        for call in answer.tool_calls
    ]
    return {
        "id": f"msg_{number}",
        "type": "message",
        "role": "assistant",
        "model": request.json.get("model", "claude"),
        "content": content,
        "stop_reason": "tool_use" if answer.tool_calls else "end_turn",
        "stop_sequence": None,
        "usage": {
            "input_tokens": answer.input_tokens,
            "cache_creation_input_tokens": 0,
            "cache_read_input_tokens": 0,
            "output_tokens": answer.output_tokens,
        },
    }


def events(whole):
    usage = {**whole["usage"], "output_tokens": 1}
    begun = {**whole, "content": [], "stop_reason": None, "usage": usage}
    yield {"type": "message_start", "message": begun}
    for index, block in enumerate(whole["content"]):
        if block["type"] == "text":
            empty, kind, key, text = {"text": ""}, "text_delta", "text", block["text"]
        else:
            empty, kind, key = {"input": {}}, "input_json_delta", "partial_json"
            text = to_json(block["input"])
        yield {"type": "content_block_start", "index": index, "content_block": block | empty}
        for piece in deltas(text):
            delta = {"type": kind, key: piece}
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    yield {
        "type": "message_delta",
        "delta": {"stop_reason": whole["stop_reason"], "stop_sequence": None},
        "usage": {"output_tokens": whole["usage"]["output_tokens"]},
    }
    yield {"type": "message_stop"}


def write(request, answer, number):
    whole = message(request, answer, number)
    if request.json.get("stream"):
        return event_stream(events(whole), named=True)
    return Raw(body=whole)


def write_count(request, answer, number):
    return Raw(body={"input_tokens": answer.input_tokens})


ENDPOINTS = [
    Endpoint("/v1/messages|:rawPredict|:streamRawPredict", read, write),
    Endpoint("/v1/messages/count_tokens", read, write_count),
]
