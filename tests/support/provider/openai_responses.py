"""OpenAI's Responses API."""

from tests.support.provider.conversation import Conversation, Endpoint, deltas, text_of, texts_of
from tests.support.provider.exchange import Raw, event_stream
from tests.support.provider.openai import CREATED


def read(request):
    body = request.json
    items = body.get("input", [])
    if isinstance(items, str):
        items = [{"role": "user", "content": items}]
    results = [text_of(i["output"]) for i in items if i.get("type") == "function_call_output"]
    tools = [tool["name"] for tool in body.get("tools") or () if "name" in tool]
    return Conversation(texts_of(items, "user"), results, tools)


def write(request, answer, number):
    body = request.json
    response = {
        "id": f"resp_{number}",
        "object": "response",
        "created_at": CREATED,
        "status": "completed",
        "error": None,
        "incomplete_details": None,
        "model": body.get("model", "model"),
        "output": list(_items(answer, number)),
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": {
            "input_tokens": answer.input_tokens,
            "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
            "output_tokens": answer.output_tokens,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": answer.total_tokens,
        },
    }
    if not body.get("stream"):
        return Raw(body=response)
    events = [
        {"type": f"response.{kind}", "sequence_number": position, **fields}
        for position, (kind, fields) in enumerate(_events(response))
    ]
    return event_stream(events, named=True)


def _items(answer, number):
    if answer.text:
        part = {"type": "output_text", "text": answer.text, "annotations": [], "logprobs": []}
        yield {
            "type": "message",
            "id": f"msg_{number}",
            "status": "completed",
            "role": "assistant",
            "content": [part],
        }
    for call in answer.tool_calls:
        yield {
            "type": "function_call",
            "id": f"fc_{call.id}",
            "status": "completed",
            "call_id": call.id,
            "name": call.name,
            "arguments": call.arguments_json,
        }


def _events(response):
    begun = {"response": {**response, "status": "in_progress", "output": [], "usage": None}}
    yield "created", begun
    yield "in_progress", begun
    for index, item in enumerate(response["output"]):
        is_text = item["type"] == "message"
        empty = {**item, "status": "in_progress"} | (
            {"content": []} if is_text else {"arguments": ""}
        )
        place = {"item_id": item["id"], "output_index": index}
        yield "output_item.added", {"output_index": index, "item": empty}
        yield from (_text_events if is_text else _argument_events)(item, place)
        yield "output_item.done", {"output_index": index, "item": item}
    yield "completed", {"response": response}


def _text_events(item, place):
    [part] = item["content"]
    place = {**place, "content_index": 0}
    yield "content_part.added", {**place, "part": {**part, "text": ""}}
    for piece in deltas(part["text"]):
        yield "output_text.delta", {**place, "delta": piece, "logprobs": []}
    yield "output_text.done", {**place, "text": part["text"], "logprobs": []}
    yield "content_part.done", {**place, "part": part}


def _argument_events(item, place):
    for piece in deltas(item["arguments"]):
        yield "function_call_arguments.delta", {**place, "delta": piece}
    whole = {"name": item["name"], "arguments": item["arguments"]}
    yield "function_call_arguments.done", {**place, **whole}


ENDPOINTS = [Endpoint("/responses", read, write)]
