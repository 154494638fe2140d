"""Record a test's calls to LLM providers once, and replay them offline.

The plugin loads in every pytest run, so each name is imported when it is first asked for.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ._agents import Agent as Agent
    from ._agents import AgentContext as AgentContext
    from ._agents import AgentPlan as AgentPlan
    from ._agents import AgentReport as AgentReport
    from ._agents import AgentRun as AgentRun
    from ._agents import AgentTurn as AgentTurn
    from ._api import Replay as Replay
    from ._api import use_cassette as use_cassette
    from ._api.calls import Call as Call
    from ._dialects import Meaning as Meaning
    from ._dialects import Message as Message
    from ._dialects import ToolCall as ToolCall
    from ._dialects import Usage as Usage
    from ._errors import AgentReplayError as AgentReplayError
    from ._errors import AgentReplayWarning as AgentReplayWarning
    from ._errors import CassetteMiss as CassetteMiss
    from ._journal import Journal as Journal
    from ._journal import derive_run_id as derive_run_id
    from ._model import Content as Content
    from ._model import Request as Request
    from ._model import Response as Response
    from ._proxy import Proxy as Proxy
    from ._steps.functions import recorded as recorded
    from ._steps.phases import Step as Step
    from ._steps.windows import Window as Window

_HOMES = {
    "Agent": "_agents",
    "AgentContext": "_agents",
    "AgentPlan": "_agents",
    "AgentReplayError": "_errors",
    "AgentReplayWarning": "_errors",
    "AgentReport": "_agents",
    "AgentRun": "_agents",
    "AgentTurn": "_agents",
    "Call": "_api.calls",
    "CassetteMiss": "_errors",
    "Content": "_model",
    "Journal": "_journal",
    "Meaning": "_dialects",
    "Message": "_dialects",
    "Proxy": "_proxy",
    "Replay": "_api",
    "Request": "_model",
    "Response": "_model",
    "Step": "_steps.phases",
    "ToolCall": "_dialects",
    "Usage": "_dialects",
    "Window": "_steps.windows",
    "derive_run_id": "_journal",
    "recorded": "_steps.functions",
    "use_cassette": "_api",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    import importlib

    return getattr(importlib.import_module(f".{_HOMES[name]}", __name__), name)


def __dir__() -> list[str]:
    return __all__
