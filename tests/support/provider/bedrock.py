"""Bedrock's Converse API, and InvokeModel with Anthropic's bodies."""

import base64
import struct
import zlib

from tests.support.provider import anthropic
from tests.support.provider.conversation import (
    Conversation,
    Endpoint,
    deltas,
    parts_of,
    texts_of,
)
from tests.support.provider.exchange import Raw, to_json

STRING_HEADER = 7


def frame(kind, payload):
    """One event stream message: lengths, their checksum, headers, payload, whole checksum."""
    fields = {":event-type": kind, ":content-type": "application/json", ":message-type": "event"}
    headers = b"".join(
        bytes([len(name)])
        + name.encode()
        + struct.pack(">BH", STRING_HEADER, len(value))
        + value.encode()
        for name, value in fields.items()
    )
    body = to_json(payload).encode()
    lengths = struct.pack(">II", 16 + len(headers) + len(body), len(headers))
    return _checksummed(_checksummed(lengths) + headers + body)


def _checksummed(data):
    return data + struct.pack(">I", zlib.crc32(data))


def _frames(events):
    chunks = [frame(kind, payload) for kind, payload in events]
    return Raw(chunks=chunks, headers={"content-type": "application/vnd.amazon.eventstream"})


def read_converse(request):
    body = request.json
    messages = body.get("messages", [])
    results = [
        "".join(
            item["text"] if "text" in item else to_json(item.get("json"))
            for item in part["toolResult"]["content"]
        )
        for part in parts_of(messages)
        if "toolResult" in part
    ]
    offered = body.get("toolConfig", {}).get("tools", ())
    tools = [tool["toolSpec"]["name"] for tool in offered if "toolSpec" in tool]
    return Conversation(texts_of(messages, "user"), results, tools)


def _stop(answer):
    return {"stopReason": "tool_use" if answer.tool_calls else "end_turn"}


def _metadata(answer):
    usage = {
        "inputTokens": answer.input_tokens,
        "outputTokens": answer.output_tokens,
        "totalTokens": answer.total_tokens,
    }
    return {"usage": usage, "metrics": {"latencyMs": 1}}


def write_converse(request, answer, number):
    content = [{"text": answer.text}] if answer.text else []
    content += [
        {"toolUse": {"toolUseId": call.id, "name": call.name, "input": call.arguments}}
        for call in answer.tool_calls
    ]
    output = {"message": {"role": "assistant", "content": content}}
    return Raw(body={"output": output, **_stop(answer), **_metadata(answer)})


def _converse_events(answer):
    yield "messageStart", {"role": "assistant"}
    if answer.text:
        for piece in deltas(answer.text):
            yield "contentBlockDelta", {"contentBlockIndex": 0, "delta": {"text": piece}}
        yield "contentBlockStop", {"contentBlockIndex": 0}
    for index, call in enumerate(answer.tool_calls, 1 if answer.text else 0):
        place = {"contentBlockIndex": index}
        start = {"toolUse": {"toolUseId": call.id, "name": call.name}}
        yield "contentBlockStart", {**place, "start": start}
        for piece in deltas(call.arguments_json):
            yield "contentBlockDelta", {**place, "delta": {"toolUse": {"input": piece}}}
        yield "contentBlockStop", place
    yield "messageStop", _stop(answer)
    yield "metadata", _metadata(answer)


def write_converse_stream(request, answer, number):
    return _frames(_converse_events(answer))


def write_invoke_stream(request, answer, number):
    events = anthropic.events(anthropic.message(request, answer, number))
    encoded = (base64.b64encode(to_json(event).encode()).decode() for event in events)
    return _frames(("chunk", {"bytes": text}) for text in encoded)


ENDPOINTS = [
    Endpoint("/model/.+/converse", read_converse, write_converse),
    Endpoint("/model/.+/converse-stream", read_converse, write_converse_stream),
    Endpoint("/model/.+/invoke", anthropic.read, anthropic.write),
    Endpoint("/model/.+/invoke-with-response-stream", anthropic.read, write_invoke_stream),
]
