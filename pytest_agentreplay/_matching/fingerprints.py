"""The fingerprints of a request, which stand for what it has beside the content that is hashed."""

from __future__ import annotations

import base64
import contextlib
import json
import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

from .._providers.endpoints import is_model_path
from .._secrets import cookies
from .._secrets.looks import is_a_dummy, is_credential, looks_generated
from .._secrets.names import is_secret_header
from .._secrets.secrets import is_in_a_secrets_variable
from .._secrets.spellings import credentials_in
from .._secrets.stand_ins import STAND_IN, digest, fingerprint, has_stand_in
from .._support.settings import Settings
from .._wire.canonical import encode
from .content import Parsed
from .headers import with_fingerprints

STRONG = 8
"""The length of the fingerprint of a credential that a generator made."""
PORT, PROPERTIES, CREDENTIAL = ":port", ":properties", ":credential"
SESSION, SETTINGS, USER, WORD = ":session", ":cookies", ":user", ":word"
_WITH_SCHEMAS = frozenset(
    """tools functions response_format text format generationConfig toolConfig output_config
    output_format""".split()
)


class Sent(NamedTuple):
    """A request of today, with its fingerprints and the settings that it is sent under."""

    parsed: Parsed
    fingerprints: dict[str, str]
    settings: Settings
    others: dict[str, str]
    """The credentials that are not a whole header, by the names of their fingerprints."""


def fingerprinted(parsed: Parsed, settings: Settings, is_fixed: Callable[[int], bool]) -> Sent:
    headers, body = parsed.headers, parsed.content.body
    found = {}
    for name in with_fingerprints(tuple(headers), settings.match_headers):
        if mark := fingerprint_of(name, headers[name]):
            found[name] = mark
    if credential := max(parsed.credentials, key=len, default=""):
        found[CREDENTIAL] = of_credential(credential)[:2]  # So short, it only breaks ties.
    others = {CREDENTIAL: parsed.key} if parsed.key else {}
    if parsed.key and _is_a_word(parsed.key):
        found[WORD] = fingerprint(parsed.key)
    found |= parsed.marks
    if user := user_in(headers.get("authorization", "")):
        found[USER] = user
    if "cookie" in headers and _goes_by_cookies(parsed):
        session, chosen = in_cookies(headers["cookie"])
        if session:
            others[SESSION] = session
        if chosen:
            found[SETTINGS] = chosen
    for name, value in others.items():
        found[name] = of_credential(value)
    if parsed.port and is_fixed(parsed.port):
        found[PORT] = str(parsed.port)
    if type(body) is dict and not _WITH_SCHEMAS.isdisjoint(body) and not parsed.kind.is_code:
        fields = [body[name] for name in sorted(_WITH_SCHEMAS.intersection(body))]
        if order := _order_of_properties(encode(fields)):
            found[PROPERTIES] = order
    return Sent(parsed, found, settings, others)


@lru_cache(maxsize=1024)
def fingerprint_of(name: str, value: str) -> str:
    """A credential has the same one as its stand-in. It is empty where it tells nothing."""
    if not is_secret_header(name):
        return digest(value)[:6]
    if name == "cookie":
        own = [of_credential(each) for _, each in cookies.own(value)]
        return digest(" ".join(sorted(own)))[:4] if own else ""
    parts = credentials_in(name, value) or [value]
    is_signed = " " in parts[0] or "=" in parts[0].rstrip("=")  # So it differs in each call.
    return "" if is_signed else of_credential(parts[-1])


def in_cookies(header: str) -> tuple[str, str]:
    """The cookie that says who is logged in, and a fingerprint of those that are settings."""
    pairs = sorted(cookies.own(header))
    logins = (v for k, v in pairs if cookies.SESSION.search(k) and not re.search("(?i)[cx]srf", k))
    settings = [pair for pair in pairs if cookies.is_a_setting(*pair)]
    return next(logins, ""), digest(repr(settings))[:4] if settings else ""


@lru_cache(maxsize=64)
def user_in(authorization: str) -> str:
    """A fingerprint of the name in Basic credentials, since users may share a password."""
    with contextlib.suppress(ValueError):
        if authorization[:6].lower() == "basic ":
            user = base64.b64decode(authorization[6:]).decode().partition(":")[0]
            return of_credential(user)[:4]
    return ""


def of_credential(value: str) -> str:
    """One that a person chose gets only 8 bits, since it may be easy to guess."""
    if stand_in := STAND_IN.fullmatch(value):
        mark = stand_in[1] or stand_in[2]
        return mark if len(mark) == STRONG else mark[:2]
    is_strong = len(value) >= 16 and looks_generated(value) and not is_a_dummy(value)
    return fingerprint(value) if is_strong else digest(value)[:2]


def _is_a_word(value: str) -> bool:
    return not (
        is_credential(value)
        or is_a_dummy(value)
        or has_stand_in(value)
        or is_in_a_secrets_variable(value)
    )


def _goes_by_cookies(parsed: Parsed) -> bool:
    """An API that is called with a key sets cookies too."""
    if is_model_path(parsed.content.url):
        return False
    return not any(is_secret_header(name) and name != "cookie" for name in parsed.headers)


@lru_cache(maxsize=32)
def _order_of_properties(fields: bytes) -> str:
    orders: list[list[str]] = []

    def note(found: dict[str, Any]) -> dict[str, Any]:
        if isinstance(properties := found.get("properties"), dict) and len(properties) > 1:
            orders.append(list(properties))
        return found

    if b'"properties"' in fields:
        json.loads(fields, object_hook=note, parse_int=str)
    return digest(repr(sorted(orders)))[:6] if orders else ""
