"""A pytest plugin that records a test's calls to LLM providers once, and replays them offline.

The plugin loads in every pytest run, so each name is imported when it is first asked for.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ._agents.adapter import Agent as Agent
    from ._agents.adapter import AgentContext as AgentContext
    from ._agents.adapter import AgentPlan as AgentPlan
    from ._agents.conversations import AgentReport as AgentReport
    from ._agents.conversations import AgentTurn as AgentTurn
    from ._agents.running import AgentRun as AgentRun
    from ._api.block import use_cassette as use_cassette
    from ._api.replay import Replay as Replay
    from ._clients.proxy.serving import Proxy as Proxy
    from ._functions.functions import recorded as recorded
    from ._functions.phases import Step as Step
    from ._functions.windows import Window as Window
    from ._journal.folder import derive_run_id as derive_run_id
    from ._journal.journal import Journal as Journal
    from ._providers.meaning import Meaning as Meaning
    from ._providers.meaning import Message as Message
    from ._providers.meaning import Reply as Reply
    from ._providers.meaning import ToolCall as ToolCall
    from ._providers.meaning import Usage as Usage
    from ._review.call import Call as Call
    from ._support.errors import AgentReplayError as AgentReplayError
    from ._support.errors import AgentReplayWarning as AgentReplayWarning
    from ._support.errors import CassetteMiss as CassetteMiss
    from ._support.model import Content as Content
    from ._support.model import Request as Request
    from ._support.model import Response as Response

_MODULES = {
    "_agents.adapter": "Agent AgentContext AgentPlan",
    "_agents.conversations": "AgentReport AgentTurn",
    "_agents.running": "AgentRun",
    "_api.block": "use_cassette",
    "_api.replay": "Replay",
    "_clients.proxy.serving": "Proxy",
    "_functions.functions": "recorded",
    "_functions.phases": "Step",
    "_functions.windows": "Window",
    "_journal.folder": "derive_run_id",
    "_journal.journal": "Journal",
    "_providers.meaning": "Meaning Message Reply ToolCall Usage",
    "_review.call": "Call",
    "_support.errors": "AgentReplayError AgentReplayWarning CassetteMiss",
    "_support.model": "Content Request Response",
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names.split()}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    import importlib

    return getattr(importlib.import_module(f".{_HOMES[name]}", __name__), name)


def __dir__() -> list[str]:
    return __all__
