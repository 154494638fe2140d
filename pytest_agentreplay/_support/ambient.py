"""What a pytest run tells the rest of the package about itself. Imported in every run."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from .settings import Settings


class Folders(NamedTuple):
    root: str = ""
    basetemp: str = ""
    tmp_path: str = ""
    """The name of the running test's own folder in `basetemp`."""
    others: tuple[tuple[str, str], ...] = ()
    """Further folders that differ between runs, each after a word for its kind."""


folders = Folders()
project: Callable[[], tuple[Settings, Any]] | None = None
"""Gives the run's settings and hooks, so that `use_cassette` within it has them too."""
on_use_cassette: list[Callable[[str], None]] = []
"""Each is told the real path of a cassette that is opened by hand."""
