"""A model call and its answer, in no protocol's terms."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from tests.support.provider.exchange import to_json

DELTA_LENGTH = 4


@dataclass(frozen=True)
class Conversation:
    texts: list[str]  # What the user said, oldest first.
    tool_results: list[str] = field(default_factory=list)
    tools: list[str] = field(default_factory=list)  # The names on offer.

    @property
    def last_text(self):
        return self.texts[-1] if self.texts else ""


@dataclass(frozen=True)
class ToolCall:
    name: str
    arguments: Mapping = field(default_factory=dict)
    id: str | None = None  # By default the provider issues a unique one.

    @property
    def arguments_json(self):
        return to_json(self.arguments)


@dataclass(frozen=True)
class Answer:
    """What the model says, to be sent in the protocol that it was asked in."""

    text: str = ""
    tool_calls: Sequence[ToolCall] = ()
    input_tokens: int = 10
    output_tokens: int = 5
    headers: Mapping = field(default_factory=dict)
    encoding: str | None = None
    midway: object = None  # A `threading.Event` or `DROP`, halfway through the body.

    @property
    def total_tokens(self):
        return self.input_tokens + self.output_tokens


@dataclass(frozen=True)
class Endpoint:
    path: str  # A pattern for the end of the path.
    read: Callable  # (request) -> Conversation
    write: Callable  # (request, answer, number) -> Raw


def deltas(text):
    return [text[start : start + DELTA_LENGTH] for start in range(0, len(text), DELTA_LENGTH)]


def text_of(content):
    """The text of a message's content, which is a string or a list of parts."""
    if isinstance(content, str):
        return content
    return "".join(
        part if isinstance(part, str) else part.get("text", "") for part in content or ()
    )


def texts_of(messages, role, key="content"):
    texts = (text_of(message.get(key)) for message in messages if message.get("role") == role)
    return [text for text in texts if text]


def parts_of(messages, key="content"):
    contents = (message.get(key) for message in messages)
    return [part for content in contents if isinstance(content, list) for part in content]
