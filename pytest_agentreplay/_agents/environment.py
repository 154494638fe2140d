"""What an agent finds around it: a home of its own, and none of the user's settings."""

from __future__ import annotations

import os
import shutil
from pathlib import Path

from .._providers.variables import LISTED_IN
from .._support.errors import AgentReplayError
from .adapter import Agent, AgentContext, AgentPlan

_IN_THE_HOME = {
    "HOME": "",
    "XDG_CONFIG_HOME": ".config",
    "XDG_CACHE_HOME": ".cache",
    "XDG_DATA_HOME": ".local/share",
    "XDG_STATE_HOME": ".local/state",
    **dict.fromkeys(["TMPDIR", "TEMP", "TMP"], "tmp"),
}
_ON_WINDOWS = {"USERPROFILE": "", "APPDATA": "AppData/Roaming", "LOCALAPPDATA": "AppData/Local"}


def environment(agent: Agent, context: AgentContext, plan: AgentPlan) -> dict[str, str]:
    # Our placeholders are for this process. A child might take one for a provider to use.
    ours = {LISTED_IN, *os.environ.get(LISTED_IN, "").split()}
    env = {name: value for name, value in os.environ.items() if name not in ours}
    if agent.own_home:
        env = {name: value for name, value in env.items() if not name.startswith(agent.variables)}
        for name, folder in (_IN_THE_HOME | (_ON_WINDOWS if os.name == "nt" else {})).items():
            (context.home / folder).mkdir(parents=True, exist_ok=True)
            env[name] = str(context.home / folder)
    return {**env, "PWD": str(context.cwd), **context.proxy.env, **plan.env}


def program_path(agent: Agent, program: str, cwd: Path, env: dict[str, str]) -> str:
    name = str(cwd / program) if os.path.dirname(program) else program
    if found := shutil.which(name, path=env.get("PATH")):
        return os.path.abspath(found)
    cure = f" To install it: {agent.install}" if agent.install else ""
    place = "is not an executable file" if os.path.dirname(program) else "is not on the PATH"
    raise AgentReplayError(f"The program {program!r} {place}.{cure}")
