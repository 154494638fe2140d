"""OpenAI's chat, embeddings and transcriptions, as Azure, Groq and Mistral also serve them."""

import base64
import struct
import zlib

from tests.support.provider.conversation import Conversation, Endpoint, deltas, texts_of
from tests.support.provider.exchange import Raw, event_stream

CREATED = 1_750_000_000


def read_chat(request):
    body = request.json
    messages = body.get("messages", [])
    tools = [tool["function"]["name"] for tool in body.get("tools") or () if "function" in tool]
    return Conversation(texts_of(messages, "user"), texts_of(messages, "tool"), tools)


def function_call(call, arguments):
    function = {"name": call.name, "arguments": arguments}
    return {"id": call.id, "type": "function", "function": function}


def write_chat(request, answer, number):
    body = request.json
    head = {"id": f"chatcmpl-{number}", "created": CREATED, "model": body.get("model", "model")}
    reason = "tool_calls" if answer.tool_calls else "stop"
    usage = {
        "prompt_tokens": answer.input_tokens,
        "completion_tokens": answer.output_tokens,
        "total_tokens": answer.total_tokens,
    }
    if not body.get("stream"):
        message = {"role": "assistant", "content": answer.text or None}
        if answer.tool_calls:
            message["tool_calls"] = [function_call(c, c.arguments_json) for c in answer.tool_calls]
        choice = {"index": 0, "message": message, "logprobs": None, "finish_reason": reason}
        return Raw(body={**head, "object": "chat.completion", "choices": [choice], "usage": usage})

    def chunk(delta, finish_reason=None):
        choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
        return {**head, "object": "chat.completion.chunk", "choices": [choice]}

    # Mistral sends each tool call whole, and its SDK accepts nothing else.
    whole_calls = "mistral" in request.headers.get("user-agent", "")
    events = [*map(chunk, _chat_deltas(answer, whole_calls)), chunk({}, reason)]
    if (body.get("stream_options") or {}).get("include_usage"):
        events.append({**chunk({}), "choices": [], "usage": usage})
    else:
        events[-1]["usage"] = usage
    return event_stream(events, done=True)


def _chat_deltas(answer, whole_calls):
    yield {"role": "assistant", "content": ""}
    for piece in deltas(answer.text):
        yield {"content": piece}
    for index, call in enumerate(answer.tool_calls):
        if whole_calls:
            yield {"tool_calls": [{"index": index, **function_call(call, call.arguments_json)}]}
            continue
        yield {"tool_calls": [{"index": index, **function_call(call, "")}]}
        for piece in deltas(call.arguments_json):
            yield {"tool_calls": [{"index": index, "function": {"arguments": piece}}]}


def read_embeddings(request):
    given = request.json.get("input", [])
    return Conversation([given] if isinstance(given, str) else [str(item) for item in given])


def write_embeddings(request, answer, number):
    """Each vector is the answer's number, the input's position and the input's length."""
    body = request.json
    data = []
    for index, text in enumerate(read_embeddings(request).texts):
        vector = [float(number), float(index), float(len(text))]
        if body.get("encoding_format") == "base64":
            vector = base64.b64encode(struct.pack("<3f", *vector)).decode()
        data.append({"object": "embedding", "index": index, "embedding": vector})
    usage = {"prompt_tokens": answer.input_tokens, "total_tokens": answer.input_tokens}
    head = {"id": f"embd-{number}", "object": "list", "model": body.get("model", "model")}
    return Raw(body={**head, "data": data, "usage": usage})


def read_upload(request):
    boundary = request.headers.get_boundary("").encode()
    parts = request.body.split(b"\r\n--" + boundary)
    upload = next((part for part in parts if b"filename=" in part), b"")
    audio = upload.partition(b"\r\n\r\n")[2]
    return Conversation([f"{len(audio)} bytes of audio, crc {zlib.crc32(audio):08x}"])


def write_transcription(request, answer, number):
    return Raw(body={"text": answer.text})


ENDPOINTS = [
    Endpoint("/chat/completions", read_chat, write_chat),
    Endpoint("/embeddings", read_embeddings, write_embeddings),
    Endpoint("/audio/transcriptions", read_upload, write_transcription),
]
