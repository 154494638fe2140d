"""Which conversations are a run's own, and their turns, each written to the journal once.

Runs may share a folder, a home and a start time. What tells them apart is that each has its own
proxy, and that agents name their conversation in the headers of their requests.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from .._clients.proxy.traffic import Traffic
from .._providers.meaning import Usage


@dataclass(frozen=True, slots=True)
class AgentTurn:
    """One answer of the model, as the agent's own log has it."""

    conversation: str
    id: str
    cwd: str
    """The folder that the conversation was started in."""
    at: float
    """Seconds since the epoch."""
    model: str = ""
    usage: Usage = field(default_factory=Usage)


@dataclass(frozen=True, slots=True)
class AgentReport:
    """What a pass over the log has ingested. Reports add up."""

    turns: int = 0
    usage: Usage = field(default_factory=Usage)

    def __add__(self, other: AgentReport) -> AgentReport:
        return AgentReport(self.turns + other.turns, self.usage + other.usage)


class Conversations:
    """The conversations of one run of an agent, with the turns that the journal has of them."""

    def __init__(
        self,
        write: Callable[[dict[str, Any]], None],
        traffic: Traffic,
        cwd: Path,
        started: float,
        tags: Mapping[str, str],
    ) -> None:
        self._write = write
        self._traffic = traffic
        self._cwd = cwd
        self._started = started
        self._tags = dict(tags)
        self._pending = False
        self._seen: set[tuple[str, str]] = set()
        self._waiting: dict[str, list[AgentTurn]] = {}
        self.ids: list[str] = []

    def stamp(self, conversation: str) -> None:
        """Make a conversation this run's own, and put the tags on it."""
        self.ids.append(conversation)
        self._write({"kind": "stamp", "conversation": conversation, "tags": self._tags})

    def stamp_later(self) -> None:
        """Leave a stamp for the conversation that the agent is about to start."""
        self._pending = True
        where = {"cwd": str(self._cwd), "started": self._started}
        self._write({"kind": "pending_stamp", **where, "tags": self._tags})

    def ingest(self, turns: Iterable[AgentTurn], *, last: bool = False) -> AgentReport:
        for turn in turns:
            # Logs keep whole milliseconds. An older turn is from a conversation that was resumed.
            if turn.at > self._started - 0.001 and (turn.conversation, turn.id) not in self._seen:
                self._seen.add((turn.conversation, turn.id))
                self._waiting.setdefault(turn.conversation, []).append(turn)
        self._resolve(last=last)
        report = AgentReport()
        for conversation in self.ids:
            for turn in self._waiting.pop(conversation, ()):
                names = {"conversation": conversation, "turn": turn.id, "model": turn.model}
                usage = asdict(turn.usage)
                self._write({"kind": "turn", **names, "usage": usage, "tags": self._tags})
                report += AgentReport(1, turn.usage)
        return report

    def _resolve(self, *, last: bool) -> None:
        unowned = [each for each in self._waiting if each not in self.ids]
        here = [
            each
            for each in unowned
            if os.path.realpath(self._waiting[each][0].cwd) == str(self._cwd)
        ]
        for conversation in here:
            if self._traffic.has_in_a_header(conversation):
                self.stamp(conversation)
        # Of an agent that names none, only a conversation that has no rival is known to be ours.
        unresolved = self._pending and not self.ids
        if last and unresolved and len(here) == 1 and self._traffic.requests:
            self.stamp(here[0])
