"""`--agent-replay-accept-drift`."""

from __future__ import annotations

import os
from pathlib import Path

import pytest

from .._engine.drift import Drift
from .._engine.session import Session, Setup
from .._support.hashing import sha256
from .._support.model import Mode
from .drafts import Drafts


class AcceptDrift:
    """The feature that gives each session `Drift` as its fallback."""

    def __init__(self, config: pytest.Config, drafts: Drafts) -> None:
        self._config = config
        self._drafts = drafts
        self._open: dict[Path, tuple[Drift, list[str]]] = {}

    def pytest_agentreplay_opening(self, setup: Setup) -> None:
        if setup.mode is not Mode.OFF:
            # No call can see those that follow it, so what one run learns is left for the next.
            cache, path = getattr(self._config, "cache", None), setup.file.path
            reserved = cache.get(_key(path), []) if cache else []
            setup.fallback = drift = Drift(self._drafts.begin(setup), setup.advice, reserved)
            self._open[path] = drift, reserved

    def pytest_agentreplay_closed(self, session: Session) -> None:
        drift, reserved = self._open.pop(session.path, (None, []))
        cache = getattr(self._config, "cache", None)
        if cache and drift and (reserved or drift.wanted):
            cache.set(_key(session.path), [*reserved, *drift.wanted] if drift.wanted else [])


def _key(path: Path) -> str:
    return f"agent-replay/reserved/{sha256(os.fsencode(path)).hexdigest()}"
