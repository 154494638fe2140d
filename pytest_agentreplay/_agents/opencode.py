"""The adapter for OpenCode, and the reader of its database."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path

from .._providers.meaning import Usage
from . import detours
from .adapter import Agent, AgentContext, AgentPlan, LogReader
from .conversations import AgentTurn
from .logs import ODD_RECORD, count

_DISABLED = "AUTOUPDATE MODELS_FETCH LSP_DOWNLOAD DEFAULT_PLUGINS CLAUDE_CODE".split()
_MESSAGES = """
    SELECT session.id, message.id, directory, data, message.time_updated
    FROM message JOIN session ON session.id = session_id
    WHERE message.time_updated >= ? ORDER BY message.time_updated
"""


class OpenCode(Agent):
    """OpenCode."""

    name = "opencode"
    install = "npm install -g opencode-ai"
    variables = ("OPENCODE", "ANTHROPIC_", "OPENAI_")
    ignore = (
        "prompt_cache_key",
        r"/(?<=Today's date: )\w{3} \w{3} \d\d \d{4}/",
        r"/(?m)^  Platform: \w+$/",
        r"/(?<=Be aware: )OS: \w+, Shell: \S+/",
    )
    volatile = (r"\bses_[0-9a-f]{12}[0-9A-Za-z]{14}\b",)

    def plan(self, context: AgentContext) -> AgentPlan:
        urls = {
            "anthropic": context.proxy.env["ANTHROPIC_BASE_URL"] + "/v1",
            "openai": context.proxy.env["OPENAI_BASE_URL"],
        }
        config = {
            # Any other provider would be called directly, on replay too.
            "enabled_providers": list(urls),
            "provider": {name: {"options": {"baseURL": url}} for name, url in urls.items()},
            "agent": {"title": {"disable": True}},  # That call races with the end of the run.
            "share": "disabled",
        }
        env = {f"OPENCODE_DISABLE_{name}": "1" for name in _DISABLED}
        env["OPENCODE_CONFIG_CONTENT"] = json.dumps(config)
        _keep_npm_offline(context.home / ".config" / "opencode")
        return AgentPlan("opencode", context.args, env)

    def _detour(self, context: AgentContext) -> str | None:
        return detours.of_opencode(context.args, context.cwd)

    def log_root(self, context: AgentContext) -> Path:
        return context.home / ".local" / "share" / "opencode"

    def log_reader(self, root: Path) -> LogReader:
        import sqlite3

        address = f"{(root / 'opencode.db').as_uri()}?mode=ro"
        since = 0

        def read() -> Iterator[AgentTurn]:
            nonlocal since
            try:
                with contextlib.closing(sqlite3.connect(address, uri=True)) as database:
                    rows = database.execute(_MESSAGES, [since]).fetchall()
            except sqlite3.Error:
                return  # It has not been made yet.
            for *row, since in rows:  # noqa: B007
                with contextlib.suppress(*ODD_RECORD):
                    yield _turn(*row)

        return read


def _keep_npm_offline(config: Path) -> None:
    """It would install its plugin SDK into each new home, in the background."""
    if not config.exists():
        config.mkdir(parents=True)
        (config / ".npmrc").write_text("offline=true\n")


def _turn(conversation: str, id: str, cwd: str, data: str) -> AgentTurn:
    """`KeyError` for any message but a finished answer."""
    message = json.loads(data)
    at, counts, _ = message["time"]["completed"] / 1000, message["tokens"], message["finish"]
    read, written = count(counts["cache"], "read"), count(counts["cache"], "write")
    reasoning = count(counts, "reasoning")
    usage = Usage(
        count(counts, "input") + read + written,
        count(counts, "output") + reasoning,
        cache_read_tokens=read,
        cache_write_tokens=written,
        reasoning_tokens=reasoning,
    )
    return AgentTurn(conversation, id, cwd, at, message["modelID"], usage)
