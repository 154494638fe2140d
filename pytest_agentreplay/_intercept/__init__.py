"""Adapters turn a client's call into our request, and our answer into the client's.

They decide nothing. Each has `patch(module, patches)`, and is imported only once the user's code
has imported its client.
"""

from __future__ import annotations

import importlib
from functools import partial
from types import ModuleType

from .. import _generated
from .._errors import AgentReplayError
from .._patching import Counted, Patches
from . import guard, sleeps
from .clients import ADAPTERS


def _patch_all(patches: Patches) -> None:
    _generated.watch(patches)
    guard.patch(patches)
    sleeps.patch(patches)
    for client, adapter in ADAPTERS.items():
        patches.on_import(client, partial(_patch, adapter, patches))


intercepting = Counted(_patch_all).applied


def _patch(adapter: str, patches: Patches, client: ModuleType) -> None:
    try:
        importlib.import_module(f".{adapter}", __name__).patch(client, patches)
    except (AttributeError, ImportError) as error:
        package = client.__name__.partition(".")[0]
        version = getattr(importlib.import_module(package), "__version__", "")
        raise AgentReplayError(
            f"Cannot intercept {package} {version}, so its calls would go out live: {error}. "
            f"Upgrade pytest-agent-replay, or install a version of {package} that it supports."
        ) from error
