"""gevent's threads and greenlets, which count under the step that starts them, as others do."""

from __future__ import annotations

import contextlib
import functools
import importlib
from contextvars import Context
from typing import Any

from .._engine import context
from .._engine.runtime import runtime
from .._isolation.threads import VARIABLES, carried
from .._support.patching import Patches


def followed() -> contextlib.AbstractContextManager[None]:
    """Within, gevent is followed too. Ordinary threads are wherever a cassette is in force."""
    return runtime.patched(_patch)


def _patch(patches: Patches) -> None:
    patches.on_import("gevent", functools.partial(_patch_gevent, patches))


def _patch_gevent(patches: Patches, gevent: Any) -> None:
    pool = importlib.import_module("gevent.threadpool").ThreadPool
    spawn = pool.spawn

    def spawn_within(pool: Any, function: Any, /, *args: Any, **keywords: Any) -> Any:
        return spawn(pool, carried(function), *args, **keywords)

    patches.set(pool, "spawn", spawn_within)
    gevent.Greenlet.add_spawn_callback(_hand_on)  # Outside a step it does nothing, so it stays.


def _hand_on(greenlet: Any) -> None:
    if context.parent.get() or context.phase.get():
        greenlet.gr_context = its_own = (greenlet.gr_context or Context()).copy()
        for variable in VARIABLES:
            its_own.run(variable.set, variable.get())
