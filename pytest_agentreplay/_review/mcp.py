"""An MCP call as people read it: a tool with its arguments, and what the server made of it."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from .._explain.words import short_hash
from .._providers.meaning import ToolCall
from .._support.model import Response
from .._wire import mcp


class Exchange(NamedTuple):
    """What was asked of an MCP server over either transport, and what it sent."""

    subject: str
    tool: ToolCall | None
    sent: Any
    """The parameters of any other request, or what the client replied."""
    received: list[tuple[str, Any]]
    """Texts and JSON values, each after a label for what it is."""

    @property
    def has_failed(self) -> bool:
        return any(label == "error" for label, _ in self.received)


def exchange_of(body: Any, response: Response | None) -> Exchange:
    params, tool = mcp.at(body, "params"), None
    name = mcp.at(params, "name")
    if mcp.at(body, "method") == "tools/call" and isinstance(name, str):
        tool = ToolCall(name, params.get("arguments") or {})
        params = _without(params, "name", "arguments")
    sent = _without(params, "_meta") or mcp.at(body, "result") or mcp.at(body, "error")
    texts = mcp.texts_in(response.body if response else b"")
    received = [each for text in texts for each in _read(text, is_of_a_tool=bool(tool))]
    return Exchange(mcp.subject(body), tool, sent, received)


def _read(text: bytes, is_of_a_tool: bool) -> Iterator[tuple[str, Any]]:
    message = mcp.parse(text)
    if message is None:
        yield "response", text.decode(errors="replace")
    elif "method" in message:
        params = _without(message.get("params"), "_meta", "progressToken")
        said = f"{message['method']} {json.dumps(params, ensure_ascii=False) if params else ''}"
        yield "server", said.rstrip()
    elif "error" in message:
        yield "error", f"{mcp.at(message, 'error', 'message')} ({mcp.at(message, 'error', 'code')})"
    elif is_of_a_tool and isinstance(mcp.at(message, "result", "content"), list):
        said = "\n".join(map(_content, message["result"]["content"]))
        yield "error" if message["result"].get("isError") else "result", said
        structured = message["result"].get("structuredContent")
        if structured is not None and not _repeats(structured, said):
            yield "data", structured
    else:
        yield "result", _without(message["result"], "_meta")


def _content(item: Any) -> str:
    match item:
        case {"type": "text", "text": str(text)}:
            return text
        case {"data": str(data), "mimeType": str(kind)}:
            return f"[{kind}, {short_hash(ascii(data).encode())}]"
    return json.dumps(item, ensure_ascii=False)


def _repeats(structured: Any, text: str) -> bool:
    """Whether the text only spells the structured result, as servers are asked to do."""
    forms = [text, {"result": text}]
    with suppress(ValueError, RecursionError):
        value = json.loads(text)
        forms += [value, {"result": value}]
    return structured in forms


def _without(value: Any, *names: str) -> Any:
    return {k: v for k, v in value.items() if k not in names} if isinstance(value, dict) else value
