"""Numbers for the jobs that code starts: threads, tasks, pool jobs and the items of queues.

They are given in the order of starting, which no race can change. Identical calls get their own
answers by them.
"""

from __future__ import annotations

import functools
import sys
import threading
import traceback
from collections import deque
from collections.abc import Iterable
from typing import Any

from .._engine import context
from .._engine.preparing import import_ahead
from .._engine.runtime import runtime
from .._support.jobs import OUR_THREADS, Batch, Job, end_of_task, this_job
from .._support.patching import Patches, always
from .._support.tasks import is_on_a_loop

_WITH_WORKERS = {*sys.stdlib_module_names, "anyio", "trio", "pytest_agentreplay"}
"""A thread of these takes whichever job comes next, so its own number would say nothing."""
_LONGEST_NAME = 60
_SHUFFLES = "_ALLOW_DETERMINISTIC_SCHEDULING"
"""The flag by which trio shuffles its tasks. Importing hypothesis sets it."""


def patch(patches: Patches) -> None:
    patches.on_import("multiprocessing.pool", functools.partial(_patch_thread_pool, patches))
    for name, loop in ("asyncio.base_events", "BaseEventLoop"), ("uvloop", "Loop"):
        patches.on_import(name, functools.partial(_patch_loop, patches, loop))
    for name in "anyio.to_thread", "trio.to_thread":
        patches.on_import(name, functools.partial(_patch_run_sync, patches))
    patches.on_import("trio._core._run", functools.partial(_patch_trio, patches))
    patches.on_import("queue", functools.partial(_patch_queue, patches))


def _patch_thread_pool(patches: Patches, module: Any) -> None:
    """`multiprocessing`'s pool of threads. All its maps take their tasks from one generator."""
    apply_async = module.ThreadPool.apply_async
    generate = module.ThreadPool._guarded_task_generation

    def apply_numbered(pool: Any, func: Any, *args: Any, **keywords: Any) -> Any:
        return apply_async(pool, numbered(func, pool), *args, **keywords)

    def generate_numbered(pool: Any, result: Any, function: Any, items: Any) -> Any:
        return generate(pool, result, *numbered_map(function, items, pool))

    patches.set(module.ThreadPool, "apply_async", apply_numbered)
    patches.set(module.ThreadPool, "_guarded_task_generation", generate_numbered)


def _patch_run_sync(patches: Patches, module: Any) -> None:
    run_sync = module.run_sync

    async def run_numbered(*args: Any, **keywords: Any) -> Any:
        job = [numbered(function, module) for function in args[:1]]
        return await run_sync(*job, *args[1:], **keywords)

    patches.set(module, "run_sync", run_numbered)


def _patch_loop(patches: Patches, name: str, module: Any) -> None:
    """Tasks race too, once they have waited for a thread, as SDKs do before their first call."""
    create_task = getattr(module, name).create_task

    def create_numbered(loop: Any, coro: Any, *args: Any, **keywords: Any) -> Any:
        expect_a_loop()
        task = create_task(loop, coro, *args, **keywords)
        if batch := _batch(loop, getattr(coro, "__qualname__", "")):
            batch.add().follow(task)
            task.add_done_callback(end_of_task)
        return task

    patches.set(getattr(module, name), "create_task", create_numbered)


def expect_a_loop() -> None:
    """Import what a call on an event loop needs. A loop begins with a task, or in a new thread."""
    session = runtime.innermost
    if session and "asyncio" in sys.modules and not is_on_a_loop():
        import_ahead(may_record=session.mode.may_record)


def _patch_trio(patches: Patches, module: Any) -> None:
    """httpcore imports trio wherever it is installed, so a release of it must not fail a suite."""
    try:
        spawn, exited, coin = module.Runner.spawn_impl, module.Runner.task_exited, module._r
    except AttributeError:
        return  # Its identical calls are then answered as they come.

    def spawn_numbered(runner: Any, *args: Any, **keywords: Any) -> Any:
        if getattr(module, _SHUFFLES, False) is True:
            patches.put(module, _SHUFFLES, _OutsideCoveredTests())
        task = spawn(runner, *args, **keywords)
        if batch := _batch(runner, getattr(task.coro, "__qualname__", "")):
            batch.add().follow(task)
        return task

    def exited_numbered(runner: Any, task: Any, *args: Any, **keywords: Any) -> Any:
        end_of_task(task)
        return exited(runner, task, *args, **keywords)

    patches.set(module.Runner, "spawn_impl", spawn_numbered)
    patches.set(module.Runner, "task_exited", exited_numbered, when=always)
    # It tosses a coin for the order of tasks that are ready, and so for who takes which item.
    patches.set(coin, "random", lambda: 0.0)


