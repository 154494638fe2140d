"""Google's Gemini API, also on Vertex."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cache

from .._support.model import Request, Response
from .bodies import Node, last, path_of, received, sent
from .conversation import Part, meaning, placeholder, tool_call, tool_result, turn
from .meaning import Meaning, Message, Usage

_PATH = re.compile(
    r"/([^/:]+):(?:generateContent|streamGenerateContent|embedContent|batchEmbedContents)$"
)


def dialect(request: Request, response: Response | None) -> Meaning | None:
    if not (path := _PATH.search(path_of(request))):
        return None
    body = sent(request)
    # Code Assist wraps both bodies.
    chunks = [chunk["response"] or chunk for chunk in received(response)]
    model = last(chunk["modelVersion"] for chunk in chunks).text or body["model"].text or path[1]
    answer = (
        _part(part)
        for chunk in chunks
        for candidate in chunk["candidates"]
        if not candidate["index"].count
        for part in candidate["content"]["parts"]
    )
    usage = _usage(last(chunk["usageMetadata"] for chunk in chunks))
    messages = _messages(body["request"] or body)
    return meaning("google", model.removeprefix("models/"), messages, answer, usage)


def _messages(body: Node) -> Iterator[Message]:
    yield from turn("system", map(_part, _field(body, "systemInstruction")["parts"]))
    to_embed = (each["content"] for each in body["requests"] or body)
    for content in (*body["contents"], *to_embed):
        yield from turn(content["role"].text, map(_part, content["parts"]))


def _part(part: Node) -> Part:
    if part["text"]:
        return "" if part["thought"].value else part["text"].text
    if call := _field(part, "functionCall"):
        return tool_call(call["name"].text, call["args"], call["id"].text)
    if code := _field(part, "executableCode"):
        return tool_call("code_execution", code)
    if result := _field(part, "functionResponse"):
        return tool_result(result["id"].text, [result["response"].shown])
    if data := _field(part, "inlineData") or _field(part, "fileData"):
        kind = _field(data, "mimeType").text.partition("/")[0]
        is_media = kind in ("image", "audio", "video")
        return placeholder(kind if is_media else "file", _field(data, "displayName").text)
    return ""


def _usage(counts: Node) -> Usage | None:
    if not (counts["promptTokenCount"] or counts["candidatesTokenCount"]):
        return None
    thoughts = counts["thoughtsTokenCount"].count
    return Usage(
        counts["promptTokenCount"].count + counts["toolUsePromptTokenCount"].count,
        counts["candidatesTokenCount"].count + thoughts,
        cache_read_tokens=counts["cachedContentTokenCount"].count,
        reasoning_tokens=thoughts,
    )


def _field(node: Node, name: str) -> Node:
    """Requests may spell a name either way."""
    return node[name] or node[_snake_case(name)]


@cache
def _snake_case(name: str) -> str:
    return re.sub(r"(?=[A-Z])", "_", name).lower()
