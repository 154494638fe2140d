"""A request's prompt as a provider's cache sees it: tools, then system prompt, then messages.

A cache serves only the start that two prompts share. So a prompt is a list of blocks, without all
that never reaches the model, such as cache markers and the two spellings of a text.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from .._wire.canonical import encode
from .._wire.history import SYSTEM_FIELDS, history_of
from .bodies import Node
from .meaning import Message

TOOLS, SYSTEM, MESSAGES = "tools", "system", "messages"
_MARKERS = ("cache_control", "prompt_cache_breakpoint", "cachePoint")
_WRITTEN_OUT = {"input_schema", "inputSchema", "parameters", "input", "args", "response", "json"}
_WRITTEN_OUT |= {"arguments", "parametersJsonSchema", "parameters_json_schema"}
"""The model reads these as JSON text, so the order of their keys counts."""
_ROLES = {"model": "assistant", "model_output": "assistant", "user_input": "user"}
_TEXTS = ("text", "input_text", "output_text")


@dataclass(frozen=True, slots=True)
class Block:
    """A tool, or a part of the system prompt or of a message."""

    role: str
    text: str
    """Its words, or else its JSON."""
    name: str = ""
    """That of a tool."""


class Placed(NamedTuple):
    """A block, and where a request has it."""

    block: Block
    section: str
    where: str
    is_marked: bool
    """Whether the request asks for all up to here to be cached."""


class Prompts:
    """The reader of a run's prompts. A message that they repeat is taken apart once."""

    def __init__(self) -> None:
        self._items: dict[tuple[str, str, bytes], list[Placed]] = {}

    def read(self, body: Any) -> list[Placed]:
        """It is empty for a body whose form we do not know."""
        request = Node(body)["request"] or Node(body)  # Code Assist wraps it.
        placed = list(_tools(request))
        for field in SYSTEM_FIELDS:
            if system := request[field]:
                placed += _blocks(SYSTEM, field, "system", system["parts"] or system)
        field, items = history_of(request.value)
        for name in "input", "inputs":
            if not items and request[name]:
                field, items = name, [each.value for each in request[name]]
        section = SYSTEM  # The system messages at the start of a history are its system prompt.
        for index, item in enumerate(items):
            if section == SYSTEM and Node(item)["role"].text not in ("system", "developer"):
                section = MESSAGES
            key = section, f"{field}[{index}]", encode(item)
            if key not in self._items:
                self._items[key] = _message(section, key[1], Node(item))
            placed += self._items[key]
        return placed


def from_messages(messages: Sequence[Message]) -> list[Placed]:
    """The prompt of a call that only a user's dialect reads. It does not tell the tools."""
    placed, section = [], SYSTEM
    for index, message in enumerate(messages):
        if message.role != "system":
            section = MESSAGES
        block = Block(message.role, message.text + "".join(map(repr, message.tool_calls)))
        placed.append(Placed(block, section, f"message {index + 1}", False))
    return placed


def _tools(request: Node) -> Iterator[Placed]:
    offered = *request["tools"], *request["functions"], *request["toolConfig"]["tools"]
    for group in offered:
        for tool in group["functionDeclarations"] or group["function_declarations"] or group:
            # One that is loaded on demand joins the prompt where it is found.
            if not (tool["defer_loading"].value or tool["cachePoint"]):
                inner = tool["function"] or tool["custom"] or tool["toolSpec"] or tool
                name = (inner["name"] or tool["type"]).text or ", ".join(tool.fields)
                yield Placed(Block(TOOLS, _json(tool.value), name), TOOLS, TOOLS, False)


def _message(section: str, where: str, item: Node) -> list[Placed]:
    field = next((name for name in ("content", "parts", "message") if name in item.fields), "")
    if not (field or item["role"]):
        is_bare = item.text or item["type"].text in _TEXTS
        return _blocks(section, where, "user" if is_bare else item["type"].text, item)
    role = (item["role"] or item["type"]).text or "user"
    placed = _blocks(section, f"{where}.{field}", role, item[field])
    rest = {
        k: v for k, v in item.fields.items() if v and k not in (field, "role", "type", "object")
    }
    if rest.keys() - set(_MARKERS):
        placed += _blocks(section, where, role, Node(rest))
    return placed


def _blocks(section: str, where: str, role: str, content: Node) -> list[Placed]:
    placed: list[Placed] = []
    role = _ROLES.get(role, role)
    for index, part in enumerate(content):
        is_marked = any(part[name] for name in _MARKERS)
        plain = _plain(part.value)
        if plain:
            text = plain if isinstance(plain, str) else encode(plain).decode()
            place = f"{where}[{index}]" if isinstance(content.value, list) else where
            placed.append(Placed(Block(role, text), section, place, is_marked))
        elif is_marked and placed:  # Bedrock's marker is a block of its own.
            placed[-1] = placed[-1]._replace(is_marked=True)
    return placed


def _json(value: Any) -> str:
    return encode(_plain(value)).decode()


def _plain(value: Any) -> Any:
    """Without markers and nulls, with its fields in one order, and with a mere text as a string."""
    if isinstance(value, list):
        items = [_plain(each) for each in value]
        return items[0] if len(items) == 1 and isinstance(items[0], str) else items
    if not isinstance(value, dict):
        return value
    fields = {
        name: each if name in _WRITTEN_OUT else _plain(each)
        for name, each in sorted(value.items())
        if each not in (None, []) and name not in _MARKERS
    }
    is_text = fields.keys() <= {"type", "text"} and fields.get("type", "text") in _TEXTS
    return fields["text"] if is_text and isinstance(fields.get("text"), str) else fields
