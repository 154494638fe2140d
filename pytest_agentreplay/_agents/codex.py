"""The adapter for OpenAI's Codex, and the reader of its logs."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from .._providers.meaning import Usage
from . import detours
from .adapter import Agent, AgentContext, AgentPlan, LogReader
from .conversations import AgentTurn
from .logs import count, json_lines, seconds


class Codex(Agent):
    """OpenAI's Codex."""

    name = "codex"
    install = "npm install -g @openai/codex"
    variables = ("CODEX_", "OPENAI_")
    ignore = (
        "client_metadata",
        # These three hold the id that it makes up for the conversation.
        "prompt_cache_key",
        "headers.session-id",
        "headers.thread-id",
        "input[*].id",
        r"/<(current_date|timezone|shell)>[^<]*</\1>/",
        # In the order of their names. The same request lists them again, in a fixed order.
        r"/The writable roots are `.*`\./",
        r"/(?m)^(?:Chunk ID: \w+|Wall time:? [\d.]+ seconds|Original token count: \d+)$/",
        r'/"(?:chunk_id|wall_time_seconds|duration_seconds|original_token_count)": ?"?[\w.-]+"?/',
    )
    volatile = (
        # The number of a command that is still running.
        r'(?:(?<=running with session ID )|(?<=session_id":)|(?<=session_id": )|(?<=session_id: )'
        r"|(?<=session_id:))\d+|\b\d+(?=[^<>]{0,200}</command_sessions>)",
    )

    def plan(self, context: AgentContext) -> AgentPlan:
        home = context.home / ".codex"
        home.mkdir(exist_ok=True)
        # A provider of our own, because the built-in one tries a WebSocket first.
        settings = {
            "model_provider": "agent-replay",
            "model_providers.agent-replay.name": "agent-replay",
            "model_providers.agent-replay.base_url": context.proxy.env["OPENAI_BASE_URL"],
            "model_providers.agent-replay.env_key": "OPENAI_API_KEY",
            "model_providers.agent-replay.wire_api": "responses",
            "check_for_update_on_startup": "false",
            "analytics.enabled": "false",
            "feedback.enabled": "false",
            "features.plugins": "false",
            "otel.metrics_exporter": "none",
        }
        options = [word for name, value in settings.items() for word in ("-c", f"{name}={value}")]
        return AgentPlan("codex", [*options, *context.args], {"CODEX_HOME": str(home)})

    def _detour(self, context: AgentContext) -> str | None:
        return detours.of_codex(context.args)

    def log_root(self, context: AgentContext) -> Path:
        return context.home / ".codex" / "sessions"

    def log_reader(self, root: Path) -> LogReader:
        return json_lines(root, "**/rollout-*.jsonl", _turn)


def _turn(record: Any, notes: dict[str, Any]) -> AgentTurn | None:
    """Usage is logged twice. Only this record has the id of its response."""
    payload = record["payload"]
    if record["type"] in ("session_meta", "turn_context"):
        notes["cwd"] = payload["cwd"]
    if record["type"] != "token_usage_record":
        return None
    counts = payload["usage"]
    usage = Usage(
        count(counts, "input_tokens"),
        count(counts, "output_tokens"),
        cache_read_tokens=count(counts, "cached_input_tokens"),
        cache_write_tokens=count(counts, "cache_write_input_tokens"),
        reasoning_tokens=count(counts, "reasoning_output_tokens"),
    )
    at, model = seconds(record["timestamp"]), payload["model"]
    return AgentTurn(payload["thread_id"], payload["response_id"], notes["cwd"], at, model, usage)
