"""The built-in ways to normalise a request. This module is a plugin of our own."""

from __future__ import annotations

from .._support.jsonpath import JsonPath, changed, without
from .._support.model import Content
from .._support.settings import OrderOf, Settings
from .._wire.canonical import canonical


def pytest_agent_replay_normalize(request: Content, _settings: Settings) -> None:
    for path in _settings.ignore:
        if isinstance(path, tuple):
            _ignore(request, path)
    # The deepest first, since the order of an outer list goes by what its items hold.
    orders = [rule.path for rule in _settings.ignore if isinstance(rule, OrderOf)]
    for path in sorted(orders, key=len, reverse=True):
        request.body = changed(request.body, path, _sorted)
        if path[0] == "query" and path[1:]:
            request.query = changed(request.query, path[1:], _sorted)
    # openai-agents sends this only to api.openai.com, so it comes and goes with the endpoint.
    cache_key = request.body.get("prompt_cache_key") if isinstance(request.body, dict) else None
    if isinstance(cache_key, str) and cache_key.startswith("agents-sdk:"):
        _ignore(request, ("prompt_cache_key",))


def _sorted(value: object) -> object:
    if isinstance(value, dict):  # Such as the properties of a schema.
        return dict(sorted(value.items()))
    return sorted(value, key=canonical) if isinstance(value, list) else value


def _ignore(request: Content, path: JsonPath) -> None:
    request.body = without(request.body, path)
    if path[0] == "query" and path[1:]:
        request.query = without(request.query, path[1:])
    elif path[0] == "headers" and path[1:]:
        name = path[1].lower() if isinstance(path[1], str) else path[1]
        request.headers = without(request.headers, (name,))
