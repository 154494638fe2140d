"""The modules that a call imports when it first needs them, which must not happen on a loop."""

from __future__ import annotations

import importlib
import sys
from functools import cache

_TO_REPLAY = """_cassette.parts _engine.turns _matching.loose _matching.v1 _matching.volatile.rebind
    _secrets.v1 _support.addresses _wire.compression _wire.multipart _wire.rewrite"""
_TO_RECORD = "_engine.recording _engine.writer"


def import_ahead(*, may_record: bool) -> None:
    """A process without an event loop keeps its imports lazy."""
    if "asyncio" in sys.modules or "trio" in sys.modules:
        _import(f"{_TO_REPLAY} {_TO_RECORD * may_record}")


@cache
def _import(names: str) -> None:
    for name in names.split():
        importlib.import_module(f"..{name}", __package__)
