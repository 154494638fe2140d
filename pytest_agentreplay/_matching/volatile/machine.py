"""What matching asks of the machine that it runs on."""

from __future__ import annotations

from collections.abc import Callable

from msgspec import Struct

from ..._support.folders import Folders
from ..._support.generated import GeneratedIds
from ..._support.ports import Ports


class Machine(Struct, frozen=True):
    """Today's values, for which another run had others."""

    folders: Callable[[], Folders]
    generated: GeneratedIds
    ports: Ports
    replayed: set[str]
    """What answers have given in this process: stand-ins, live secrets, and plain cookies."""
    aws_profile: dict[str, str]
    """It is filled in before the first call to AWS is decided."""
