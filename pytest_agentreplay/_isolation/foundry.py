"""The placeholder for a Foundry resource, which gives way to a URL: its client refuses both."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from typing import Any

from .._providers.known.azure import FOUNDRY_RESOURCE, FOUNDRY_URL
from .._providers.variables import users_value
from .._support.patching import Patches


def patch(module: Any, patches: Patches) -> None:
    for name in "AnthropicFoundry", "AsyncAnthropicFoundry":
        if client := getattr(module, name, None):
            patches.set(client, "__init__", _giving_way(client.__init__))


def _giving_way(build: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(build)
    def built(client: Any, **keywords: Any) -> None:
        has_url = keywords.get("base_url") or os.environ.get(FOUNDRY_URL)
        gives_way = has_url and not users_value(FOUNDRY_RESOURCE)
        ours = os.environ.pop(FOUNDRY_RESOURCE, None) if gives_way else None
        try:
            build(client, **keywords)
        finally:
            if ours is not None:
                os.environ[FOUNDRY_RESOURCE] = ours

    return built
