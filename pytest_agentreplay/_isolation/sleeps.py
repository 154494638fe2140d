"""The skipping of an SDK's wait before a retry, when the error that it waits out was replayed.

Only the sleeps of known libraries are skipped. The test's own stay as they are.
"""

from __future__ import annotations

import functools
import sys
import time
from collections.abc import Callable
from types import ModuleType
from typing import Any

from .._engine.playback import retry_is_next
from .._support.patching import Patches

_RETRYING = frozenset(
    """openai anthropic groq cohere mistralai google botocore aiobotocore litellm azure
    huggingface_hub agents urllib3 tenacity backoff stamina httpx_retries aiohttp_retry""".split()
)


def patch(patches: Patches) -> None:
    def patch_async(module: ModuleType) -> None:
        sleep = module.sleep

        @functools.wraps(sleep)
        async def shortened(delay: float, *args: Any, **keywords: Any) -> Any:
            return await sleep(_needed(delay), *args, **keywords)

        patches.set(module, "sleep", shortened)

    patches.set(time, "sleep", _Sleep(time.sleep))
    for name in "asyncio", "anyio":
        patches.on_import(name, patch_async)


class _Sleep:
    """Our `time.sleep`. Like the built-in, it must not become a method when a class holds it."""

    def __init__(self, sleep: Callable[[float], None]) -> None:
        self._sleep = sleep
        functools.update_wrapper(self, sleep)

    def __call__(self, delay: float) -> None:
        self._sleep(_needed(delay))


def _needed(delay: float) -> float:
    if not retry_is_next.get():
        return delay
    caller = sys._getframe(2).f_globals.get("__name__", "")
    return 0 if caller.partition(".")[0] in _RETRYING else delay
