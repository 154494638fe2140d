"""Any command at all, with the proxy's variables and nothing else changed."""

from __future__ import annotations

from .._support.errors import AgentReplayError
from .adapter import Agent, AgentContext, AgentPlan


class Command(Agent):
    """The agent named `exec`, whose first argument is its program."""

    name = "exec"
    own_home = False

    def plan(self, context: AgentContext) -> AgentPlan:
        if not context.args:
            raise AgentReplayError("exec needs a command to run, such as: node app.js")
        return AgentPlan(context.args[0], context.args[1:])
