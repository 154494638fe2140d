"""The watch on vcrpy and cassetter. While one has a cassette open, calls are its business."""

from __future__ import annotations

from typing import Any

from .._engine.runtime import runtime
from .._support.patching import Patches, always


def patch(module: Any, patches: Patches) -> None:
    # cassetter lists the clients that it has patched.
    is_vcrpy = module.__name__ == "vcr.cassette"
    in_use = _watch_vcrpy(module, patches) if is_vcrpy else module.installed
    patches.put(runtime, "other_recorders", (*runtime.other_recorders, in_use))


def _watch_vcrpy(module: Any, patches: Patches) -> set[int]:
    """Gives the ids of its open cassettes. Its patches are no sign: a live call lifts them."""
    context = module.CassetteContextDecorator
    enter, leave = context.__enter__, context.__exit__
    entered: set[int] = set()

    def __enter__(self: Any) -> Any:
        cassette = enter(self)
        entered.add(id(self))
        runtime.other_openings += 1
        return cassette

    def __exit__(self: Any, *error: Any) -> Any:
        entered.discard(id(self))
        return leave(self, *error)

    # A cassette may be opened in one test, and closed in another.
    patches.set(context, "__enter__", __enter__, when=always)
    patches.set(context, "__exit__", __exit__, when=always)
    return entered
