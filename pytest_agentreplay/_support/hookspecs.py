"""The hooks that a `conftest.py` or an installed plugin may implement.

This module is imported in every pytest run.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import pluggy

if TYPE_CHECKING:
    from collections.abc import Iterable

    from .model import Content, Request, Response

PREFIX = "pytest_agent_replay_"
hookspec = pluggy.HookspecMarker("pytest")


@hookspec
def pytest_agent_replay_normalize(request: Content, _settings: Any) -> None:
    """Change `request` in place, so that what does not matter is the same in every run.

    It is called for today's request and for the recorded ones, only when none matches exactly.
    `_settings` is for the built-in rules alone.
    """


@hookspec
def pytest_agent_replay_redact(text: str) -> Iterable[str] | None:
    """Return the pieces of `text` that must never be written."""


@hookspec(firstresult=True)
def pytest_agent_replay_dialect(request: Request, response: Response | None) -> Any:
    """Return the `Meaning` of a model call, or `None` for a call that you don't know."""


@hookspec
def pytest_agent_replay_agents() -> Iterable[Any] | None:
    """Return adapters for coding agents."""
