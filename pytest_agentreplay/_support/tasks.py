"""The task that is running, under asyncio or trio. Neither is imported for this."""

from __future__ import annotations

import sys
import threading
from contextvars import ContextVar
from typing import Any

acting_for: ContextVar[tuple[int, int] | None] = ContextVar("agent_replay_acting_for", default=None)
"""The caller whose work this thread is doing."""


def asyncio_task() -> Any:
    return _task_of("asyncio") if _asyncio_loop() else None  # To raise would cost more.


def trio_task() -> Any:
    return _task_of("trio.lowlevel") if "trio.lowlevel" in sys.modules else None


def is_on_a_loop() -> bool:
    """Whether to block this thread would stop an event loop."""
    return bool(_asyncio_loop()) or trio_task() is not None


def _asyncio_loop() -> object:
    running_loop = getattr(sys.modules.get("asyncio"), "_get_running_loop", None)
    return running_loop and running_loop()


def _task_of(module: str) -> Any:
    try:
        return sys.modules[module].current_task()
    except (KeyError, AttributeError, RuntimeError):
        return None


def this_caller() -> tuple[int, int]:
    """The running thread and task."""
    return acting_for.get() or (threading.get_ident(), id(trio_task() or asyncio_task()))
