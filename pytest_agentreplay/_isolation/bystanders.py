"""The bystanders of a sleep: whatever goes on meanwhile, and so could tell if it were skipped.

What we cannot look into counts as one. To sleep in vain costs only time.
"""

from __future__ import annotations

import signal
import sys
import threading
import traceback
from types import FrameType
from typing import Any

from .._support import jobs
from .._support.stacks import other_threads
from .._support.tasks import trio_task
from . import numbering, threads

# A thread that runs one of these acts only when it is asked to, and whoever asks is seen.
_SERVING = {"socketserver", "concurrent.futures.thread", "trio._core._thread_cache"}
# An idle worker of anyio's runs only these. Its timeout does no more than end it.
_IDLE_IN_ANYIO = {"threading", "queue", "anyio._backends._asyncio"}
_OF_MULTIPROCESSING = ("multiprocessing.resource_tracker", "multiprocessing.forkserver")


def are_in_this_process() -> bool:
    """Whether a job, an alarm, an event loop or a thread has something to do."""
    if threads.unfinished_jobs or _has_an_alarm() or _loop_has_work():
        return True
    with other_threads() as frames:
        return any(
            _is_at_work(thread, frames[thread.ident])
            for thread in threading.enumerate()
            if thread.ident in frames
        )


def are_among_children() -> bool:
    """Whether a child process is running. To find that out reads files."""
    import psutil

    try:
        for child in psutil.Process().children():
            if child.status() == psutil.STATUS_ZOMBIE:
                continue
            command = " ".join(child.cmdline())
            if child.children() or not any(name in command for name in _OF_MULTIPROCESSING):
                return True
    except psutil.Error:
        return True
    return False


def _has_an_alarm() -> bool:
    if not hasattr(signal, "getitimer") or not signal.getitimer(signal.ITIMER_REAL)[0]:
        return False
    return not _is_of_the_run(signal.getsignal(signal.SIGALRM))


def _loop_has_work() -> bool:
    """Whether this thread's loop has a task to run, a timer, or a connection to listen to."""
    monkey = sys.modules.get("gevent.monkey")
    if trio_task() or (monkey and monkey.is_module_patched("time")):
        return True
    asyncio = sys.modules.get("asyncio")
    loop = asyncio._get_running_loop() if asyncio else None
    if loop is None:
        return False
    try:
        has_timers = any(not timer.cancelled() for timer in loop._scheduled)
        # A loop always listens to one socket of its own, by which other threads wake it.
        return has_timers or bool(loop._ready) or len(loop._selector.get_map()) > 1
    except AttributeError:
        return True


def _is_at_work(thread: Any, frame: FrameType) -> bool:
    if not hasattr(thread, "_target"):
        return False  # `run` has returned.
    if _is_of_the_run(thread._target or getattr(thread, "function", None)):  # That of a `Timer`.
        return False
    modules = {each.f_globals.get("__name__") for each, _ in traceback.walk_stack(frame)}
    # These only hand our context on.
    modules -= {threads.__name__, numbering.__name__, jobs.__name__}
    # xdist's workers have such a thread for their connection to the controller.
    is_foreign = isinstance(thread, threading._DummyThread) and "execnet.gateway_base" in modules
    if is_foreign or modules & _SERVING:
        return False
    if frame.f_code is not threading.Condition.wait.__code__:  # As queues and events wait too.
        return True
    names = frame.f_locals
    is_woken = names.get("waiter") not in list(names["self"]._waiters)
    return is_woken or (names["timeout"] is not None and modules != _IDLE_IN_ANYIO)


def _is_of_the_run(function: object) -> bool:
    """Whether it is a pytest plugin's, as our threads and the alarm of pytest-timeout are."""
    return str(getattr(function, "__module__", "")).startswith("pytest_")
