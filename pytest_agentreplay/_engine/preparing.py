"""What a call loads when it first needs it, which must not happen on an event loop."""

from __future__ import annotations

import importlib
import mimetypes
import sys
import threading
from functools import cache

from .._support import disk
from .._support.tasks import is_on_a_loop

_TO_REPLAY = """_cassette.migration _cassette.parts _engine.places _engine.rest _engine.turns
    _matching.leeway _matching.loose _matching.lost _matching.volatile.literals
    _matching.volatile.rebind _matching.wildcards _secrets.logprobs _support.addresses
    _wire.compression _wire.multipart _wire.rewrite"""
_TO_RECORD = "_engine.recording _engine.scrub _engine.unnaming _engine.writer"


def may_have_a_loop() -> bool:
    """Whether one may be running already. Only asyncio shows us when a new one starts."""
    if sys.modules.get("trio"):
        return True
    return "asyncio" in sys.modules and (threading.active_count() > 1 or is_on_a_loop())


def import_ahead(*, may_record: bool) -> None:
    """Load it now. A process without an event loop keeps its imports lazy."""
    _import(_TO_REPLAY)
    if not mimetypes.inited and disk.is_unmocked():
        mimetypes.init()  # It reads the system's tables, which an upload is matched by.
    if may_record:
        _import(_TO_RECORD)


@cache
def _import(names: str) -> None:
    for name in names.split():
        importlib.import_module(f"..{name}", __package__)
