"""The watch on vcrpy and cassetter. While one has a cassette open, calls are its business."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from .._engine import handler
from .._support.patching import Patches, always

_openings = 0
"""How many cassettes vcrpy has opened."""


@contextlib.contextmanager
def if_bypassed(note: Callable[[], object]) -> Iterator[None]:
    """Call `note` at the end, if another recorder may have taken calls in the block."""
    before = _openings
    try:
        yield
    finally:
        if _openings != before or handler.is_live():
            note()


def patch(module: Any, patches: Patches) -> None:
    # cassetter lists the clients that it has patched.
    is_vcrpy = module.__name__ == "vcr.cassette"
    in_use = _watch_vcrpy(module, patches) if is_vcrpy else module.installed
    patches.put(handler, "other_recorders", (*handler.other_recorders, in_use))


def _watch_vcrpy(module: Any, patches: Patches) -> set[int]:
    """Gives the ids of its open cassettes. Its patches are no sign: a live call lifts them."""
    context = module.CassetteContextDecorator
    enter, leave = context.__enter__, context.__exit__
    entered: set[int] = set()

    def __enter__(self: Any) -> Any:
        global _openings
        cassette = enter(self)
        entered.add(id(self))
        _openings += 1
        return cassette

    def __exit__(self: Any, *error: Any) -> Any:
        entered.discard(id(self))
        return leave(self, *error)

    # A cassette may be opened in one test, and closed in another.
    patches.set(context, "__enter__", __enter__, when=always)
    patches.set(context, "__exit__", __exit__, when=always)
    return entered
