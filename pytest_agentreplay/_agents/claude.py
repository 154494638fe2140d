"""The adapter for Claude Code, and the reader of its logs."""

from __future__ import annotations

import uuid
from pathlib import Path
from typing import Any

from .._providers.meaning import Usage
from . import detours
from .adapter import Agent, AgentContext, AgentPlan, LogReader
from .conversations import AgentTurn
from .logs import count, json_lines, seconds

_SWITCHES = """
    CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC DISABLE_AUTOUPDATER DISABLE_TELEMETRY
    DISABLE_ERROR_REPORTING CLAUDE_CODE_DISABLE_GIT_INSTRUCTIONS CLAUDE_CODE_DISABLE_AUTO_MEMORY
""".split()
_CHOOSES_A_CONVERSATION = {"--session-id", "--resume", "-r", "--continue", "-c", "--from-pr"}


class Claude(Agent):
    """Claude Code."""

    name = "claude"
    install = "npm install -g @anthropic-ai/claude-code"
    variables = ("CLAUDE", "ANTHROPIC_")
    ignore = (
        "metadata",
        # It makes up that id itself when we pass none, as under the Claude Agent SDK.
        "headers.x-claude-code-session-id",
        r"/(?<=Today's date is )\d{4}-\d\d-\d\d/",
        r"/(?m)^ - (?:Platform|Shell|OS Version): .*/",
        r"/\.\w{3}(?=; cc_entrypoint=)/",  # A checksum of the prompt, folders and all.
        r"/(?<=duration_ms[:>]) ?\d+/",
        # The model quotes the id of a task, in an answer that we replayed.
        "messages[*].content[*].input.task_id",
    )
    volatile = (
        r"\ba[0-9a-f]{16}\b",  # A subagent.
        r'(?:(?<=with ID: )|(?<=stopped task: )|(?<=task_id":")|(?<=<task[-_]id>)|(?<=/tasks/)'
        r"|(?<=/tool-results/))b[0-9a-z]{8}\b",  # A task.
        # The folder of its files, which is named after the user and the working folder.
        r"(?:\bclaude-\d+/|(?<=\.claude/projects/))[\w-]+(?=/[0-9a-f]{8}-)",
    )

    def plan(self, context: AgentContext) -> AgentPlan:
        env = dict.fromkeys(_SWITCHES, "1") | {
            "CLAUDE_CONFIG_DIR": str(context.home / ".claude"),
            "CLAUDE_CODE_TMPDIR": str(context.home / "tmp"),
        }
        if _CHOOSES_A_CONVERSATION & {arg.partition("=")[0] for arg in context.args}:
            return AgentPlan("claude", context.args, env)
        conversation = str(uuid.uuid4())
        return AgentPlan("claude", ["--session-id", conversation, *context.args], env, conversation)

    def _detour(self, context: AgentContext) -> str | None:
        return detours.of_claude(context.args, context.cwd, context.home)

    def log_root(self, context: AgentContext) -> Path:
        return context.home / ".claude" / "projects"

    def log_reader(self, root: Path) -> LogReader:
        return json_lines(root, "**/*.jsonl", _turn)


def _turn(record: Any, notes: dict[str, Any]) -> AgentTurn | None:
    """Each block of an answer has a record, with the same id and usage."""
    cwd = notes.setdefault("cwd", record["cwd"])
    message = record["message"]
    if record["type"] != "assistant" or message["model"] == "<synthetic>":
        return None
    if not message["stop_reason"]:
        return None  # Its usage is not final.
    counts = message["usage"]
    read = count(counts, "cache_read_input_tokens")
    written = count(counts, "cache_creation_input_tokens")
    usage = Usage(
        count(counts, "input_tokens") + read + written,
        count(counts, "output_tokens"),
        cache_read_tokens=read,
        cache_write_tokens=written,
    )
    at = seconds(record["timestamp"])
    return AgentTurn(record["sessionId"], message["id"], cwd, at, message["model"], usage)
