"""The calls that a cassette holds, and sums over them."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from .._cassette.lines import Line
from .._cassette.reading import Cassette
from .._matching.mcp import is_mcp
from .._providers.meaning import Meaning, Message, Usage
from .._providers.shares import Gap
from .._support.model import CallKind, Content, Ending
from .._wire import history
from .call import Call, costs_of, silence_of, tool_calls_of, uncounted_in, usage_of
from .mcp import Exchange, exchange_of

_CONVERSATION = (*history.FIELDS, *history.SYSTEM_FIELDS, "prompt")


@dataclass(frozen=True, repr=False)
class RecordedCall(Call):
    """A call of any kind, with its place in a cassette. Its body is in `content`."""

    number: int
    """From 1, in send order, with the calls inside a function right after it."""
    depth: int
    """How many recorded functions it was made within."""
    within: str
    """The name of the innermost of those."""
    line: Line
    content: Content | None
    """`None` if a part of the request is lost."""
    meaning: Meaning | None
    new_messages: tuple[Message, ...]
    """Those of `messages` that no earlier call has sent or received."""
    provisional: bool
    """Its run never finished, so replay steps over it."""

    @cached_property
    def _meaning(self) -> Meaning | None:
        return self.meaning  # `History` has read it, without going over the conversation again.

    @property
    def _silence(self) -> Gap | None:
        return silence_of(self.line) if self.line.at else None

    @cached_property
    def kind(self) -> CallKind:
        return self.line.kind

    @property
    def is_socket(self) -> bool:
        """A handshake that was refused counts as plain HTTP."""
        return self._opened_socket or self.kind is CallKind.MESSAGE

    @cached_property
    def mcp(self) -> Exchange | None:
        """For a call to an MCP server."""
        content = self.content
        return exchange_of(content.body, self.response) if content and is_mcp(content) else None

    @property
    def title(self) -> str:
        """`POST https://host/path`, `CALL function`, `WINDOW name` or `MCP server method`."""
        if self.content and self.mcp:
            return f"MCP {self.content.url.removeprefix('mcp:')} {self.mcp.subject}"
        return f"{self.content.method} {self.content.url}" if self.content else "(request lost)"

    @property
    def address(self) -> str:
        """The title with the query."""
        is_plain = self.content and not self.mcp
        return f"{self.request.method} {self.request.url}" if is_plain else self.title

    @property
    def settings(self) -> Content | None:
        """All of the request but its model and its conversation."""
        content = self.content
        if not (content and self.meaning and isinstance(content.body, dict)):
            return content
        skipped = (*_CONVERSATION, "model") if self.meaning.messages else ("model",)
        return replace(content, body={k: v for k, v in content.body.items() if k not in skipped})

    @property
    def choices(self) -> list[Message]:
        """The model's answer, or each of them where the request asked for several."""
        others = self.meaning.other_choices if self.meaning else ()
        first = Message("assistant", self.text, tuple(self.tool_calls))
        return [first, *others] if others or first.text or first.tool_calls else []

    @property
    def has_answer(self) -> bool:
        """Whether a dialect has read the answer."""
        return bool(self.choices or self.usage)

    @property
    def repeated(self) -> int:
        """How many messages are history."""
        return len(self.messages) - len(self.new_messages)

    @property
    def result(self) -> Any:
        """What a function or a window gave, as it is stored."""
        return json.loads(bytes(self.line.result)) if self.line.result else None

    @property
    def marks(self) -> list[str]:
        """Words for all that is unusual about it."""
        marks = {
            "drifted": self.line.drifted,
            "provisional": self.provisional,
            self.line.ending.value: self.line.ending is not Ending.COMPLETE and not self.is_socket,
            "teardown": self.line.teardown,
        }
        return [word for word, applies in marks.items() if applies]


@dataclass(frozen=True, slots=True)
class Totals:
    """The sums over some recorded calls. Add them with `+`."""

    calls: int = 0
    usage: Usage = Usage()  # noqa: RUF009
    cost: float | None = None
    """Of the calls whose price is known. `None` if there are none."""
    unpriced: int = 0
    """Calls that may have cost something, but whose usage or price is unknown."""
    drifted: int = 0
    size: int = 0
    """In bytes."""
    recorded_at: str = ""
    """The time of the oldest call, in ISO 8601."""
    uncounted: int = 0
    """Calls whose tokens `usage` lacks."""

    @classmethod
    def of(cls, calls: Sequence[RecordedCall], size: int) -> Totals:
        costs = costs_of(calls)
        drifted = sum(call.line.drifted for call in calls)
        oldest = _oldest(call.line.at for call in calls)
        sums = usage_of(calls), _known(costs), costs.count(None)
        return cls(len(calls), *sums, drifted, size, oldest, uncounted_in(calls))

    def __add__(self, other: Totals) -> Totals:
        return Totals(
            self.calls + other.calls,
            self.usage + other.usage,
            _known([self.cost, other.cost]),
            self.unpriced + other.unpriced,
            self.drifted + other.drifted,
            self.size + other.size,
            _oldest([self.recorded_at, other.recorded_at]),
            self.uncounted + other.uncounted,
        )


@dataclass(frozen=True, eq=False)
class ReviewedCassette:
    """A cassette with its calls in the order that people read them."""

    path: Path
    cassette: Cassette
    calls: tuple[RecordedCall, ...]
    totals: Totals
    warnings: tuple[str, ...]
    """What could not be read."""

    @property
    def owner(self) -> str:
        """The test or fixture that recorded it, if it has ever finished."""
        return self.cassette.finishes[-1].owner if self.cassette.finishes else ""

    @property
    def attempts(self) -> int:
        """How many its last run took to pass, under `--agent-replay-retry`."""
        return self.cassette.finishes[-1].attempts if self.cassette.finishes else 1

    @property
    def tool_names(self) -> list[str]:
        return [tool.name for tool in tool_calls_of(self.calls)]


def _known(costs: Iterable[float | None]) -> float | None:
    known = [cost for cost in costs if cost is not None]
    return sum(known) if known else None


def _oldest(times: Iterable[str]) -> str:
    return min(filter(None, times), default="")
