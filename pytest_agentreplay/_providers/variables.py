"""The providers' environment variables, and the placeholders that stand in for unset ones."""

from __future__ import annotations

import contextlib
import io
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from .._support import disk
from .registry import PROVIDERS

PLACEHOLDER = "agent-replay-placeholder-"
LISTED_IN = "AGENT_REPLAY_PLACEHOLDERS"
"""Names the variables that we set, so that a worker process can tell them from the user's."""


def placeholder(name: str) -> str:
    return PLACEHOLDER + name.lower().replace("_", "-")


def _filled(tables: Iterable[Mapping[str, str]]) -> dict[str, str]:
    return {name: text.format(placeholder(name)) for each in tables for name, text in each.items()}


ENDPOINTS = _filled(provider.base_urls for provider in PROVIDERS)
"""Where a call goes when one of these variables is unset."""
# litellm builds requests from tables that it downloads, so every mode must use the bundled ones.
_TABLES = {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True"}
_ALWAYS = _filled(provider.variables for provider in PROVIDERS) | _TABLES
_OFFLINE = _ALWAYS | _filled(provider.offline_variables for provider in PROVIDERS)


def raw_environment() -> Mapping[Any, Any]:
    """The environment, for seeing that it has changed. To decode it costs more than a call."""
    return getattr(os.environ, "_data", os.environ)


def users_value(name: str) -> str:
    """What the user set a variable to. A placeholder of ours counts as unset."""
    value = os.environ.get(name, "")
    ours = _OFFLINE.get(name) or placeholder(name)
    return "" if value == ours and name in os.environ.get(LISTED_IN, "").split() else value


def placeholders(*, may_record: bool, root: Path) -> dict[str, str]:
    """What to set, so that clients can be built. A run that may record hides no real login.

    Any other run does hide those that expire and need the network, so as not to depend on them.
    """
    defined = set(_defined_in_dotenv(root)) if may_record else set()

    def is_set(*names: str) -> bool:
        return any(users_value(name) or name in defined for name in names)

    wanted = _ALWAYS if may_record else _OFFLINE
    values = {name: value for name, value in wanted.items() if not is_set(name)}
    for provider in PROVIDERS:
        if not is_set(*provider.keys, *provider.other_keys):
            values |= {name: placeholder(name) for name in provider.keys}
        for name in provider.set_up_elsewhere(is_set, may_record):
            values.pop(name, None)
    return values


def set_placeholders() -> dict[str, str]:
    """The variables that hold a placeholder of ours now."""
    listed = os.environ.get(LISTED_IN, "").split()
    ours = {name: _OFFLINE.get(name) or placeholder(name) for name in listed}
    return {name: value for name, value in ours.items() if os.environ.get(name) == value}


def replace_placeholders(values: dict[str, str]) -> None:
    """In a child process, whose environment is that of the time when it or its server started."""
    before = set_placeholders()
    if before != {name: it for name, it in values.items() if name in before or not os.getenv(name)}:
        for name in *before, LISTED_IN:
            os.environ.pop(name, None)
        Placeholders(values).set()


def placeholder_in(text: str) -> str | None:
    """The variable whose placeholder `text` holds."""
    if PLACEHOLDER not in text:
        return None
    match = re.search(PLACEHOLDER + "([a-z-]+?)(?:-aiplatform)?(?![a-z-])", text)
    return match[1].upper().replace("-", "_") if match else None


def _defined_in_dotenv(root: Path) -> Iterator[str]:
    for data in filter(None, map(_nearest_dotenv, {root, Path(disk.working_folder())})):
        from dotenv.parser import parse_stream  # `dotenv_values` would log each bad line.

        # python-dotenv must be told the encoding, and PowerShell saves UTF-16.
        text = io.StringIO(data.decode(json.detect_encoding(data), "replace"))
        yield from (line.key for line in parse_stream(text) if line.key and line.value)


def _nearest_dotenv(start: Path) -> bytes:
    """Loaders look upwards, and take the first. `find_dotenv` cannot be told where to start."""
    for folder in start, *start.parents:
        with contextlib.suppress(OSError):
            return disk.read(folder / ".env")
    return b""


class Placeholders:
    """Variables that we set for a while. `unset` takes back those that nobody has changed."""

    def __init__(self, values: dict[str, str]) -> None:
        self.values = values
        self._before: dict[str, tuple[str | None, str]] = {}

    def set(self) -> None:
        before = {name: os.environ.get(name) for name in (*self.values, LISTED_IN)}
        missing = {name: value for name, value in self.values.items() if not before[name]}
        if missing:
            missing[LISTED_IN] = " ".join([*(before[LISTED_IN] or "").split(), *missing])
        for name, value in missing.items():
            self._before.setdefault(name, (before[name], value))
            os.environ[name] = value

    def unset(self) -> None:
        while self._before:
            name, (before, ours) = self._before.popitem()
            if name != LISTED_IN and os.environ.get(name) != ours:
                continue
            if before is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = before
