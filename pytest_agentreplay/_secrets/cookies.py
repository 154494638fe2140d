"""Cookies, and which of them belong to the network, to a login, or to a setting."""

from __future__ import annotations

import re

SESSION = re.compile(r"(?i)sess|sid(?!e)|auth(?!or\b)|token|key|secret|login")
"""In the name of a cookie that says who is logged in."""
_OF_THE_NETWORK = re.compile(
    r"(?i)__cf_bm|_cfuvid|__cflb|cf_clearance|AWSALB\w*|ARRAffinity\w*|_abck|bm_sz|GCLB|ak_bmsc"
)


def pairs(header: str) -> list[tuple[str, str]]:
    """The names and values in a `Cookie` header."""
    split = [cookie.partition("=") for cookie in header.split(";")]
    return [(name.strip(), value.strip(' "')) for name, _, value in split]


def own(header: str) -> list[tuple[str, str]]:
    """Those of a `Cookie` header that the server itself goes by."""
    return [pair for pair in pairs(header) if not is_of_the_network(pair[0])]


def set_by(header: str) -> tuple[str, str]:
    """The cookie of a `Set-Cookie` header. All the rest of it are attributes."""
    return pairs(header.partition(";")[0])[0]


def is_of_the_network(name: str) -> bool:
    """One that a CDN or a load balancer sets. No server needs it back, and no body quotes it."""
    return _OF_THE_NETWORK.fullmatch(name.strip()) is not None


def is_a_setting(name: str, value: str) -> bool:
    """Such as the cookie `theme=dark`. A server chose any other, so a short one is no dummy."""
    words = r"[A-Za-z_-]{0,15}|\d{1,5}|[A-Z][a-z]+(?:/[A-Z][a-z_]+[A-Z]?[a-z]*)+"
    return re.fullmatch(words, value) is not None and not SESSION.search(name)