class _OutsideCoveredTests:
    """A flag that is set only for the tests that we leave alone."""

    def __bool__(self) -> bool:
        return runtime.current() is None


def _patch_queue(patches: Patches, module: Any) -> None:
    """Which worker takes an item is chance, so a worker goes by the item's number, not its own."""
    if module.Queue.__module__ != "queue":
        return  # That of gevent is in native code.
    init, get = module.Queue._init, module.Queue._get

    def items_of(queue: Any, own: Job | None = None) -> Batch | None:
        session = None if runtime.parent else runtime.current()  # A child would have to ask.
        if session is None:
            return None
        batches = session.order.batches
        return batches.setdefault(queue, {}).setdefault(None, Batch(batches, own))

    def init_numbered(queue: Any, maxsize: int) -> None:
        init(queue, maxsize)
        if not runtime.parent and (batch := _batch(module, _calling_module())):
            items_of(queue, Job(batch.next_name(), batch, None))

    def get_numbered(queue: Any) -> Any:
        item, items, worker = get(queue), items_of(queue), this_job()
        if items:
            name = items.next_name()
            is_its_own = items.parent and items.parent.batch.parent is worker
            # A queue may also lend out clients, and then the job is still the borrower's.
            if worker and not (worker.is_a_task or is_its_own or hasattr(type(item), "close")):
                worker.name = name
        return item

    patches.set(module.Queue, "_init", init_numbered)
    patches.set(module.Queue, "_get", get_numbered)


def _calling_module() -> str:
    frames = traceback.walk_stack(sys._getframe())
    names = (frame.f_globals.get("__name__", "") for frame, _ in frames)
    return next((name for name in names if name.partition(".")[0] not in _WITH_WORKERS), "")


def batch_of_started(runner: Any) -> Batch | None:
    """The batch of a thread or a process, by the module of its code. A pool's worker has none."""
    target = getattr(runner, "_target", None) or runner
    module = str(getattr(getattr(target, "func", target), "__module__", None))
    if module.partition(".")[0] in _WITH_WORKERS or runner.name.startswith(OUR_THREADS):
        return None
    return _batch(threading, module)


def numbered_map(function: Any, items: Iterable[Any], pool: object) -> tuple[Any, Iterable[Any]]:
    """A map of `multiprocessing`, with a job for each item. Its chunks differ between machines."""
    batch = _batch(pool)  # Another thread will go through the items.
    if batch is None:
        return function, items
    if getattr(function, "__module__", "") != "multiprocessing.pool":
        return _run_item, ((batch.add(), function, item) for item in items)
    return function, (
        (functools.partial(_run_next, deque(batch.add() for _ in chunk), inner), chunk)
        for inner, chunk in items
    )


def _run_item(task: tuple[Job, Any, Any]) -> Any:
    __tracebackhide__ = True
    job, function, item = task
    return job.run(function, item)


def _run_next(jobs: deque[Job], function: Any, /, *args: Any) -> Any:
    __tracebackhide__ = True
    return jobs.popleft().run(function, *args)


def numbered(function: Any, pool: object) -> Any:
    """`function`, to be run as the next job of `pool`."""
    batch = _batch(pool)
    return functools.partial(batch.add().run, function) if batch else function


def _batch(pool: object, home: str = "") -> Batch | None:
    """The jobs that the running code gives to `pool`, which are numbered together."""
    session = runtime.current()
    if session is None or context.is_let_out.get():
        return None  # Jobs that only a live run submits would shift the numbers of the rest.
    batches, parent = session.order.batches, this_job()
    if parent and parent.batch.owner is not batches and parent.batch.owner is not None:
        parent = None  # The cassette was opened within that job.
    if parent and len(parent.name) > _LONGEST_NAME:
        parent = None  # Each task may start the next, without end.
    submitter = parent, parent and parent.name, context.parent_name(session), home
    return batches.setdefault(pool, {}).setdefault(submitter, Batch(batches, parent))
