"""`--agent-replay-accept-drift`."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from .._engine.drift import Drift
from .._engine.session import Session
from .._support.model import Mode
from .drafts import Drafts

if TYPE_CHECKING:
    from .run import Run


def plugins(run: Run) -> Iterator[object]:
    drafts = Drafts(run)

    def lend(session: Session, node: Any) -> None:
        if session.mode is Mode.OFF:
            return
        # No call can see those that follow it, so what one run learns is left for the next.
        cache = getattr(run.config, "cache", None)
        key = f"agent-replay/reserved/{hashlib.sha256(os.fsencode(session.file.path)).hexdigest()}"
        reserved = cache.get(key, []) if cache else []
        session.fallback = drift = Drift(session, drafts.begin(session), reserved)

        def remember(passed: bool) -> None:
            if cache and (reserved or drift.wanted):
                cache.set(key, [*reserved, *drift.wanted] if drift.wanted else [])

        session.on_close.append(remember)

    run.on_open.append(lend)
    yield drafts
