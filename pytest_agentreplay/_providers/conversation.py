"""The parts that every provider's content comes down to: text, tool calls and tool results."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby

from .bodies import Node
from .meaning import Meaning, Message, ToolCall, Usage

Part = str | ToolCall | Message

_ROLES = {
    "": "user",
    "developer": "system",
    "model": "assistant",
    "chatbot": "assistant",
    "function": "tool",
}
_REASONING = {"thinking", "redacted_thinking", "reasoning"}


@dataclass(slots=True)
class StreamedCall:
    """A tool call whose arguments arrive in pieces, unless it starts with all of them."""

    name: str = ""
    id: str = ""
    arguments: Node = field(default_factory=Node)
    pieces: list[str] = field(default_factory=list)

    def joined(self) -> ToolCall:
        text = "".join(self.pieces)
        return tool_call(self.name, Node(text) if text else self.arguments, self.id)


def tool_call(name: str, arguments: Node, call_id: str = "") -> ToolCall:
    if not isinstance(arguments.value, str):
        return ToolCall(name, arguments.value if arguments else {}, call_id)
    try:
        return ToolCall(name, json.loads(arguments.text.strip() or "{}"), call_id)
    except (ValueError, RecursionError):
        return ToolCall(name, arguments.text, call_id)


def tool_result(call_id: str, texts: Iterable[str]) -> Message:
    return Message("tool", "\n".join(filter(None, texts)), tool_call_id=call_id)


def placeholder(kind: str, name: str = "") -> str:
    return f"[{kind}: {name}]" if name else f"[{kind}]"


def block_text(block: Node) -> str:
    """A string, or a block tagged with a `type`, as OpenAI, Anthropic and Cohere write them."""
    kind = block["type"].text
    if kind in _REASONING:
        return ""
    if words := block["text"] or block["refusal"]:
        return words.text
    if data := block["document"]["data"]:
        return data.shown
    if not kind:
        return block.shown
    name = block["filename"] or block["file"]["filename"] or block["title"]
    kind = kind.removeprefix("input_").removesuffix("_url")
    return placeholder("file" if kind == "document" else kind, name.text)


def turn(role: str, parts: Iterable[Part]) -> Iterator[Message]:
    """One message, or several where it holds tool results."""
    role = _ROLES.get(role.lower(), role.lower())
    for are_results, run in groupby(filter(None, parts), lambda part: isinstance(part, Message)):
        if are_results:
            yield from (part for part in run if isinstance(part, Message))
        else:
            yield _message(role, list(run))


def prompts(texts: Node) -> Iterator[Message]:
    """The input of a call that has no conversation: one text, several, or token numbers."""
    items = list(texts)
    if items and type(items[0].value) is int:
        items = [texts]
    for item in items:
        is_tokens = isinstance(item.value, list)
        yield Message("user", placeholder("tokens") if is_tokens else block_text(item))


def meaning(
    provider: str,
    model: str,
    messages: Iterable[Message],
    answer: Iterable[Part],
    usage: Usage | None,
) -> Meaning:
    reply = _message("assistant", list(answer))
    return Meaning(provider, model, tuple(messages), reply.text, reply.tool_calls, usage)


def _message(role: str, parts: list[Part]) -> Message:
    # Streams and citations split an answer in the middle of a sentence.
    separator = "" if role == "assistant" else "\n"
    text = separator.join(part for part in parts if isinstance(part, str))
    return Message(role, text, tuple(part for part in parts if isinstance(part, ToolCall)))
