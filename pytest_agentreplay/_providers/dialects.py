"""The hook that asks the dialects what a call means. Recording and replay never depend on it."""

from __future__ import annotations

import warnings
from collections.abc import Callable

import pluggy

from .._support.errors import AgentReplayWarning
from .._support.model import Request, Response
from . import kit
from .registry import PROVIDERS

_BY_DOMAIN = {domain: provider.name for provider in PROVIDERS for domain in provider.domains}
_DIALECTS = [dialect for provider in reversed(PROVIDERS) for dialect in provider.dialects]


@pluggy.HookimplMarker("pytest")(trylast=True)
def pytest_agent_replay_dialect(request: Request, response: Response | None) -> kit.Meaning | None:
    """The built-in dialects, as one implementation of the hook. A user's are asked first."""
    call = _parsed(request, response)
    return next(filter(None, (dialect(call) for dialect in _DIALECTS)), None)


def chat_of(request: Request) -> kit.Chat | None:
    """How a built-in dialect writes a reply to this request, if it asks a model for one."""
    call = _parsed(request, None)
    chats = (chat(call) for provider in reversed(PROVIDERS) for chat in provider.chats)
    return next(filter(None, chats), None)


def _parsed(request: Request, response: Response | None) -> kit.ParsedCall:
    call = kit.ParsedCall(request, response)
    served = (each.name for each in reversed(PROVIDERS) if each.serves and each.serves(call))
    call.provider = next(served, None) or _BY_DOMAIN.get(".".join(call.host.split(".")[-2:]), "")
    return call


def interpret(
    request: Request,
    response: Response | None,
    dialects: Callable[..., object] = pytest_agent_replay_dialect,
) -> kit.Meaning | None:
    """Ask `dialects`, the hook's caller. One that is broken costs a warning, not the call."""
    try:
        meaning = dialects(request=request, response=response)
    except Exception as error:
        # Its message could quote the body, and so a secret. Where it arose cannot.
        import traceback

        frame = traceback.extract_tb(error.__traceback__)[-1]
        fault = f"raised {type(error).__name__} at {frame.filename}:{frame.lineno}"
    else:
        if meaning is None or isinstance(meaning, kit.Meaning):
            return meaning
        fault = f"returned a {type(meaning).__name__}"
    warnings.warn(
        f"A pytest_agent_replay_dialect hook {fault}, so a call has no text, tool calls or usage. "
        "It must return a Meaning or None, also for an error or a missing response.",
        AgentReplayWarning,
        stacklevel=2,
    )
    return None
