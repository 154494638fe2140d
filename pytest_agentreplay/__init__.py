"""Record a test's calls to LLM providers once, and replay them offline.

The plugin loads in every pytest run, so each name is imported when it is first asked for.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ._api import Replay as Replay
    from ._api import use_cassette as use_cassette
    from ._errors import AgentReplayError as AgentReplayError
    from ._errors import AgentReplayWarning as AgentReplayWarning
    from ._errors import CassetteMiss as CassetteMiss
    from ._model import Content as Content
    from ._model import Request as Request
    from ._model import Response as Response

_HOMES = {
    "AgentReplayError": "_errors",
    "AgentReplayWarning": "_errors",
    "CassetteMiss": "_errors",
    "Content": "_model",
    "Replay": "_api",
    "Request": "_model",
    "Response": "_model",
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
