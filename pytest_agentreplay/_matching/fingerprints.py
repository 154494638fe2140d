"""The fingerprints of a request, which stand for what it has beside the content that is hashed.

Every header and cookie gets one, unless it is known to be noise. So one that we have never heard
of is matched.
"""

from __future__ import annotations

import base64
import contextlib
import json
import os
import re
from collections.abc import Container, Iterable
from dataclasses import replace
from functools import lru_cache
from typing import Any

from msgspec import Struct, structs

from .._providers.variables import PLACEHOLDER
from .._secrets import names
from .._secrets.looks import could_be_credential, is_a_dummy, is_credential, looks_generated
from .._secrets.secrets import is_in_a_secrets_variable
from .._secrets.spellings import credentials_in
from .._secrets.stand_ins import STAND_IN, digest, fingerprint, has_stand_in
from .._support.ports import FIRST_HANDED_OUT
from .._support.settings import Settings
from .._wire.canonical import content_hash, encode
from .content import Parsed
from .volatile.locations import is_named_by_a_variable
from .volatile.machine import Machine

STRONG = 8
"""The length of the fingerprint of a credential that a generator made."""
PORT, PROPERTIES, CREDENTIAL, SESSION = ":port", ":properties", ":credential", ":session"
WORD = ":word"
"""A credential that the code spells out. The name of its header follows, if it is in one."""
USER = ":user name"
COOKIE = "cookie:"
"""The name of a cookie follows."""

_NOISE = re.compile(
    r"""(?x)
    # The connection, and how the body is sent.
      ^(?:host|connection|keep-alive|te|trailer|expect|upgrade|transfer-encoding|accept-encoding
         |accept-charset|cache-control|pragma|content-(?:length|type|encoding|md5)|proxy-.*
         |sec-websocket-(?:key|version|extensions)|x-amz-(?:decoded-content-length|trailer))$
    # The client, its version and its platform.
    | ^(?:x-stainless|x-fern|x-speakeasy|x-codex|amz-sdk|x-goog-api-client|sec-ch-ua)\b
    | ^(?:version|originator|x-app|x-title|http-referer|mcp-protocol-version|x-amzn-query-mode
         |x-goog-request-params|x-ms-return-client-request-id|x-ms-lib-capability)$
    | (?:^|[-_])(?:user|client|sdk)[-_]?agent$
    | (?:^|[-_])(?:client|sdk|lib|library|package|runtime|cli)[-_]
      (?:version|name|platform|lang|language|os|arch)$
    | (?:^|[-_])client[-_]
      (?:ver|sku|cpu|info|meta|runtime|(?:platform|os)[-_]version|(?:\w+[-_])?telemetry)$
    # What Google's credentials add for some logins. A machine with another or none lacks it.
    | ^(?:x-goog-user-project|x-allowed-locations)$
    # Retries and timeouts.
    | (?:^|[-_])(?:retry[-_](?:count|attempt|num)|retries|attempt|idempotency[-_](?:key|token))$
    | (?:^|[-_])timeout(?:[-_]m?s)?$
    # Tracing.
    | ^(?:traceparent|tracestate|baggage|b3|sentry-trace|x-cloud-trace-context|grpc-trace-bin)$
    | ^(?:x-b3|x-datadog|langsmith)\b
    | ^x-irid$  # Inspect's request id.
    | (?:^|[-_])(?:trace|span|request|correlation|invocation)[-_]?id$
    # Dates, signatures and checksums.
    | ^(?:x-(?:amz-|ms-|goog-|request-)?)?(?:date|timestamp)$
    | (?:^|[-_])(?:signature|signature-input|nonce|digest|checksum|sha256)$
    | ^(?:dpop|x-goog-hash|x-amz-(?:sdk-)?checksum-.*|x-amz-region-set)$
    """
)
_USUAL_ACCEPT = frozenset(
    ["*/*", "application/json", "text/event-stream", "application/vnd.amazon.eventstream"]
)
_WITH_SCHEMAS = frozenset(
    """tools functions response_format text format generationConfig toolConfig output_config
    output_format""".split()
)


class Sent(Struct, frozen=True):
    """A request of today, with its fingerprints and the settings that it is sent under."""

    parsed: Parsed
    settings: Settings
    fingerprints: dict[str, str]
    values: dict[str, str]
    """The headers and cookies that are matched, by the names of their fingerprints."""
    credentials: dict[str, str]
    """Likewise for those that may be others in another run."""


