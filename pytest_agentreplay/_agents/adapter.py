"""The shape of an adapter for a coding agent."""

from __future__ import annotations

import abc
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from .._clients.proxy.serving import Proxy
from .conversations import AgentReport, AgentTurn, Conversations

LogReader = Callable[[], Iterable[AgentTurn]]
"""Each call gives the turns that have been logged since the last. It may repeat earlier ones."""


@dataclass(frozen=True, slots=True)
class AgentContext:
    """One run of an agent."""

    cwd: Path
    args: tuple[str, ...]
    tags: Mapping[str, str]
    journal: Path | None
    """The journal's folder."""
    started: float
    """Seconds since the epoch."""
    home: Path
    proxy: Proxy
    _conversations: Conversations
    """Writes this run's stamps and turns to the journal."""


@dataclass(frozen=True, slots=True)
class AgentPlan:
    """How to start an agent."""

    program: str
    args: Sequence[str] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    """Laid over the proxy's variables and those of the agent's home."""
    conversation: str | None = None
    """Its id, where we can choose it."""


class Agent(abc.ABC):
    """An adapter needs a `name` and a `plan`. With a `log_reader`, its turns reach the journal."""

    name: str
    install = ""
    """The command that installs the program."""
    own_home = True
    """Whether it is kept from the user's home, and from variables that begin with `variables`."""
    variables: tuple[str, ...] = ()
    ignore: Sequence[str] = ()
    volatile: Sequence[str] = ()
    """These two are written like the settings, and hold while the agent runs."""

    @abc.abstractmethod
    def plan(self, context: AgentContext) -> AgentPlan: ...

    def _detour(self, context: AgentContext) -> str | None:
        """What would send its model calls round the proxy, and the cure."""
        return None

    def log_root(self, context: AgentContext) -> Path:
        """The folder of the agent's own logs."""
        return context.home

    def log_reader(self, root: Path) -> LogReader | None:
        """A new reader, which starts at the beginning."""
        return None

    def before_spawn(self, context: AgentContext, plan: AgentPlan) -> None:
        if plan.conversation:
            context._conversations.stamp(plan.conversation)
        else:
            context._conversations.stamp_later()

    def watcher(self, context: AgentContext) -> Callable[[], AgentReport] | None:
        """What to call every so often while the agent runs."""
        read = self.log_reader(self.log_root(context))
        return (lambda: context._conversations.ingest(read())) if read else None

    def after_exit(self, context: AgentContext) -> AgentReport:
        """A last pass. It reports only what the watcher has not."""
        read = self.log_reader(self.log_root(context))
        return context._conversations.ingest(read() if read else (), last=True)
