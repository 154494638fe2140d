"""The skipping of sleeps that wait for nothing on replay: before a retry, and between two polls.

A sleep within an SDK is part of its call, which takes no time on replay. A sleep of the user's is
skipped only between polls, and only if nothing else goes on that could tell.
"""

from __future__ import annotations

import enum
import functools
import sys
import time
from types import FrameType, ModuleType
from typing import Any

from .._engine.playback import last_replayed, retry_is_next
from .._engine.polling import is_waited_out
from .._engine.runtime import runtime
from .._support.patching import Patches
from . import bystanders

_SDKS = frozenset(
    """openai anthropic groq cohere mistralai google botocore aiobotocore litellm azure
    huggingface_hub agents dspy""".split()
)
_RETRYING = _SDKS | {"urllib3", "tenacity", "backoff", "stamina", "httpx_retries", "aiohttp_retry"}


class _Skip(enum.Enum):
    """Whether a sleep may be skipped."""

    NO = enum.auto()
    YES = enum.auto()
    UNLESS_A_CHILD_RUNS = enum.auto()


def patch(patches: Patches) -> None:
    sleep = time.sleep

    def shortened(delay: float) -> None:
        skip = _may_skip(delay, sys._getframe(2))  # The frame in between is the disguise's.
        if skip is _Skip.UNLESS_A_CHILD_RUNS and bystanders.are_among_children():
            skip = _Skip.NO
        sleep(delay if skip is _Skip.NO else 0)

    _replace(time, shortened, patches)
    for name in "asyncio", "anyio":
        patches.on_import(name, functools.partial(_patch_async, patches))


def _patch_async(patches: Patches, module: ModuleType) -> None:
    sleep = module.sleep

    @functools.wraps(sleep)
    async def shortened(delay: float, *args: Any, **keywords: Any) -> Any:
        skip = _may_skip(delay, sys._getframe(1))
        if skip is _Skip.UNLESS_A_CHILD_RUNS:
            from asyncio import to_thread  # Under trio, there is always a bystander.

            if await to_thread(bystanders.are_among_children):
                skip = _Skip.NO
        return await sleep(delay if skip is _Skip.NO else 0, *args, **keywords)

    _replace(module, shortened, patches)


def _replace(module: ModuleType, ours: object, patches: Patches) -> None:
    """Also in the project's modules, which may have imported it by name as they were collected."""
    sleep, root = module.sleep, runtime.folders.root
    patches.set(module, "sleep", ours)
    for each in list(sys.modules.values()) if root else ():
        names = vars(each) if type(each) is ModuleType else {}  # A lazy one would load.
        if names.get("sleep") is sleep:
            file = names.get("__file__") or ""
            if file.startswith(root) and "site-packages" not in file:
                patches.put(each, "sleep", module.sleep)


def _may_skip(delay: float, caller: FrameType) -> _Skip:
    """Decide about a sleep. One replayed answer lets at most one be skipped."""
    last = last_replayed.get()
    if last is None or not delay:
        return _Skip.NO
    session, line = last
    if session is not runtime.current():  # A thread or a task may outlive its test.
        return _Skip.NO
    package = caller.f_globals.get("__name__", "").partition(".")[0]
    if retry_is_next.get() and package not in _RETRYING:
        return _Skip.NO
    last_replayed.set(None)
    if retry_is_next.get():
        return _Skip.YES
    if not (session and line and is_waited_out(line, session.cassette())):
        return _Skip.NO
    if package in _SDKS:
        return _Skip.YES
    return _Skip.NO if bystanders.are_in_this_process() else _Skip.UNLESS_A_CHILD_RUNS
