"""A detour, which is a setting that would send an agent's model calls round the proxy.

Such calls would be live even on replay. Overruling the setting could send one service's key to
another, so the run is refused. A base URL in the files of Codex or OpenCode cannot overrule ours.
"""

from __future__ import annotations

import contextlib
import itertools
import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from .._support.printable import shown

_CLAUDE_VARIABLES = (
    r"ANTHROPIC_(?:BASE_URL|UNIX_SOCKET)"
    r"|CLAUDE_CODE_USE_(?:BEDROCK|VERTEX|FOUNDRY|MANTLE|GATEWAY|ANTHROPIC_\w+)"
)
_MANAGED = (
    "/etc/claude-code",
    "/Library/Application Support/ClaudeCode",
    "C:/Program Files/ClaudeCode",
)
_CODEX_SETTINGS = r"\s*model_provider(?:\s*=|s\s*=|s\.\W?agent-replay\W?(?:\.base_url)?\s*=)"


def of_claude(args: Sequence[str], cwd: Path, home: Path) -> str | None:
    for place, source, data in _claude_settings(args, cwd, home):
        variables = {name.upper(): value for name, value in _variables(data).items()}
        spared = set(re.split(r"[\s,]+", str(variables.get("NO_PROXY")))) & {"127.0.0.1", "*"}
        for name, value in variables.items():
            if name in ("HTTP_PROXY", "HTTPS_PROXY") and value and not spared:
                return f"{place} sets {name}.\n  Set NO_PROXY beside it, with 127.0.0.1 in it."
            is_off = name.startswith("CLAUDE") and str(value).lower() in ("", "0", "false")
            if re.fullmatch(_CLAUDE_VARIABLES, name) and not is_off:
                skip = f', or leave "{source}" out of --setting-sources' if source else ""
                return (
                    f"{place} sets {name}.\n  Remove it there{skip}. To record through a gateway, "
                    "set ANTHROPIC_BASE_URL in your own environment."
                )
    return None


def of_codex(args: Sequence[str]) -> str | None:
    settings = _values(args, "--config") + _values(args, "-c")
    settings += [arg[2:] for arg in args if arg.startswith("-c")]
    if "--oss" in args or any(re.match(_CODEX_SETTINGS, each) for each in settings):
        return (
            "its arguments choose a model provider.\n  Remove that. To record through another "
            "server, set OPENAI_BASE_URL in your own environment."
        )
    return None


def of_opencode(args: Sequence[str], cwd: Path) -> str | None:
    """It has no other providers than these two, and would fail without saying why."""
    models = _values(args, "-m") + _values(args, "--model")
    if not models and "run" in args and not _values(args, "--agent"):
        with contextlib.suppress(ValueError, LookupError, TypeError, RecursionError):
            models = [str(json.loads(_read(cwd / "opencode.json"))["model"])]
    if models and re.match(r"(?!anthropic/|openai/)[\w.-]+/", models[-1]):
        return (
            f"the model {models[-1]} is of another provider.\n  Choose one of anthropic/ or "
            "openai/ with -m. To record through another server, set OPENAI_BASE_URL in your own "
            "environment."
        )
    return None


def _claude_settings(
    args: Sequence[str], cwd: Path, home: Path
) -> Iterator[tuple[str, str, bytes]]:
    """Each with where it stands, and its name in `--setting-sources` if it has one."""
    sources = (_values(args, "--setting-sources") or ["user,project,local"])[-1]
    files = [
        ("user", home / ".claude/settings.json"),
        ("project", cwd / ".claude/settings.json"),
        *(("local", each / ".claude/settings.local.json") for each in (cwd, *_checkouts(cwd))),
        ("", home / ".claude/.claude.json"),
    ]
    for folder in filter(Path.is_absolute, map(Path, _MANAGED)):
        managed = folder / "managed-settings.json", *folder.glob("managed-settings.d/*.json")
        files += [("", each) for each in managed]
    for given in _values(args, "--settings"):
        if given.lstrip().startswith("{"):
            yield "--settings", "", given.encode(errors="replace")
        else:
            files.append(("", cwd / given))
    for source, path in files:
        if source in sources:
            yield shown(path), source, _read(path)


def _checkouts(cwd: Path) -> Iterator[Path]:
    """The top of the git work tree, and that of the main one if it is a linked one."""
    for top in itertools.islice((p for p in (cwd, *cwd.parents) if (p / ".git").exists()), 1):
        yield top
        link = _read(top / ".git").decode(errors="replace")
        if main := re.match(r"gitdir: (.*)/\.git/worktrees/", link):
            yield top / main[1]


def _variables(data: bytes) -> dict[str, Any]:
    try:
        return dict(json.loads(data).get("env", {}))
    except (ValueError, AttributeError, TypeError, RecursionError):
        # The agent may be able to read what we cannot, so any mention counts.
        return dict.fromkeys(re.findall(f'"({_CLAUDE_VARIABLES})"\\s*:', data.decode("latin-1")), 1)


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes() if path.is_file() else b""
    except OSError:
        return b""


def _values(args: Sequence[str], option: str) -> list[str]:
    values = [value for name, value in itertools.pairwise(args) if name == option]
    return values + [arg.partition("=")[2] for arg in args if arg.startswith(f"{option}=")]
