"""One stream of events for each pytest run, in the cache folder, shared by its workers."""

from __future__ import annotations

import contextlib
import os
import time
from functools import cached_property

import pytest

from .._engine.events import CACHE_FOLDER, MAX_BYTES, EventLog
from .._journal.folder import trim
from .._journal.journal import Journal, stream_of
from .._journal.stream import Stream
from .._support.model import Mode
from . import options


class RunJournal:
    """The journal of this run."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        shared, now = getattr(config, "workerinput", {}).get("testrunuid"), time.gmtime()
        self._run_id = shared or f"{time.strftime('%Y%m%d-%H%M%S', now)}-{os.urandom(3).hex()}"
        if options.may_fork(config):
            self._journal  # noqa: B018  # Now, since a forked test would never trim it.

    def log_for(self, test: str, mode: Mode) -> EventLog:
        is_silent = mode is Mode.OFF or self._config.option.agent_replay_estimate
        if is_silent or self._journal is None:
            return EventLog(None, self._run_id, test)
        return EventLog(self._journal, self._run_id, test, stream=self._stream)

    def flush(self) -> None:
        """Write the hits that have waited."""
        if "_stream" in vars(self):
            with contextlib.suppress(OSError):
                self._stream.extend()

    @cached_property
    def _stream(self) -> Stream:
        assert self._journal
        return stream_of(self._journal.folder, self._run_id)

    @cached_property
    def _journal(self) -> Journal | None:
        try:
            folder = self._config.cache.mkdir(CACHE_FOLDER)
        except (AttributeError, OSError):  # No cache plugin, or a checkout that is read-only.
            return None
        self._config.add_cleanup(lambda: _trim(folder))
        return Journal(folder)


def _trim(folder: os.PathLike[str]) -> None:
    with contextlib.suppress(OSError):
        trim(folder, MAX_BYTES)
