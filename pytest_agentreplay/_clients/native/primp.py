"""The adapter for primp, as ddgs uses it.

A client's certificates are fixed when it is built, which may be long before its test. So its calls
are made by a twin, which is built to trust the proxy and lasts for as long as the cassette.

The twin passes for no browser. The proxy does, in a live call. So the headers of a browser that is
picked at random are no part of a request.
"""

from __future__ import annotations

import contextlib
import inspect
import os
import re
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any
from urllib.parse import urljoin

from ..._engine.runtime import runtime
from ..._support.patching import Patches, always, rely_on
from ..proxy.route import Browser, Route
from .entering import entry_for

if TYPE_CHECKING:
    from ..proxy.gateway import Entry

_METHODS = "request get head options delete post put patch".split()
_CHANGING = (
    "auth auth_bearer params timeout read_timeout base_url max_redirects follow_redirects".split()
)
"""The attributes that may be set on a client after it is built."""
_UNREADABLE = "cookie_store referer verify ca_cert_file https_only cookies".split()
"""The arguments that a client does not tell afterwards."""
_BROWSER = "impersonate", "impersonate_os"
_OF_A_BROWSER = re.compile("accept(-.*)?|sec-.*|user-agent|priority|te|upgrade-insecure-requests")
"""For a client that was built before we could see which headers it began with."""


def patch(primp: Any, patches: Patches) -> None:
    clients = _Clients()
    for kind in primp.Client, primp.AsyncClient:
        rely_on(kind, "proxy", "get_cookies", "set_cookies", "headers", *_BROWSER, *_CHANGING)
        patches.put(kind, "__init__", clients.noting(inspect.signature(kind)))
        for name in _METHODS:
            patches.set(kind, name, clients.by_twin(kind, name, is_async=kind is primp.AsyncClient))
    for name in _METHODS:
        patches.set(primp, name, _through_the_proxy(getattr(primp, name)), when=always)


def _through_the_proxy(function: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a function such as `primp.get`, which builds a client for its one call."""
    signature = inspect.signature(function)

    def call(*args: Any, **keywords: Any) -> Any:
        given = signature.bind_partial(*args, **keywords).arguments
        entry = entry_for(str(given.get("url", "")), _route_of(given))
        if entry is None:
            return function(*args, **keywords)
        return function(**_for_the_proxy(given, entry))

    return call


def _route_of(arguments: dict[str, Any]) -> Route:
    route = Route.of(os.environ)
    if proxy := arguments.get("proxy") or os.environ.get("PRIMP_PROXY"):
        route = route.through(proxy)
    if roots := arguments.get("ca_cert_file") or os.environ.get("PRIMP_CA_BUNDLE"):
        route = route.trusting(roots)
    name, system = (arguments.get(each) or "" for each in _BROWSER)
    browser = Browser("primp", name, system) if name or system else None
    return replace(route, verifies=arguments.get("verify") is not False, browser=browser)


def _for_the_proxy(arguments: dict[str, Any], entry: Entry) -> dict[str, Any]:
    roots = None if arguments.get("verify") is False else entry.bundle
    return arguments | dict.fromkeys(_BROWSER) | {"proxy": entry.url, "ca_cert_file": roots}


class _Clients:
    """What is known of clients, by their ids. They take no attributes and no weak references."""

    def __init__(self) -> None:
        self._arguments: dict[int, dict[str, Any]] = {}
        self._first_headers: dict[int, dict[str, str]] = {}
        """Those that primp gave it."""
        self._twins: dict[tuple[int, str], tuple[Any, Any]] = {}
        """Each with its client, whose id must not be used again meanwhile."""

    def noting(self, signature: inspect.Signature) -> Callable[..., None]:
        def __init__(client: Any, *args: Any, **keywords: Any) -> None:
            given: dict[str, Any] = {}
            with contextlib.suppress(TypeError):  # A subclass has arguments of its own.
                given = signature.bind(*args, **keywords).arguments
            self._arguments[id(client)] = {it: given[it] for it in _UNREADABLE if it in given}
            own = {name.lower() for name in given.get("headers") or ()}
            first = {name: it for name, it in client.headers.items() if name not in own}
            self._first_headers[id(client)] = first

        return __init__

    def by_twin(self, kind: type, name: str, *, is_async: bool) -> Callable[..., Any]:
        send = getattr(kind, name)
        place = 1 if name == "request" else 0  # Of the URL among the arguments.

        def call(client: Any, *args: Any, **keywords: Any) -> Any:
            given = args[place] if len(args) > place else keywords.get("url", "")
            url = urljoin(client.base_url or "", str(given))
            twin = self._twin(kind, client, url)
            if twin is None:
                return send(client, *args, **keywords)
            _copy_cookies(client, twin, url)
            result = send(twin, *args, **keywords)

            def ended(response: Any) -> Any:
                for each in {url, response.url}:
                    _copy_cookies(twin, client, each)
                return response

            async def awaited() -> Any:
                return ended(await result)

            return awaited() if is_async else ended(result)

        return call

    def _twin(self, kind: type, client: Any, url: str) -> Any:
        told = {name: getattr(client, name) for name in ("proxy", *_BROWSER)}
        arguments = self._arguments.get(id(client), {}) | told
        route = _route_of(arguments)
        entry = entry_for(url, route)
        if entry is None:
            return None
        key = id(client), entry.url
        if key not in self._twins:
            self._twins[key] = kind(**_for_the_proxy(arguments, entry)), client
            if session := runtime.current():
                session.follow(self)
        twin = self._twins[key][0]
        for name in _CHANGING:
            if getattr(twin, name) != getattr(client, name):
                setattr(twin, name, getattr(client, name))
        twin.headers = self._own_headers(client) if route.browser else client.headers
        return twin

    def _own_headers(self, client: Any) -> dict[str, str]:
        headers, first = client.headers.items(), self._first_headers.get(id(client))
        if first is None:
            return {name: value for name, value in headers if not _OF_A_BROWSER.fullmatch(name)}
        return {name: value for name, value in headers if first.get(name) != value}

    def save_as_it_stands(self) -> None:
        """Drop the twins as a cassette closes, since their passes end with it."""
        self._twins.clear()


def _copy_cookies(source: Any, target: Any, url: str) -> None:
    has = _cookies(target, url)
    news = {name: it for name, it in _cookies(source, url).items() if has.get(name) != it}
    if news:
        target.set_cookies(url, news)


def _cookies(client: Any, url: str) -> dict[str, str]:
    try:
        return dict(client.get_cookies(url))
    except Exception:  # primp raises one of several classes where there are none.
        return {}
