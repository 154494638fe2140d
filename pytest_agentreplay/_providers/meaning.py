"""The values that say what a call to a model means, in the same terms for every provider."""

from __future__ import annotations

from dataclasses import dataclass, fields
from typing import Any


@dataclass(frozen=True, slots=True)
class ToolCall:
    """A tool that the model called, whether the caller or the provider runs it."""

    name: str
    arguments: Any
    """Parsed. Arguments that are not JSON, such as those cut off in a stream, stay text."""
    id: str = ""


@dataclass(frozen=True, slots=True)
class Message:
    """One turn of the conversation. Images and files show as `[image]` or `[file: a.pdf]`."""

    role: str
    """`system`, `user`, `assistant` or `tool`. Each tool result is a message of its own."""
    text: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    tool_call_id: str = ""


@dataclass(frozen=True, slots=True)
class Usage:
    """Token counts. Add them with `+`, or with `sum(usages, Usage())`."""

    input_tokens: int = 0
    """Includes the tokens read from the cache and those written to it."""
    output_tokens: int = 0
    """Includes reasoning."""
    total_tokens: int = 0
    """Input plus output, unless given."""
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    reasoning_tokens: int = 0

    def __post_init__(self) -> None:
        if not self.total_tokens:
            object.__setattr__(self, "total_tokens", self.input_tokens + self.output_tokens)

    def __add__(self, other: Usage) -> Usage:
        if not isinstance(other, Usage):
            return NotImplemented
        return Usage(*(getattr(self, f.name) + getattr(other, f.name) for f in fields(Usage)))


@dataclass(frozen=True, slots=True)
class Meaning:
    """The conversation that was sent, and as much of the answer as arrived."""

    provider: str
    """The company behind a known host; on any other, the one whose API is spoken."""
    model: str
    """As the response names it, or else as the request does."""
    messages: tuple[Message, ...] = ()
    """The request's conversation, system prompt first."""
    text: str = ""
    """The answer, without reasoning. Of several choices, the first."""
    tool_calls: tuple[ToolCall, ...] = ()
    usage: Usage | None = None
    """`None` where the response reports none."""
    other_choices: tuple[Message, ...] = ()
    """The answers after the first, where the request asked for several."""
