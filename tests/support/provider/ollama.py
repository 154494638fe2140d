"""Ollama's own chat, which streams lines of JSON unless it is told not to."""

from tests.support.provider.conversation import Endpoint, deltas
from tests.support.provider.exchange import Raw, to_json
from tests.support.provider.openai import read_chat


def write(request, answer, number):
    body = request.json

    def line(content="", **more):
        return {
            "model": body.get("model", "model"),
            "created_at": "2025-06-15T15:06:40Z",
            "message": {"role": "assistant", "content": content, **more},
            "done": False,
        }

    calls = [{"function": {"name": c.name, "arguments": c.arguments}} for c in answer.tool_calls]
    tools = {"tool_calls": calls} if calls else {}
    ending = {
        "done": True,
        "done_reason": "stop",
        "prompt_eval_count": answer.input_tokens,
        "eval_count": answer.output_tokens,
    }
    if not body.get("stream", True):
        return Raw(body=line(answer.text, **tools) | ending)
    lines = [line(piece) for piece in deltas(answer.text)]
    if calls:
        lines.append(line(**tools))
    lines.append(line() | ending)
    chunks = [to_json(each) + "\n" for each in lines]
    return Raw(chunks=chunks, headers={"content-type": "application/x-ndjson"})


ENDPOINTS = [Endpoint("/api/chat", read_chat, write)]
