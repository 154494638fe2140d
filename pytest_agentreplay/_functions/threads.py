"""The threads and greenlets that a step starts. They inherit no context, so ours is handed on."""

from __future__ import annotations

import contextlib
import functools
import importlib
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import Context, ContextVar
from typing import Any

from .._engine import context
from .._engine.runtime import runtime
from .._support.patching import Patches

_VARIABLES: tuple[ContextVar[Any], ...] = (runtime.own, context.parent, context.phase)
_NOTHING = (None, None, "")


def _patch(patches: Patches) -> None:
    start = threading.Thread.start
    submit: Any = ThreadPoolExecutor.submit

    @functools.wraps(start)
    def start_within(thread: threading.Thread) -> None:
        if context.parent.get() or context.phase.get():
            thread.run = _carried(thread.run)  # type: ignore[method-assign]
        start(thread)

    @functools.wraps(submit)
    def submit_within(pool: Any, function: Any, /, *args: Any, **keywords: Any) -> Any:
        task = _carried(function)
        # This may start a worker, which will serve others too.
        return _call_with(_NOTHING, submit, pool, task, *args, **keywords)

    patches.set(threading.Thread, "start", start_within)
    patches.set(ThreadPoolExecutor, "submit", submit_within)
    patches.on_import("gevent", functools.partial(_patch_gevent, patches))


def _patch_gevent(patches: Patches, gevent: Any) -> None:
    pool = importlib.import_module("gevent.threadpool").ThreadPool
    spawn = pool.spawn

    @functools.wraps(spawn)
    def spawn_within(pool: Any, function: Any, /, *args: Any, **keywords: Any) -> Any:
        return spawn(pool, _carried(function), *args, **keywords)

    patches.set(pool, "spawn", spawn_within)
    gevent.Greenlet.add_spawn_callback(_hand_on)  # Outside a step it does nothing, so it stays.


def _hand_on(greenlet: Any) -> None:
    if context.parent.get() or context.phase.get():
        greenlet.gr_context = its_own = (greenlet.gr_context or Context()).copy()
        for variable in _VARIABLES:
            its_own.run(variable.set, variable.get())


def followed() -> contextlib.AbstractContextManager[None]:
    """Within, a new thread or a pool's task counts under the step of whoever started it."""
    return runtime.patched(_patch)


def _carried(function: Callable[..., Any]) -> Callable[..., Any]:
    return functools.partial(_call_with, [variable.get() for variable in _VARIABLES], function)


def _call_with(values: Sequence[object], function: Any, /, *args: Any, **keywords: Any) -> Any:
    with contextlib.ExitStack() as stack:
        for variable, value in zip(_VARIABLES, values, strict=True):
            stack.enter_context(context.holding(variable, value))
        return function(*args, **keywords)
