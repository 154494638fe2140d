"""The watch on vcrpy and cassetter. While one has a cassette open, calls are its business."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from .._engine.runtime import runtime
from .._support.patching import Patches


def patch(module: Any, patches: Patches) -> None:
    if module.__name__ == "vcr.cassette":
        is_open = _watch_vcrpy(module, patches)
    else:
        is_open = functools.partial(bool, module.installed)  # The clients that it has patched.
    patches.set(runtime, "other_recorders", (*runtime.other_recorders, is_open))


def _watch_vcrpy(module: Any, patches: Patches) -> Callable[[], bool]:
    """Its patches are no sign to go by: it takes them off for the length of each live call."""
    context = module.CassetteContextDecorator
    enter, leave = context.__enter__, context.__exit__
    entered: set[int] = set()

    @functools.wraps(enter)
    def __enter__(self: Any) -> Any:
        cassette = enter(self)
        entered.add(id(self))
        runtime.other_openings += 1
        return cassette

    @functools.wraps(leave)
    def __exit__(self: Any, *error: Any) -> Any:
        entered.discard(id(self))
        return leave(self, *error)

    patches.set(context, "__enter__", __enter__)
    patches.set(context, "__exit__", __exit__)
    return lambda: bool(entered)