def fingerprinted(parsed: Parsed, settings: Settings, machine: Machine) -> Sent:
    sent = Sent(parsed, settings, dict(parsed.marks), {}, {})
    for name, value in parsed.headers.items():
        if name in parsed.content.headers:
            continue
        if name in settings.match_headers:
            _add_value(sent, name, value)
        elif name == "cookie":
            _add_cookies(sent, value, machine.replayed)
        elif name == "sec-websocket-protocol":
            _add_subprotocols(sent, name, value, machine.replayed)
        elif is_noise(name):
            continue
        elif holds_a_credential(name):
            _add_credential(sent, name, value, machine.replayed)
        elif meant := meaning_of(name, value):
            _add_value(sent, name, meant)
    if parsed.credentials:
        _add_other_credentials(sent)
    if parsed.port and _is_a_chosen_port(parsed, machine):
        sent.fingerprints[PORT] = str(parsed.port)
    order = order_of_properties(parsed.content.body)
    if order and not parsed.kind.is_code:
        sent.fingerprints[PROPERTIES] = order
    return sent


def with_headers(parsed: Parsed, spelt_out: Iterable[str]) -> Parsed:
    """The request with these of its headers in its content, and so in its hash."""
    headers = {name: it for name, it in parsed.content.headers.items() if name == "content-type"}
    for name in spelt_out:
        if value := meaning_of(name, parsed.headers.get(name, "")):
            headers[name] = value
    if headers == parsed.content.headers:
        return parsed
    content = replace(parsed.content, headers=dict(sorted(headers.items())))
    return structs.replace(parsed, content=content, hash=content_hash(content, parsed.text))


@lru_cache(maxsize=1024)
def is_noise(name: str) -> bool:
    """Whether a header of this name is known to tell nothing about the answer."""
    return _NOISE.search(name) is not None


@lru_cache(maxsize=1024)
def holds_a_credential(name: str) -> bool:
    return names.is_secret_header(name)


@lru_cache(maxsize=256)
def meaning_of(name: str, value: str) -> str:
    """A header's value as any client would spell it. It is empty where it asks for the usual."""
    if name != "accept" and not name.endswith("-beta"):
        return value
    entries = [entry.strip() for entry in value.split(",")]
    if name == "accept":
        return "" if _USUAL_ACCEPT.issuperset(entries) else value
    return ",".join(sorted(set(entries)))  # Some SDKs join a set.


@lru_cache(maxsize=1024)
def of_value(value: str) -> str:
    return digest(value)[:6]


@lru_cache(maxsize=1024)
def of_credential(value: str) -> str:
    """It is that of its stand-in too. One that a person chose gets 8 bits, as it may be guessed."""
    if stand_in := STAND_IN.fullmatch(value):
        mark = stand_in[1] or stand_in[2]
        return mark if len(mark) == STRONG else mark[:2]
    is_strong = len(value) >= 16 and looks_generated(value) and not is_a_dummy(value)
    return fingerprint(value) if is_strong else digest(value)[:2]


def has_a_known_origin(value: str, given: Container[str]) -> bool:
    """Whether a credential came from the environment, from us, or from an answer."""
    return (
        PLACEHOLDER in value or _is_from_an_answer(value, given) or is_in_a_secrets_variable(value)
    )


def _add_value(sent: Sent, name: str, value: str) -> None:
    sent.values[name], sent.fingerprints[name] = value, of_value(value)


def _add_subprotocols(sent: Sent, name: str, header: str, given: Container[str]) -> None:
    """APIs for browsers take a key there, alone or as in `openai-insecure-api-key.KEY`."""
    offered = []
    for entry in map(str.strip, header.split(",")):
        endings = [entry.split(".", dots)[-1] for dots in range(entry.count(".") + 1)]
        known = [each for each in endings if each and has_a_known_origin(each, given)]
        key = known[-1] if known else ""
        if key:
            sent.credentials[CREDENTIAL], sent.fingerprints[CREDENTIAL] = key, of_credential(key)
        offered.append(entry.removesuffix(key))
    _add_value(sent, name, ", ".join(offered))


