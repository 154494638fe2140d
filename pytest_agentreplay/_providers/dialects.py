"""What a provider's bodies mean. Recording and replay never depend on it.

A dialect is a function of a request and its response, if there is one. It returns a
`Meaning`, or `None` for a call that is not its own.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING

import pluggy

from .._support.errors import AgentReplayWarning
from .meaning import Meaning, Message, ToolCall, Usage

if TYPE_CHECKING:
    from .._support.model import Request, Response

__all__ = ["Meaning", "Message", "ToolCall", "Usage", "interpret", "pytest_agent_replay_dialect"]


@pluggy.HookimplMarker("pytest")(trylast=True)
def pytest_agent_replay_dialect(request: Request, response: Response | None) -> Meaning | None:
    """The built-in dialects, as one implementation of the hook. A user's are asked first."""
    from . import (
        anthropic,
        bedrock,
        cohere,
        gemini,
        ollama,
        openai_chat,
        openai_embeddings,
        openai_responses,
    )

    for module in (
        openai_chat,
        openai_responses,
        anthropic,
        gemini,
        bedrock,
        cohere,
        ollama,
        openai_embeddings,
    ):
        meaning: Meaning | None = module.dialect(request, response)
        if meaning:
            return meaning
    return None


def interpret(
    request: Request,
    response: Response | None,
    dialects: Callable[..., object] = pytest_agent_replay_dialect,
) -> Meaning | None:
    """Ask `dialects`, the hook's caller. One that is broken costs a warning, not the call."""
    try:
        meaning = dialects(request=request, response=response)
    except Exception as error:
        # Its message could quote the body, and so a secret. Where it arose cannot.
        import traceback

        frame = traceback.extract_tb(error.__traceback__)[-1]
        fault = f"raised {type(error).__name__} at {frame.filename}:{frame.lineno}"
    else:
        if meaning is None or isinstance(meaning, Meaning):
            return meaning
        fault = f"returned a {type(meaning).__name__}"
    warnings.warn(
        f"A pytest_agent_replay_dialect hook {fault}, so a call has no text, tool calls or usage. "
        "It must return a Meaning or None, also for an error or a missing response.",
        AgentReplayWarning,
        stacklevel=2,
    )
    return None
