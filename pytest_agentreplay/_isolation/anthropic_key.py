"""The placeholder for a client of Anthropic's that was built with no key, as at import.

Other SDKs refuse to be built without one. This one fails only when it is to send a request.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .._providers.variables import set_placeholders
from .._support.patching import Patches


def patch(module: Any, patches: Patches) -> None:
    for name in "Anthropic", "AsyncAnthropic":
        client = getattr(module, name, None)
        if validate := getattr(client, "_validate_headers", None):
            patches.set(client, "_validate_headers", _with_the_placeholder(validate))


def _with_the_placeholder(validate: Callable[..., None]) -> Callable[..., None]:
    def validated(client: Any, headers: Any, *args: Any, **keywords: Any) -> None:
        try:
            validate(client, headers, *args, **keywords)
        except TypeError:
            key = set_placeholders().get("ANTHROPIC_API_KEY")
            if key is None:
                raise
            headers["X-Api-Key"] = key

    return validated