def _add_credential(sent: Sent, name: str, header: str, given: Container[str]) -> None:
    value, user = _credential_in(name, header)
    if not value:
        return
    sent.credentials[name], sent.fingerprints[name] = value, of_credential(value)
    if len(sent.fingerprints[name]) < STRONG and not has_a_known_origin(value, given):
        # Less is kept of a password than of plain words, which nobody needs to guess.
        is_a_password = user is not None or could_be_credential(value)
        sent.fingerprints[f"{WORD} {name}"] = digest(value)[: 2 if is_a_password else 4]
    if user and not has_a_known_origin(user, given) and not _is_a_users_variable(user):
        sent.credentials[USER], sent.fingerprints[USER] = user, digest(user)[:4]


@lru_cache(maxsize=256)
def _credential_in(name: str, header: str) -> tuple[str, str | None]:
    """The secret of a header, and the user's name if it is a password. A signature has neither."""
    parts = credentials_in(name, header) or [header]
    if name.endswith("authorization") and (" " in parts[0] or "=" in parts[0].rstrip("=")):
        return "", None
    with contextlib.suppress(ValueError):
        if header[:6].lower() == "basic ":
            user = base64.b64decode(header[6:]).decode().partition(":")[0]
            return parts[-1], "" if user == parts[-1] else user
    return parts[-1], None


def _is_a_users_variable(user: str) -> bool:
    """`USER` itself is left out, or a test's `alice` would not be matched on Alice's machine."""
    variables = (name for name, value in os.environ.items() if value == user)
    return any(
        name.endswith(("_USER", "_USERNAME", "_LOGIN", "_EMAIL", "_ID")) for name in variables
    )


def _add_cookies(sent: Sent, header: str, given: Container[str]) -> None:
    """One that an answer set only breaks ties, since a client may carry it from test to test."""
    own = sorted(names.own_cookies(header))
    if not own:
        return
    every = sorted(of_credential(value) for _, value in own)
    sent.fingerprints["cookie"] = digest(" ".join(every))[:4]
    # An API that is called with a key sets cookies too, but does not go by them.
    has_a_key = any(holds_a_credential(name) for name in sent.parsed.headers if name != "cookie")
    for name, value in own:
        is_a_login = names.LOGIN_COOKIE.search(name) is not None
        is_from_an_answer = f"{name}={value}" in given or _is_from_an_answer(value, given)
        if not (is_from_an_answer or (is_a_login and looks_generated(value))):
            _add_value(sent, COOKIE + name, value)
        is_first = SESSION not in sent.credentials and not re.search("(?i)[cx]srf", name)
        if is_a_login and is_first and not has_a_key:
            sent.credentials[SESSION], sent.fingerprints[SESSION] = value, of_credential(value)


def _is_from_an_answer(value: str, given: Container[str]) -> bool:
    return has_stand_in(value) or value in given


def _add_other_credentials(sent: Sent) -> None:
    """Those in the query or the body."""
    parsed = sent.parsed
    if longest := max(parsed.credentials, key=len):
        sent.fingerprints[CREDENTIAL] = of_credential(longest)[:2]  # So short, it only breaks ties.
    if key := parsed.key:
        sent.credentials[CREDENTIAL], sent.fingerprints[CREDENTIAL] = key, of_credential(key)
        if not (is_credential(key) or is_a_dummy(key) or has_a_known_origin(key, ())):
            sent.fingerprints[WORD] = fingerprint(key)


def _is_a_chosen_port(parsed: Parsed, machine: Machine) -> bool:
    """Not one of ours, nor one that the system handed out and that a variable has told us of."""
    if machine.ports.may_differ(parsed.port):
        return False
    chosen, place = machine.ports.chosen, (parsed.port, parsed.content.url)
    if place not in chosen:
        chosen[place] = parsed.port < FIRST_HANDED_OUT or not is_named_by_a_variable(parsed)
    return chosen[place]


def order_of_properties(body: Any) -> str:
    """A fingerprint of the order in which a body's schemas name their properties, if any do."""
    if type(body) is not dict or _WITH_SCHEMAS.isdisjoint(body):
        return ""
    return _order_in(encode([body[name] for name in sorted(_WITH_SCHEMAS.intersection(body))]))


@lru_cache(maxsize=32)
def _order_in(fields: bytes) -> str:
    orders: list[list[str]] = []

    def note(found: dict[str, Any]) -> dict[str, Any]:
        if isinstance(properties := found.get("properties"), dict) and len(properties) > 1:
            orders.append(list(properties))
        return found

    if b'"properties"' in fields:
        json.loads(fields, object_hook=note, parse_int=str)
    return digest(repr(sorted(orders)))[:6] if orders else ""
