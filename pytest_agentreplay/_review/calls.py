"""A cassette's calls with their meaning, and sums over them."""

from __future__ import annotations

import json
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from .._cassette.lines import Line
from .._cassette.reading import Cassette
from .._providers.dialects import Meaning, Message, ToolCall, Usage
from .._support.model import Content, Ending, Response


@dataclass(frozen=True, eq=False)
class Call:
    """A call over the network, a recorded function or a window."""

    number: int
    """From 1, in send order, with the calls inside a function right after it."""
    depth: int
    """How many recorded functions it was made within."""
    line: Line
    content: Content | None
    """`None` if a part of the request is lost."""
    response: Response | None
    meaning: Meaning | None
    new_messages: tuple[Message, ...]
    """Those of `meaning.messages` that no earlier call has sent or received."""
    cost: float | None
    provisional: bool
    """Its run never finished, so replay steps over it."""

    @property
    def kind(self) -> str:
        """`call`, `step` or `window`."""
        return self.line.type

    @property
    def title(self) -> str:
        """`POST https://host/path`, or `CALL name` for a function, or `WINDOW name`."""
        return f"{self.content.method} {self.content.url}" if self.content else "(request lost)"

    @property
    def is_socket(self) -> bool:
        """Whether it is the handshake of a WebSocket, or a message sent over one."""
        switched = self.response is not None and self.response.status == 101
        return switched or (self.content is not None and self.content.method == "SEND")

    @property
    def repeated(self) -> int:
        """How many messages are history."""
        return len(self.meaning.messages) - len(self.new_messages) if self.meaning else 0

    @property
    def result(self) -> Any:
        """What a function or a window gave, as it is stored."""
        return json.loads(bytes(self.line.result)) if self.line.result else None

    @property
    def usage(self) -> Usage | None:
        return self.meaning.usage if self.meaning else None

    @property
    def tool_calls(self) -> tuple[ToolCall, ...]:
        return self.meaning.tool_calls if self.meaning else ()

    @property
    def at(self) -> str:
        """When it was recorded, in ISO 8601."""
        return self.line.at

    @property
    def seconds(self) -> float:
        return self.line.seconds

    @property
    def drifted(self) -> bool:
        return self.line.drifted

    @property
    def marks(self) -> list[str]:
        """Words for all that is unusual about it."""
        marks = {
            "drifted": self.drifted,
            "provisional": self.provisional,
            self.line.ending.value: self.line.ending is not Ending.COMPLETE and not self.is_socket,
            "teardown": self.line.teardown,
        }
        return [word for word, applies in marks.items() if applies]


@dataclass(frozen=True, slots=True)
class Totals:
    """Add them with `+`."""

    calls: int = 0
    usage: Usage = Usage()  # noqa: RUF009
    cost: float | None = None
    """Of the calls whose price is known. `None` if there are none."""
    unpriced: int = 0
    """Calls that used tokens at an unknown price."""
    drifted: int = 0

    @classmethod
    def of(cls, calls: Iterable[Call]) -> Totals:
        each = (
            cls(
                1, c.usage or Usage(), c.cost, int(bool(c.usage) and c.cost is None), int(c.drifted)
            )
            for c in calls
        )
        return sum(each, cls())

    def __add__(self, other: Totals) -> Totals:
        costs = [cost for cost in (self.cost, other.cost) if cost is not None]
        return Totals(
            self.calls + other.calls,
            self.usage + other.usage,
            sum(costs) if costs else None,
            self.unpriced + other.unpriced,
            self.drifted + other.drifted,
        )


@dataclass(frozen=True, eq=False)
class Reviewed:
    cassette: Cassette
    calls: tuple[Call, ...]
    size: int
    """In bytes."""
    warnings: tuple[str, ...]
    """What could not be read."""

    @property
    def path(self) -> Path:
        return self.cassette.path

    @property
    def finished(self) -> bool:
        return self.cassette.finished

    @property
    def owner(self) -> str:
        """The test or fixture that recorded it, if it has ever finished."""
        return self.cassette.finishes[-1].owner if self.cassette.finishes else ""

    @property
    def recorded_at(self) -> str:
        """The time of its oldest call, in ISO 8601."""
        return min((call.at for call in self.calls if call.at), default="")

    @property
    def tool_names(self) -> list[str]:
        return [tool.name for call in self.calls for tool in call.tool_calls]

    @cached_property
    def totals(self) -> Totals:
        return Totals.of(self.calls)

    @cached_property
    def calls_by_model(self) -> dict[str, list[Call]]:
        """Calls that went to no model are under the empty name."""
        groups: dict[str, list[Call]] = {}
        for call in self.calls:
            model = (call.meaning.model or call.meaning.provider) if call.meaning else ""
            groups.setdefault(model, []).append(call)
        return groups
