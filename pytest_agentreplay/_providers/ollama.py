"""Ollama's own API. Its OpenAI-style paths belong to those dialects."""

from __future__ import annotations

from collections.abc import Iterator

from .._support.model import Request, Response
from . import openai_chat
from .bodies import Node, last, path_of, received, sent
from .conversation import Part, meaning, placeholder, prompts, turn
from .meaning import Meaning, Message, Usage

_PATHS = ("/api/chat", "/api/generate", "/api/embed", "/api/embeddings")


def dialect(request: Request, response: Response | None) -> Meaning | None:
    if not path_of(request).endswith(_PATHS):
        return None
    body = sent(request)
    # Applications use these paths too.
    if not (body["model"].text and (body["messages"] or body["prompt"] or body["input"])):
        return None
    chunks = received(response)
    given = last(chunk["prompt_eval_count"] for chunk in chunks)
    made = last(chunk["eval_count"] for chunk in chunks)
    usage = Usage(given.count, made.count) if given or made else None
    return meaning("ollama", body["model"].text, _messages(body), _answer(chunks), usage)


def _messages(body: Node) -> Iterator[Message]:
    yield from turn("system", [body["system"].text])
    for message in body["messages"]:
        if message["role"].text == "tool":
            yield from openai_chat.messages(message)
        else:
            yield from turn(message["role"].text, [*openai_chat.parts(message), *_images(message)])
    yield from turn("user", [body["prompt"].text, *_images(body)])
    yield from prompts(body["input"])


def _images(message: Node) -> list[str]:
    return [placeholder("image") for _ in message["images"]]


def _answer(chunks: list[Node]) -> Iterator[Part]:
    for chunk in chunks:
        yield chunk["response"].text
        yield from openai_chat.parts(chunk["message"])
