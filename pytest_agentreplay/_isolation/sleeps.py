"""The skipping of sleeps that wait for nothing on replay: before a retry, and between two polls.

Before a retry, only the sleeps of known libraries are skipped.
"""

from __future__ import annotations

import functools
import sys
import time
from collections.abc import Callable
from types import ModuleType
from typing import Any

from .._cassette.lines import Line
from .._engine.playback import last_replayed, retry_is_next
from .._engine.polling import is_waited_out
from .._engine.runtime import runtime
from .._engine.session import Session
from .._support.patching import Patches
from .._support.tasks import this_caller

_RETRYING = frozenset(
    """openai anthropic groq cohere mistralai google botocore aiobotocore litellm azure
    huggingface_hub agents urllib3 tenacity backoff stamina httpx_retries aiohttp_retry
    dspy""".split()
)


def patch(patches: Patches) -> None:
    def patch_async(module: ModuleType) -> None:
        sleep = module.sleep

        @functools.wraps(sleep)
        async def shortened(delay: float, *args: Any, **keywords: Any) -> Any:
            return await sleep(_needed(delay), *args, **keywords)

        _replace(module, shortened, patches)

    _replace(time, _Sleep(time.sleep), patches)
    for name in "asyncio", "anyio":
        patches.on_import(name, patch_async)


def _replace(module: ModuleType, ours: object, patches: Patches) -> None:
    """Also in the project's modules, which may have imported it by name as they were collected."""
    sleep, root = module.sleep, runtime.folders.root
    patches.set(module, "sleep", ours)
    for each in list(sys.modules.values()) if root else ():
        names = vars(each) if type(each) is ModuleType else {}  # A lazy one would load.
        if names.get("sleep") is sleep:
            file = names.get("__file__") or ""
            if file.startswith(root) and "site-packages" not in file:
                patches.set(each, "sleep", ours)


class _Sleep:
    """Our `time.sleep`. Like the built-in, it must not become a method when a class holds it."""

    def __init__(self, sleep: Callable[[float], None]) -> None:
        self._sleep = sleep
        functools.update_wrapper(self, sleep)

    def __call__(self, delay: float) -> None:
        self._sleep(_needed(delay))


def _needed(delay: float) -> float:
    if (last := last_replayed.get()) and delay and last[2] == this_caller():
        last_replayed.set(None)
        session, line, _ = last
        if not session.closed and session.run(_is_between_polls, line):
            return 0
    if not retry_is_next.get():
        return delay
    caller = sys._getframe(2).f_globals.get("__name__", "")
    return 0 if caller.partition(".")[0] in _RETRYING else delay


def _is_between_polls(session: Session, line: Line) -> bool:
    return is_waited_out(line, session.cassette())
