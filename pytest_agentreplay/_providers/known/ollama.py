"""Ollama and its own API. Its OpenAI-style paths belong to those dialects."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import partial

from ..._support.model import Response
from .. import kit
from ..provider import Provider
from . import openai

_PATHS = ("/api/chat", "/api/generate", "/api/embed", "/api/embeddings")
_HOST, _PORT = "127.0.0.1", 11434


def _dialect(call: kit.ParsedCall) -> kit.Meaning | None:
    model = call.body["model"].text if call.path.endswith(_PATHS) else ""
    if not model:
        return None
    if not (call.body["messages"] or call.body["prompt"] or call.body["input"]):
        return None  # Applications use these paths too.
    given = kit.last(chunk["prompt_eval_count"] for chunk in call.events)
    made = kit.last(chunk["eval_count"] for chunk in call.events)
    usage = kit.Usage(given.count, made.count) if given or made else None
    details = kit.Details(kit.last(chunk["done_reason"] for chunk in call.events).text)
    messages, answer = _messages(call.body), _answer(call.events)
    return kit.meaning("ollama", model, messages, answer, usage, details=details)


def _messages(body: kit.Node) -> Iterator[kit.Message]:
    yield from kit.turn("system", [body["system"].text])
    for message in body["messages"]:
        if message["role"].text == "tool":
            yield from openai.messages(message)
        else:
            yield from kit.turn(message["role"].text, [*openai.parts(message), *_images(message)])
    yield from kit.turn("user", [body["prompt"].text, *_images(body)])
    yield from kit.prompts(body["input"])


def _images(message: kit.Node) -> list[str]:
    return [kit.placeholder("image") for _ in message["images"]]


def _answer(chunks: list[kit.Node]) -> Iterator[kit.Part]:
    for chunk in chunks:
        yield chunk["response"].text
        yield from openai.parts(chunk["message"])


def _chat(call: kit.ParsedCall) -> kit.Chat | None:
    if not (call.path.endswith(("/api/chat", "/api/generate")) and _dialect(call)):
        return None
    return kit.Chat("Ollama's API", openai.tools(call.body), partial(_write, call))


def _write(call: kit.ParsedCall, output: kit.Output) -> Response:
    def chunk(text: str = "", **more: object) -> kit.Json:
        head = {"model": output.model, "created_at": kit.CREATED_AT, "done": False}
        if is_chat:
            return head | {"message": {"role": "assistant", "content": text, **kit.filled(**more)}}
        return head | {"response": text, **kit.filled(**more)}

    is_chat, usage = call.path.endswith("/chat"), output.usage
    output.reject("cache_read_tokens", "cache_write_tokens", "reasoning_tokens")
    if not is_chat:
        output.reject("tool_calls")
    calls = [openai.function_call(each, kit.arguments_object(each)) for each in output.tool_calls]
    end = {"done": True, "done_reason": output.ending("stop", "stop", "length")}
    end |= {"prompt_eval_count": usage.input_tokens, "eval_count": usage.output_tokens}
    if call.body["stream"].value is False:  # It streams unless it is told not to.
        return kit.as_json(chunk(output.text, thinking=output.reasoning, tool_calls=calls) | end)
    chunks = [chunk(thinking=piece) for piece in kit.pieces(output.reasoning)]
    chunks += map(chunk, kit.pieces(output.text))
    chunks += [chunk(tool_calls=calls)] if calls else []
    return kit.as_lines([*chunks, chunk() | end])


def _complete_url(url: str) -> str:
    """Without a scheme, Ollama's clients fill in its own host and port."""
    if "://" in url and url != f"http://{_HOST}":
        return url
    host, _, port = url.removeprefix("http://").rstrip("/").partition(":")
    return f"http://{host or _HOST}:{port or _PORT}"


PROVIDER = Provider(
    "ollama",
    domains=("ollama.com",),
    serves=lambda call: bool(re.match(f"[^/]*//[^/]*:{_PORT}/", call.request.url)),
    common_paths=("/chat", "/generate", "/embed", "/embeddings", "/api/show"),
    api_hosts=r"^ollama\.com$",
    free_paths=("/api/(?:show|pull|push|create|copy|blobs/.*)$",),
    dialects=(_dialect,),
    chats=(_chat,),
    base_urls={"OLLAMA_HOST": f"http://{_HOST}"},
    proxy_folder="ollama",
    complete_url=_complete_url,
)
