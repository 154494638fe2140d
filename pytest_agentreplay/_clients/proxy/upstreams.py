"""The providers that the proxy stands in for, at base URLs of its own.

A real key stays in this process, and goes only to the provider that it is for.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from urllib.parse import quote, urlsplit

from ..._providers.provider import Provider
from ..._providers.registry import PROVIDERS
from ..._providers.variables import ENDPOINTS, PLACEHOLDER, placeholder, users_value
from ..._secrets.looks import is_credential
from ..._support.errors import AgentReplayError
from ..._support.model import Request


@dataclass(frozen=True, slots=True)
class Upstream:
    """A provider behind the proxy, at the base URL and with the keys that the user has set."""

    name: str
    provider: Provider = field(repr=False)
    url: str = field(repr=False)
    keys: dict[str, str] = field(repr=False)
    """By variable. The first counts."""

    @property
    def placeholder(self) -> str:
        """What a child has for the key. The engine can tell the variable from its spelling."""
        return placeholder(self.provider.keys[0])

    @property
    def secrets(self) -> list[str]:
        """Its keys, but for a word such as "ollama" that stands where none is needed."""
        keys = filter(is_credential, self.keys.values())
        return [key for key in keys if not key.startswith(PLACEHOLDER)]

    def child_env(self, proxy_url: str) -> dict[str, str]:
        env = dict.fromkeys(self.provider.base_urls, f"{proxy_url}/{self.name}")
        for name in *self.provider.keys[:1], *self.keys:
            env[name] = self.placeholder
        return env

    def request(
        self, method: str, path: str, query: str, headers: Mapping[str, str], body: bytes
    ) -> Request:
        """What the child would have sent, had it known the real URL and key."""
        base, _, base_query = self.url.partition("?")
        query = "&".join(filter(None, [base_query, query]))
        address = base.rstrip("/") + path
        url = f"{address}?{query}" if query else address
        return self.with_real_key(Request(method, url, headers, body))

    def with_real_key(self, request: Request) -> Request:
        if not self.keys:
            return request
        headers = request.headers
        variable, key = next(iter(self.keys.items()))
        if self.provider.key_header and self.placeholder in "".join(headers.values()):
            headers = {k: v for k, v in headers.items() if self.placeholder not in v}
            headers |= self.provider.key_header(variable, key)
        headers = {k: v.replace(self.placeholder, key) for k, v in headers.items()}
        address, mark, query = request.url.partition("?")
        query = query.replace(self.placeholder, quote(key, safe=""))
        return Request(request.method, address + mark + query, headers, request.body)


def copies_of_keys(upstreams: Mapping[str, Upstream]) -> dict[str, str]:
    """Every variable that holds a real key, under whatever name, with placeholders instead."""
    env: dict[str, str] = {}
    for upstream in upstreams.values():
        for key in upstream.secrets:
            for name, value in {**os.environ, **env}.items():
                if key in value:
                    env[name] = value.replace(key, upstream.placeholder)
    return env


def configured_upstreams() -> dict[str, Upstream]:
    return {
        name: Upstream(name, each, _base_url(each), _set_of(each.keys + each.other_keys))
        for each in PROVIDERS
        if (name := each.proxy_folder)
    }


def _set_of(variables: Iterable[str]) -> dict[str, str]:
    return {name: value for name in variables if (value := users_value(name).strip())}


def _base_url(provider: Provider) -> str:
    variable = next(iter(_set_of(provider.base_urls) or provider.base_urls))
    url = provider.complete_url(users_value(variable).strip() or ENDPOINTS[variable])
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return url
    except ValueError:
        pass
    # The value may hold a password, so the message does not quote it.
    raise AgentReplayError(f"{variable} is not an http or https URL. Correct it, or unset it.")
