"""The calls that tests share through a cache. Only the test that filled it has them on file.

Run alone, another test makes such a call itself. If that happens within a `functools.cache`, the
first test's line answers, as the cache would have. Any other miss only names that test.
"""

from __future__ import annotations

import contextlib
import functools
import re
import sys
import threading
import traceback
from collections.abc import Iterator
from pathlib import Path
from types import FrameType
from typing import Any

from msgspec import structs

from .._cassette.lines import Line
from .._cassette.reading import load
from .._engine.session import Observer, Session, Setup
from .._matching.matcher import Matcher, Unmatched
from .._support import disk
from .._support.errors import AgentReplayError
from .._support.stacks import other_threads
from .._support.tasks import this_caller

_CACHE = type(functools.cache(len))
_HASH = re.compile(rb'"content_hash": ?"(\w+)"')
_MOST_TRIED = 20
"""Cassettes for one call, since each must be read."""


class Caches:
    """The feature. It `lends` nothing in a run that judges which lines a test needs."""

    def __init__(self, *, lends: bool) -> None:
        self._lends = lends
        self._index = functools.cache(_by_hash)

    def pytest_agentreplay_opening(self, setup: Setup) -> None:
        path = setup.file.path
        setup.advice = structs.replace(
            setup.advice, others_with=functools.partial(self.others_with, path)
        )
        if self._lends:
            setup.observers.append(_Lender(self))

    def others_with(self, own: Path, content_hash: str) -> list[Path]:
        """The cassettes of its module, and then of those beside that, which have such a call."""
        found = [
            path for path in self._index(own.parent.parent).get(content_hash, ()) if path != own
        ]
        return sorted(found, key=lambda path: path.parent != own.parent)


class _Lender(Observer):
    """It answers one test's cached calls from other cassettes, by the usual matching."""

    def __init__(self, caches: Caches) -> None:
        self._caches = caches
        self._matchers: dict[Path, Matcher] = {}

    def unanswered(self, session: Session, unmatched: Unmatched, matcher: Matcher) -> Line | None:
        if session.may_go_live() or not _is_filling_a_cache():
            return None
        # A request with a volatile value has another hash in each run.
        beside = sorted(set(disk.paths_in(session.path.parent, ".jsonl")) - {session.path})
        with_it = self._caches.others_with(session.path, unmatched.key.content_hash)
        for path in list(dict.fromkeys([*with_it, *beside]))[:_MOST_TRIED]:
            with contextlib.suppress(AgentReplayError):
                if path not in self._matchers:
                    self._matchers[path] = matcher.afresh(load(path), matcher.settings)
                found = self._matchers[path].find(unmatched.sent.parsed, unmatched.key.parent)
                if isinstance(found, Line):
                    return found
        return None


def _by_hash(folder: Path) -> dict[str, list[Path]]:
    found: dict[str, list[Path]] = {}
    of_modules = disk.paths_in(folder)
    for path in (each for module in of_modules for each in disk.paths_in(module, ".jsonl")):
        with contextlib.suppress(OSError):
            for each in set(_HASH.findall(disk.read(path))):
                found.setdefault(each.decode(), []).append(path)
    return found


def _is_filling_a_cache() -> bool:
    """Whether the call is made within a cached function. Its wrapper has no frame of its own."""
    thread = this_caller()[0]  # An event loop has its calls decided in another thread.
    with other_threads() as frames:
        top = sys._getframe() if thread == threading.get_ident() else frames.get(thread)
        stack = [frame for frame, _ in traceback.walk_stack(top)] if top else []
    running = {frame.f_code for frame in stack}
    for cache in _caches_near(stack):
        counts = cache.cache_info()
        # It counts a miss before the call, and an entry after it.
        is_filling = counts.misses > counts.currsize
        if is_filling and getattr(cache.__wrapped__, "__code__", None) in running:
            return True
    return False


def _caches_near(stack: list[FrameType]) -> Iterator[Any]:
    """Those that the modules on the stack hold, and the classes in them."""
    for names in {id(frame.f_globals): frame.f_globals for frame in stack}.values():
        values = list(names.values())
        classes = [each for each in values if issubclass(type(each), type)]
        values += [member for each in classes for member in list(vars(each).values())]
        yield from (each for each in values if type(each) is _CACHE)
