"""The variables for a Claude Code that something else starts, as the Claude Agent SDK does."""

from __future__ import annotations

import contextlib
import os
from dataclasses import dataclass

from .._engine.session import Session
from .claude import Claude
from .environment import environment
from .running import Folder, Launch

_OF_THE_SDK = ("CLAUDECODE", "CLAUDE_CODE_ENTRYPOINT", "CLAUDE_AGENT_SDK_")


@dataclass(frozen=True, eq=False)
class _Surroundings:
    """The agent's proxy, home and rules, which last as long as the cassette."""

    stack: contextlib.ExitStack

    def save_as_it_stands(self) -> None:
        self.stack.close()


def claude_env(session: Session, cwd: Folder | None) -> dict[str, str]:
    agent = Claude()
    with contextlib.ExitStack() as stack:
        context = stack.enter_context(Launch(session, agent, (), cwd, {}, None, None).context())
        env = environment(agent, context, agent.plan(context))
        session.follow(_Surroundings(stack.pop_all()))
    # These are laid over the process's own, so a variable can only be emptied.
    emptied = {name: "" for name in os.environ if not name.startswith(_OF_THE_SDK)}
    return {name: it for name, it in (emptied | env).items() if os.environ.get(name) != it}
