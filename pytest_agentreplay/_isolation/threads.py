"""The threads and pool jobs that code starts. They inherit no context, so ours is handed on.

That is what a call is made within: a block, a recorded function, a phase, or a server's handler.
"""

from __future__ import annotations

import contextlib
import functools
import threading
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any

from .._engine import context
from .._engine.runtime import runtime
from .._support.patching import Patches
from .numbering import batch_of_started, expect_a_loop, numbered

VARIABLES: tuple[ContextVar[Any], ...] = runtime.own, context.parent, context.phase, context.serving
_NOTHING = (None, None, "", 0)

unfinished_jobs: set[object] = set()
"""The futures of the jobs that thread pools have been given, and have yet to end."""


def patch(patches: Patches) -> None:
    start = threading.Thread.start

    def start_within(thread: threading.Thread) -> None:
        expect_a_loop()
        if batch := batch_of_started(thread):
            thread.run = functools.partial(batch.add(thread).run, thread.run)  # type: ignore[method-assign]
        if is_within_something():
            thread.run = carried(thread.run)  # type: ignore[method-assign]
        start(thread)

    patches.set(threading.Thread, "start", start_within)
    patches.on_import("concurrent.futures.thread", functools.partial(_patch_pools, patches))


def _patch_pools(patches: Patches, module: Any) -> None:
    submit = module.ThreadPoolExecutor.submit

    def submit_within(pool: Any, function: Any, /, *args: Any, **keywords: Any) -> Any:
        function = numbered(function, pool)
        if is_within_something():
            # This may start a worker, which will serve others too.
            job = _call_with(_NOTHING, submit, pool, carried(function), *args, **keywords)
        else:
            job = submit(pool, function, *args, **keywords)
        unfinished_jobs.add(job)
        job.add_done_callback(unfinished_jobs.discard)
        return job

    patches.set(module.ThreadPoolExecutor, "submit", submit_within)


def is_within_something() -> bool:
    return bool(context.parent.get() or context.phase.get() or context.serving.get())


def carried(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function`, to be called elsewhere within all that we are within here."""
    return functools.partial(_call_with, [variable.get() for variable in VARIABLES], function)


def _call_with(values: Sequence[object], function: Any, /, *args: Any, **keywords: Any) -> Any:
    with contextlib.ExitStack() as stack:
        for variable, value in zip(VARIABLES, values, strict=True):
            stack.enter_context(context.holding(variable, value))
        return function(*args, **keywords)
