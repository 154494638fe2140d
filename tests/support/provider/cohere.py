"""Cohere's v2 chat."""

from tests.support.provider.conversation import Endpoint, deltas
from tests.support.provider.exchange import Raw, event_stream
from tests.support.provider.openai import function_call, read_chat


def write(request, answer, number):
    tokens = {"input_tokens": answer.input_tokens, "output_tokens": answer.output_tokens}
    ending = {
        "finish_reason": "TOOL_CALL" if answer.tool_calls else "COMPLETE",
        "usage": {"billed_units": tokens, "tokens": tokens},
    }
    if request.json.get("stream"):
        return event_stream(_events(answer, number, ending), named=True, done=True)
    message = {"role": "assistant"}
    if answer.text:
        message["content"] = [{"type": "text", "text": answer.text}]
    if answer.tool_calls:
        message["tool_calls"] = [function_call(c, c.arguments_json) for c in answer.tool_calls]
    return Raw(body={"id": f"chat-{number}", "message": message, **ending})


def _events(answer, number, ending):
    def event(kind, index, **message):
        return {"type": kind, "index": index, "delta": {"message": message}}

    begun = {"message": {"role": "assistant"}}
    yield {"type": "message-start", "id": f"chat-{number}", "delta": begun}
    if answer.text:
        yield event("content-start", 0, content={"type": "text", "text": ""})
        for piece in deltas(answer.text):
            yield event("content-delta", 0, content={"text": piece})
        yield {"type": "content-end", "index": 0}
    for index, call in enumerate(answer.tool_calls):
        yield event("tool-call-start", index, tool_calls=function_call(call, ""))
        for piece in deltas(call.arguments_json):
            yield event("tool-call-delta", index, tool_calls={"function": {"arguments": piece}})
        yield {"type": "tool-call-end", "index": index}
    yield {"type": "message-end", "delta": ending}


ENDPOINTS = [Endpoint("/v2/chat", read_chat, write)]
