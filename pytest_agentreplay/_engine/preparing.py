"""What a call loads when it first needs it, which must not happen on an event loop."""

from __future__ import annotations

import importlib
import mimetypes
import sys
import threading
from functools import cache

from .._support.tasks import is_on_a_loop

_TO_REPLAY = """_cassette.parts _engine.rest _engine.turns _matching.leeway _matching.loose
    _matching.lost _matching.wildcards _matching.volatile.rebind _support.addresses
    _wire.compression _wire.multipart _wire.rewrite"""
_TO_RECORD = "_engine.recording _engine.scrub _engine.unnaming _engine.writer"


def may_have_a_loop() -> bool:
    """Whether one may be running already. One that starts later is seen as it does."""
    is_alone = threading.active_count() == 1 and not is_on_a_loop()
    return "trio" in sys.modules or ("asyncio" in sys.modules and not is_alone)


def import_ahead(*, may_record: bool) -> None:
    """Load it now. A process without an event loop keeps its imports lazy."""
    _import(_TO_REPLAY)
    if not mimetypes.inited:
        mimetypes.init()  # It reads the system's tables, which an upload is matched by.
    if may_record:
        _import(_TO_RECORD)


@cache
def _import(names: str) -> None:
    for name in names.split():
        importlib.import_module(f"..{name}", __package__)
