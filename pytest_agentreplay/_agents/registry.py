"""The agents that can be run: ours, and those that a `conftest.py` or a plugin adds."""

from __future__ import annotations

from typing import Any

from .._support.errors import AgentReplayError
from .adapter import Agent
from .claude import Claude
from .codex import Codex
from .command import Command
from .opencode import OpenCode

_BUILT_IN = Claude(), Codex(), OpenCode(), Command()


def pytest_agent_replay_agents() -> tuple[Agent, ...]:
    return _BUILT_IN


def agents(hooks: Any) -> dict[str, Agent]:
    """By name. A user's adapter takes the place of ours."""
    results = hooks.pytest_agent_replay_agents.call_extra([pytest_agent_replay_agents], {})
    found: dict[str, Agent] = {}
    for result in sorted(results, key=lambda result: result is _BUILT_IN):
        for agent in [result] if isinstance(result, Agent | type) else result:
            if not isinstance(agent, Agent) or not getattr(agent, "name", ""):
                raise AgentReplayError(
                    f"A pytest_agent_replay_agents hook gave {agent!r}. "
                    "It must give instances of Agent, each with a name."
                )
            found.setdefault(agent.name, agent)
    return dict(sorted(found.items()))


def agent_named(hooks: Any, name: str) -> Agent:
    known = agents(hooks)
    if name not in known:
        raise AgentReplayError(f"There is no agent named {name!r}. Choose from {', '.join(known)}.")
    return known[name]
