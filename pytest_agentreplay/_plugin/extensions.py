"""The parts of the plugin that hang on a run's `on_open` and `on_close`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .run import Run


def plugins(run: Run) -> Iterator[object]:
    yield from ()
