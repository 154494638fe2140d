"""Adapters turn a client's call into our request, and our answer into the client's.

They decide nothing. Each has `patch(module, patches)`, and is imported only once the user's code
has imported its client.
"""

from __future__ import annotations

import contextlib
import importlib
import threading
from collections.abc import Iterator
from functools import partial
from types import ModuleType

from .. import _generated
from .._errors import AgentReplayError
from .._patching import Patches
from . import guard, sleeps
from .beyond_http import PATCHES
from .clients import ADAPTERS

_NEIGHBOURS = {"vcr.cassette": "recorders", "cassetter._state": "recorders"}

_lock = threading.RLock()
_patches = Patches()
_users = 0


@contextlib.contextmanager
def intercepting() -> Iterator[None]:
    """Patches are counted: the first to enter makes them, and the last to leave undoes them."""
    global _users
    try:
        with _lock:
            _users += 1
            if _users == 1:
                _generated.watch(_patches)
                guard.patch(_patches)
                sleeps.patch(_patches)
                for client, adapter in (ADAPTERS | PATCHES | _NEIGHBOURS).items():
                    _patches.on_import(client, partial(_patch, adapter))
        yield
    finally:
        with _lock:
            _users -= 1
            if _users == 0:
                _patches.undo()


def _patch(adapter: str, client: ModuleType) -> None:
    try:
        importlib.import_module(f".{adapter}", __name__).patch(client, _patches)
    except (AttributeError, ImportError) as error:
        package = client.__name__.partition(".")[0]
        version = getattr(importlib.import_module(package), "__version__", "")
        raise AgentReplayError(
            f"Cannot intercept {package} {version}, so its calls would go out live: {error}. "
            f"Upgrade pytest-agent-replay, or install a version of {package} that it supports."
        ) from error
