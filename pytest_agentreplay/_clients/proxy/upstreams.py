"""The providers that the proxy stands in for. It forwards nowhere else.

A real key stays in this process, and goes only to the provider that it is for.
"""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import quote, urlsplit

from ..._providers.variables import ENDPOINTS, PLACEHOLDER, placeholder, users_value
from ..._secrets.names import could_be_secret
from ..._support.errors import AgentReplayError
from ..._support.model import Request

# For each: the variables for its base URL, and those for its key. The first that is set counts.
_PROVIDERS = {
    "openai": ("OPENAI_BASE_URL OPENAI_API_BASE", "OPENAI_API_KEY"),
    "anthropic": (
        "ANTHROPIC_BASE_URL ANTHROPIC_API_URL ANTHROPIC_API_BASE",
        "ANTHROPIC_API_KEY ANTHROPIC_AUTH_TOKEN",
    ),
    "gemini": ("GOOGLE_GEMINI_BASE_URL", "GEMINI_API_KEY GOOGLE_API_KEY"),
    "groq": ("GROQ_BASE_URL", "GROQ_API_KEY"),
    "cohere": ("CO_API_URL", "CO_API_KEY COHERE_API_KEY"),
    "ollama": ("OLLAMA_HOST", ""),
}
_OLLAMA_PORT = 11434


@dataclass(frozen=True, slots=True)
class Upstream:
    name: str
    url_variables: list[str]
    key_variables: list[str]
    url: str = field(repr=False)
    keys: dict[str, str] = field(repr=False)
    """Those that the user has set, by variable."""

    @property
    def placeholder(self) -> str:
        """Spelt so that the engine can name the variable, should it ever be about to go out."""
        return placeholder(self.key_variables[0])

    @property
    def secrets(self) -> list[str]:
        """Its keys, but for a word such as "ollama" that stands where none is needed."""
        keys = filter(could_be_secret, self.keys.values())
        return [key for key in keys if not key.startswith(PLACEHOLDER)]

    def child_env(self, proxy_url: str) -> dict[str, str]:
        env = dict.fromkeys(self.url_variables, f"{proxy_url}/{self.name}")
        for name in *self.key_variables[:1], *self.keys:
            env[name] = self.placeholder
        return env

    def request(
        self, method: str, path: str, query: str, headers: Mapping[str, str], body: bytes
    ) -> Request:
        """What the child would have sent, had it known the real URL and key."""
        if self.keys:
            variable, key = next(iter(self.keys.items()))
            if self.name == "anthropic" and self.placeholder in "".join(headers.values()):
                # It has two kinds of key, and each goes in a header of its own.
                headers = {k: v for k, v in headers.items() if self.placeholder not in v}
                is_token = variable == "ANTHROPIC_AUTH_TOKEN"
                headers |= {"authorization": f"Bearer {key}"} if is_token else {"x-api-key": key}
            headers = {k: v.replace(self.placeholder, key) for k, v in headers.items()}
            query = query.replace(self.placeholder, quote(key, safe=""))
        base, _, base_query = self.url.partition("?")
        query = "&".join(filter(None, [base_query, query]))
        return Request(method, base.rstrip("/") + path + (query and f"?{query}"), headers, body)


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
    upstreams = {}
    for name, (urls, keys) in _PROVIDERS.items():
        url = _base_url(urls.split())
        upstreams[name] = Upstream(name, urls.split(), keys.split(), url, _set_of(keys.split()))
    return upstreams


def _set_of(variables: list[str]) -> dict[str, str]:
    return {name: value for name in variables if (value := users_value(name).strip())}


def _base_url(variables: list[str]) -> str:
    default = variables[0], ENDPOINTS[variables[0]]
    variable, url = next(iter(_set_of(variables).items()), default)
    try:
        if variable == "OLLAMA_HOST" and ("://" not in url or url == default[1]):
            # Without a scheme, Ollama's clients fill in its own host and port.
            host, _, port = url.removeprefix("http://").rstrip("/").partition(":")
            url = f"http://{host or '127.0.0.1'}:{port or _OLLAMA_PORT}"
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return url
    except ValueError:
        pass
    # The value may hold a password, so the message does not quote it.
    raise AgentReplayError(f"{variable} is not an http or https URL. Correct it, or unset it.")
