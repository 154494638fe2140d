"""Gemini, on the developer API and on Vertex."""

from tests.support.provider.conversation import Conversation, Endpoint, deltas, parts_of, texts_of
from tests.support.provider.exchange import Raw, to_json


def read(request):
    body = request.json
    contents = [{"role": "user", **content} for content in body.get("contents", [])]
    results = [
        to_json(result["response"])
        for part in parts_of(contents, "parts")
        if (result := part.get("functionResponse") or part.get("function_response"))
    ]
    tools = [
        function["name"]
        for tool in body.get("tools") or ()
        for function in tool.get("functionDeclarations") or tool.get("function_declarations", ())
    ]
    return Conversation(texts_of(contents, "user", "parts"), results, tools)


def _response(request, answer, number, parts, *, last):
    candidate = {"content": {"role": "model", "parts": parts}, "index": 0}
    usage = {"promptTokenCount": answer.input_tokens, "totalTokenCount": answer.input_tokens}
    if last:
        candidate["finishReason"] = "STOP"
        usage |= {
            "candidatesTokenCount": answer.output_tokens,
            "totalTokenCount": answer.total_tokens,
        }
    return {
        "candidates": [candidate],
        "usageMetadata": usage,
        "modelVersion": request.path.rpartition("/")[2].partition(":")[0],
        "responseId": f"response-{number}",
    }


def _calls(answer):
    # Gemini sends a call whole and without an id, so frameworks make ids of their own.
    return [{"functionCall": {"name": c.name, "args": c.arguments}} for c in answer.tool_calls]


def write(request, answer, number):
    parts = ([{"text": answer.text}] if answer.text else []) + _calls(answer)
    return Raw(body=_response(request, answer, number, parts, last=True))


def write_stream(request, answer, number):
    parts = [{"text": piece} for piece in deltas(answer.text)] + _calls(answer)
    events = [
        to_json(_response(request, answer, number, [part], last=position == len(parts)))
        for position, part in enumerate(parts, 1)
    ]
    if "alt=sse" in request.query:
        chunks = [f"data: {event}\r\n\r\n" for event in events]
        return Raw(chunks=chunks, headers={"content-type": "text/event-stream"})
    chunks = ["[", *(f"{event},\r\n" for event in events[:-1]), *events[-1:], "]"]
    return Raw(chunks=chunks, headers={"content-type": "application/json"})


ENDPOINTS = [
    Endpoint(":generateContent", read, write),
    Endpoint(":streamGenerateContent", read, write_stream),
]
