"""What a message tells the user to do, which depends on how the cassette was opened."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

from msgspec import Struct


class Advice(Struct, frozen=True):
    """The commands and files that a message may name."""

    record: Callable[[], str] = lambda: 'open the cassette with mode="record"'
    fresh: Callable[[], str] = lambda: 'open the cassette with mode="fresh"'
    settings_file: Path = Path("pyproject.toml")
    other_names: Callable[[], list[Path]] = list
    """Cassettes beside this one that may be this test's under an old name, the likeliest first."""
    others_with: Callable[[str], list[Path]] = lambda content_hash: []
    """The cassettes of other tests that have a call with this hash."""
    update: Callable[[], str] | None = None
    """Only a pytest run has one, and one for a prune."""
    prune: Callable[[], str] | None = None
    shows_all: bool | None = None
    """Whether a report is to leave nothing out, as under `-vv`. `None` where nobody can ask so."""
