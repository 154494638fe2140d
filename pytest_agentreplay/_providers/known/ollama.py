"""Ollama and its own API. Its OpenAI-style paths belong to those dialects."""

from __future__ import annotations

import re
from collections.abc import Iterator

from .. import kit
from ..provider import Provider
from . import openai

_PATHS = ("/api/chat", "/api/generate", "/api/embed", "/api/embeddings")
_HOST, _PORT = "127.0.0.1", 11434


def _dialect(call: kit.ParsedCall) -> kit.Meaning | None:
    if not (call.path.endswith(_PATHS) and (model := call.body["model"].text)):
        return None
    if not (call.body["messages"] or call.body["prompt"] or call.body["input"]):
        return None  # Applications use these paths too.
    given = kit.last(chunk["prompt_eval_count"] for chunk in call.events)
    made = kit.last(chunk["eval_count"] for chunk in call.events)
    usage = kit.Usage(given.count, made.count) if given or made else None
    return kit.meaning("ollama", model, _messages(call.body), _answer(call.events), usage)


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
    dialects=(_dialect,),
    base_urls={"OLLAMA_HOST": f"http://{_HOST}"},
    proxy_folder="ollama",
    complete_url=_complete_url,
)
