"""The threads and pool jobs that code starts. They inherit no context, so ours is handed on.

That is what a call is made within: a block, a recorded function, a phase, or a server's handler.
They and tasks are numbered, so that identical calls get their answers in the order of submission.
"""

from __future__ import annotations

import contextlib
import functools
import sys
import threading
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any

from .._engine import context
from .._engine.preparing import import_ahead
from .._engine.runtime import runtime
from .._engine.session import Session
from .._support.jobs import OUR_THREADS, Batch, this_job
from .._support.patching import Patches
from .._support.tasks import is_on_a_loop

VARIABLES: tuple[ContextVar[Any], ...] = runtime.own, context.parent, context.phase, context.serving
_NOTHING = (None, None, "", 0)

_WITH_WORKERS = {*sys.stdlib_module_names, "anyio", "trio", "pytest_agentreplay"}
"""A thread of these takes whichever job comes next, so its own number would say nothing."""
_LONGEST_NAME = 60

unfinished_jobs: set[object] = set()
"""The futures of the jobs that thread pools have been given, and have yet to end."""


def patch(patches: Patches) -> None:
    start = threading.Thread.start

    def start_within(thread: threading.Thread) -> None:
        _expect_a_loop()
        if (home := _home_of(thread)) and (batch := _batch(threading, home)):
            thread.run = functools.partial(batch.add(thread).run, thread.run)  # type: ignore[method-assign]
        if is_within_something():
            thread.run = carried(thread.run)  # type: ignore[method-assign]
        start(thread)

    patches.set(threading.Thread, "start", start_within)
    patches.on_import("concurrent.futures.thread", functools.partial(_patch_pools, patches))
    patches.on_import("multiprocessing.pool", functools.partial(_patch_thread_pool, patches))
    for name, loop in ("asyncio.base_events", "BaseEventLoop"), ("uvloop", "Loop"):
        patches.on_import(name, functools.partial(_patch_loop, patches, loop))
    for name in "anyio.to_thread", "trio.to_thread":
        patches.on_import(name, functools.partial(_patch_run_sync, patches))


def _patch_pools(patches: Patches, module: Any) -> None:
    submit = module.ThreadPoolExecutor.submit

    def submit_within(pool: Any, function: Any, /, *args: Any, **keywords: Any) -> Any:
        function = _numbered(function, pool)
        if is_within_something():
            # This may start a worker, which will serve others too.
            job = _call_with(_NOTHING, submit, pool, carried(function), *args, **keywords)
        else:
            job = submit(pool, function, *args, **keywords)
        unfinished_jobs.add(job)
        job.add_done_callback(unfinished_jobs.discard)
        return job

    patches.set(module.ThreadPoolExecutor, "submit", submit_within)


def _patch_thread_pool(patches: Patches, module: Any) -> None:
    """`multiprocessing`'s pool of threads. All its maps take their tasks from one generator."""
    apply_async = module.ThreadPool.apply_async
    generate = module.ThreadPool._guarded_task_generation

    def apply_numbered(pool: Any, func: Any, *args: Any, **keywords: Any) -> Any:
        return apply_async(pool, _numbered(func, pool), *args, **keywords)

    def generate_numbered(pool: Any, *args: Any) -> Any:
        tasks, batch = generate(pool, *args), _batch(pool)  # Another thread will go through them.
        if batch is None:
            return tasks
        return (
            (result, index, functools.partial(batch.add().run, function), *arguments)
            for result, index, function, *arguments in tasks
        )

    patches.set(module.ThreadPool, "apply_async", apply_numbered)
    patches.set(module.ThreadPool, "_guarded_task_generation", generate_numbered)


def _patch_run_sync(patches: Patches, module: Any) -> None:
    run_sync = module.run_sync

    async def run_numbered(*args: Any, **keywords: Any) -> Any:
        numbered = [_numbered(function, module) for function in args[:1]]
        return await run_sync(*numbered, *args[1:], **keywords)

    patches.set(module, "run_sync", run_numbered)


def _patch_loop(patches: Patches, name: str, module: Any) -> None:
    """Tasks race too, once they have waited for a thread, as SDKs do before their first call."""
    create_task = getattr(module, name).create_task

    def create_numbered(loop: Any, coro: Any, *args: Any, **keywords: Any) -> Any:
        _expect_a_loop()
        task = create_task(loop, coro, *args, **keywords)
        if batch := _batch(loop, getattr(coro, "__qualname__", "")):
            batch.add().follow(task)
        return task

    patches.set(getattr(module, name), "create_task", create_numbered)


def _expect_a_loop() -> None:
    """An event loop of asyncio begins with a task, or in a new thread."""
    session = runtime.innermost
    if session and "asyncio" in sys.modules and not is_on_a_loop():
        import_ahead(may_record=session.mode.may_record)


def _home_of(thread: threading.Thread) -> str:
    """The module of a thread's code. Empty for one that gets no number."""
    target = getattr(thread, "_target", None) or thread
    module = str(getattr(getattr(target, "func", target), "__module__", None))
    if module.partition(".")[0] in _WITH_WORKERS or thread.name.startswith(OUR_THREADS):
        return ""
    return module


def _numbered(function: Any, pool: object) -> Any:
    batch = _batch(pool)
    return functools.partial(batch.add().run, function) if batch else function


def _batch(pool: object, home: str = "") -> Batch | None:
    """What only a live run submits is not counted with the rest, or the numbers would differ."""
    session = runtime.current()
    if not isinstance(session, Session) or context.is_let_out.get():
        return None
    batches, parent = session.order.batches, this_job()
    if parent and parent.batch.owner is not batches:
        parent = None  # The cassette was opened within that job.
    if parent and len(parent.name) > _LONGEST_NAME:
        parent = None  # Each task may start the next, without end.
    submitter = parent, context.parent_name(session), home
    return batches.setdefault(pool, {}).setdefault(submitter, Batch(batches, parent))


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
