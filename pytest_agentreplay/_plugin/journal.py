"""One stream of events for each pytest run, in the cache folder, shared by its workers."""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING, Any

import pytest

from .._engine.events import CACHE_FOLDER, MAX_BYTES, EventLog, diaries
from .._journal.journal import Journal, trim
from .._support.model import Mode

if TYPE_CHECKING:
    from .._engine.session import Session
    from .run import Run


def plugins(run: Run) -> Iterator[object]:
    config = run.config
    shared = getattr(config, "workerinput", {}).get("testrunuid")
    run_id = shared or f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{os.urandom(3).hex()}"

    @cache
    def journal() -> Journal | None:
        try:
            folder = config.cache.mkdir(CACHE_FOLDER)
        except (AttributeError, OSError):  # No cache plugin, or a checkout that is read-only.
            return None
        config.add_cleanup(lambda: _trim(folder))
        return Journal(folder)

    def begin(session: Session, node: Any) -> None:
        is_test = isinstance(node, pytest.Item)
        diaries[session] = EventLog(
            session,
            None if session.mode is Mode.OFF else journal(),
            run_id,
            node.nodeid if is_test else session.owner,
        )

    def end(session: Session, node: Any, passed: bool) -> None:
        if diary := diaries.pop(session, None):
            diary.flush()

    run.on_open.append(begin)
    run.on_close.append(end)
    yield from ()


def _trim(folder: os.PathLike[str]) -> None:
    with contextlib.suppress(OSError):
        trim(folder, MAX_BYTES)
