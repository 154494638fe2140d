"""What matching asks of the machine that it runs on."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from ..._support.folders import Folders
from ..._support.generated import GeneratedIds


class Machine(NamedTuple):
    """Today's values, for which another run had others."""

    folders: Callable[[], Folders]
    generated: GeneratedIds
    is_fixed: Callable[[int], bool]
    """Whether a loopback port is the same in every run."""
    replayed: set[str]
    """The stand-ins of the cassettes that this process has read."""
