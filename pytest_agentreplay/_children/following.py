"""The patches that hand an invitation to each new child process, and to each task of a pool.

Nothing else in this package is imported before a child is started.
"""

from __future__ import annotations

import contextlib
import functools
import os
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from .._engine.runtime import runtime
from .._isolation.numbering import batch_of_started, numbered, numbered_map
from .._support.jobs import Job
from .._support.patching import Patches

if TYPE_CHECKING:
    from .invitation import Invitation

_thread = threading.local()
"""`starting` is the invitation of a `Process` that it starts, and `forking` its fork under way."""
_has_invited = False
"""Until then there is no host, and its module need not be loaded to learn that."""


def followed() -> contextlib.AbstractContextManager[None]:
    """Within, children are invited."""
    return runtime.patched(_patch)


def rest() -> None:
    """End what served the children of a test or block, unless one of them is still alive."""
    if _has_invited and not runtime.sessions:
        from .host import Host

        host = Host.running
        if host:
            host.rest()


def _invite(process: Any = None) -> contextlib.AbstractContextManager[Invitation]:
    global _has_invited
    from .invitation import invite

    _has_invited = True
    return invite(followed, process)


def _patch(patches: Patches) -> None:
    for name, patch in _PATCHES.items():
        patches.on_import(name, functools.partial(patch, patches))
    if hasattr(os, "fork") and sys.version_info >= (3, 12):
        patches.set(os, "fork", functools.partial(_fork_quietly, os.fork))


def _patch_process(patches: Patches, module: Any) -> None:
    start, bootstrap = module.BaseProcess.start, module.BaseProcess._bootstrap

    def start_invited(process: Any) -> None:
        if getattr(getattr(process, "_target", None), "__module__", "") == "pytest_forked":
            start(process)  # It runs a whole test, with cassettes of its own.
            return
        batch = batch_of_started(process)
        process._agent_replay_job = batch and Job.of_another_process(batch.next_name())
        # It is also in the process's own state, for libraries that spawn in a way of their own.
        with _invite(process) as process._agent_replay:
            _thread.starting = process._agent_replay
            try:
                start(process)
            finally:
                _thread.starting = process._agent_replay = None

    def bootstrap_and_leave(process: Any, *args: Any, **keywords: Any) -> Any:
        _thread.starting = None  # A fork has it still.
        try:
            if job := getattr(process, "_agent_replay_job", None):
                return job.run(bootstrap, process, *args, **keywords)
            return bootstrap(process, *args, **keywords)
        finally:
            if runtime.parent:
                runtime.parent.leave()

    patches.set(module.BaseProcess, "start", start_invited)
    patches.set(module.BaseProcess, "_bootstrap", bootstrap_and_leave)


def _patch_spawn(patches: Patches, module: Any) -> None:
    prepare = module.get_preparation_data

    def get_preparation_data(name: str) -> Any:
        """The child unpickles this before it imports any of the user's modules."""
        data = prepare(name)
        if invitation := getattr(_thread, "starting", None):
            path = _Unpickled(module.prepare, {"sys_path": data["sys_path"]})  # To find us by.
            data["agent_replay"] = path, invitation
        return data

    patches.set(module, "get_preparation_data", get_preparation_data)


def _patch_pool(patches: Patches, module: Any) -> None:
    apply, generate = module.Pool.apply_async, module.Pool._guarded_task_generation

    def apply_async(pool: Any, func: Any, *args: Any, **keywords: Any) -> Any:
        if not isinstance(pool, module.ThreadPool):
            func = _task(numbered(func, pool))
        return apply(pool, func, *args, **keywords)

    def generate_tasks(pool: Any, result: Any, function: Any, items: Any) -> Any:
        """Every kind of `map` comes through here, with a function that takes a whole chunk."""
        if not isinstance(pool, module.ThreadPool):
            function, items = numbered_map(function, items, pool)
            function = _task(function)
        return generate(pool, result, function, items)

    patches.set(module.Pool, "apply_async", apply_async)
    patches.set(module.Pool, "_guarded_task_generation", generate_tasks)


def _patch_executor(patches: Patches, module: Any) -> None:
    submit = module.ProcessPoolExecutor.submit

    def submit_invited(pool: Any, function: Any, /, *args: Any, **keywords: Any) -> Any:
        return submit(pool, _task(numbered(function, pool)), *args, **keywords)

    patches.set(module.ProcessPoolExecutor, "submit", submit_invited)


_PATCHES = {
    "multiprocessing.process": _patch_process,
    "multiprocessing.spawn": _patch_spawn,
    "multiprocessing.pool": _patch_pool,
    "concurrent.futures.process": _patch_executor,
}


def _task(function: Callable[..., Any]) -> Callable[..., Any]:
    from .tasks import Task

    with _invite() as invitation:
        return Task(invitation, function)


class _Unpickled:
    """A call that is made when this is unpickled."""

    def __init__(self, function: Callable[..., object], *args: object) -> None:
        self._call = function, args

    def __reduce__(self) -> tuple[Any, ...]:
        return self._call


def _fork_quietly(fork: Callable[[], int]) -> int:
    """Python warns of a fork beside other threads. Ours do the child no harm, and do not count."""
    threads = [each for each in threading.enumerate() if not each.name.startswith("agent-replay-")]
    with warnings.catch_warnings(record=True) as caught:
        warnings.filterwarnings("always", ".* is multi-threaded, use of fork", DeprecationWarning)
        child = fork()
    for each in caught if len(threads) > 1 else ():
        with contextlib.suppress(Warning):  # As in Python: the caller must learn of its child.
            warnings.warn(each.message, stacklevel=2)
    return child


def _before_fork() -> None:
    _thread.forking = None
    starting: Invitation | None = getattr(_thread, "starting", None)
    inviting: contextlib.AbstractContextManager[Invitation | None]
    if starting is None and (runtime.parent or any(runtime.sessions)):
        inviting = _invite()
    else:
        # A bare fork with no cassette in force, as by an older pytest-forked, is a run of its own.
        inviting = contextlib.nullcontext(starting)
    if _has_invited:
        from .forking import around_fork

        _thread.forking = around_fork(inviting)
        next(_thread.forking)


def _after_fork() -> None:
    forking: Iterator[None] | None = vars(_thread).pop("forking", None)
    if forking:
        next(forking, None)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork
    )
