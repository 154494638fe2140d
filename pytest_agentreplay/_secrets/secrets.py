"""The secrets that one test is known to have, and where they stand in a text."""

from __future__ import annotations

import base64
import contextlib
import hashlib
import html
import json
import os
import re
from collections.abc import Iterable
from functools import lru_cache
from urllib.parse import quote, quote_plus, unquote

from pluggy import HookCaller

from .._providers.variables import PLACEHOLDER
from .._support.model import Edit, Response, apply_edits, without_overlaps
from .names import (
    could_be_secret,
    is_named_as_secret,
    is_secret_header,
    is_secret_variable,
    is_varied,
    looks_like_a_key,
)
from .shapes import credential_fields
from .stand_ins import REDACTED

_XML_TOKEN = r"<(?:SecretAccessKey|SessionToken)>([^<]+)<"
_ACCOUNT_FIELD = r'"user_id"\s*:\s*"((?:user|org)_[A-Za-z0-9]{20,})"'
_FORM_TOKEN = r"(?:^|&)(?:access|refresh|id)_token=([^&\s]+)"
_SHORTEST = 4


class Secrets:
    """The secrets that a session has learnt so far, and the edits that redact them."""

    def __init__(self, find: HookCaller, variables: Iterable[str] = ()) -> None:
        """`find` is the `pytest_agent_replay_redact` hook."""
        self._find = find
        self._variables = tuple(variables)
        self.environment: object = None
        """Another object each time that the environment is seen to have changed."""
        self._values: set[str] = set()
        self._spellings: tuple[str, ...] = ()
        self._has_escapes = False
        self._patterns: list[re.Pattern[str]] = []
        self._headers_seen: set[str] = set()
        self._clean: set[str] = set()
        """Short texts that hold no secret. Keys and headers come again in every call."""
        self.version = 0
        """Grows with each secret learnt. What was redacted before may hold the new one."""

    def declare(self, value: str | re.Pattern[str]) -> None:
        """Take `value` for a secret, however it looks."""
        if isinstance(value, re.Pattern):
            self._patterns.append(value)
        elif len(value) < _SHORTEST or value in self._values or value in REDACTED:
            return
        else:
            self._values.add(value)
            self._has_escapes |= json.dumps(value) != f'"{value}"'
            self._spellings += _spellings(value)
        self._clean = set()
        self.version += 1

    def take_from(self, other: Secrets) -> None:
        """Know what `other` knows, such as a token that a fixture fetched."""
        for value in list(other._values):
            self.declare(value)
        for pattern in set(other._patterns).difference(self._patterns):
            self.declare(pattern)

    def learn(self, value: str) -> None:
        """Take `value` for a secret, unless it is an ordinary word."""
        if could_be_secret(value):
            self.declare(value)

    def learn_environment(self) -> None:
        # Decoding the whole environment costs more than a replayed call, so compare it raw.
        raw = getattr(os.environ, "_data", os.environ)
        if raw == self.environment:
            return
        self.environment = dict(raw)
        for variable in list(raw.items()):
            for secret in _secrets_in_variable(*variable):
                self.declare(secret)
        for name in self._variables:
            self.declare(os.environ.get(name, "").strip())

    def learn_variables(self, environment: dict[str, str]) -> None:
        """Those of a child process."""
        for name, value in environment.items():
            for secret in _secrets_in_variable(name, value):
                self.declare(secret)
            if name in self._variables:
                self.declare(value.strip())

    def too_short(self) -> list[str]:
        """The listed variables whose values would be found all over any text."""
        values = {name: os.environ.get(name, "").strip() for name in self._variables}
        return [name for name, value in values.items() if 0 < len(value) < _SHORTEST]

    def is_a_dummy(self, value: str) -> bool:
        """Whether a variable has it where a secret would be, however plain it is."""
        return any(each == value and is_named_as_secret(name) for name, each in os.environ.items())

    def learn_headers(self, headers: Iterable[tuple[str, str]]) -> None:
        for name, value in headers:
            if is_secret_header(name) and value not in self._headers_seen:
                self._headers_seen.add(value)
                for secret in _secrets_in_header(name, value):
                    self.learn(secret)

    def learn_response(self, response: Response) -> None:
        self.learn_headers(response.headers)
        text = response.body.decode(errors="ignore")
        found = credential_fields(text)
        if "<Se" in text:
            found += re.findall(_XML_TOKEN, text)
        if '"user_id"' in text:
            found += re.findall(_ACCOUNT_FIELD, text)
        if "_token=" in text:
            found += map(unquote, re.findall(_FORM_TOKEN, text))
        for value in found:
            self.learn(value)

    def edits(self, text: str) -> list[Edit]:
        if len(text) < _SHORTEST or text in self._clean:
            return []
        found: set[str] = set()
        for pieces in self._find(text=text):
            found.update([pieces] if isinstance(pieces, str) else pieces)
        for secret in found:
            self.learn(secret)  # It may come again without what gave it away here.
        found.update([spelling for spelling in self._spellings if spelling in text])
        spans = [match.span() for pattern in self._patterns for match in pattern.finditer(text)]
        for secret in filter(None, found):
            start = text.find(secret)
            while start >= 0:
                spans.append((start, start + len(secret)))
                start = text.find(secret, start + len(secret))
        if spans:
            return _merged(spans, text)
        if len(text) < 100 and len(self._clean) < 4096:
            self._clean.add(text)
        return []

    @property
    def are_plain(self) -> bool:
        """Whether all would be found in JSON as it is written: ours alone, and without escapes."""
        return not (self._patterns or self._has_escapes or len(self._find.get_hookimpls()) > 1)

    def is_secret_number(self, number: int) -> bool:
        return str(number) in self._values

    def redact(self, text: str) -> str:
        return apply_edits(text, self.edits(text))

    def redact_binary(self, data: bytes) -> bytes:
        """Keeps the length, which binary formats tend to depend on."""
        for value in self._values:
            secret = value.encode(errors="replace")
            data = data.replace(secret, b"X" * len(secret))
        return data

    def redact_header(self, name: str, value: str) -> str:
        if name == "set-cookie":
            return re.sub(r"^([^=;]*=)[^;]+", rf"\g<1>{REDACTED}", value)
        return REDACTED if is_secret_header(name) else self.redact(value)


def fingerprint(secret: str) -> str:
    """16 bits: enough to know a secret again where it stood, too few to work it out."""
    return hashlib.sha256(b"agent-replay:" + secret.encode(errors="replace")).hexdigest()[:4]


def _merged(spans: list[tuple[int, int]], text: str) -> list[Edit]:
    """Secrets that overlap become one, so that no end of either is left."""
    edits: list[Edit] = []
    for start, end in sorted(spans):
        if edits and start < edits[-1].end:
            start, end = edits[-1].start, max(end, edits.pop().end)
        if start < end:
            edits.append(Edit(start, end, REDACTED))
    return without_overlaps([edit for edit in edits if text[edit.start : edit.end] not in REDACTED])


@lru_cache(maxsize=256)
def _spellings(secret: str) -> tuple[str, ...]:
    if secret.startswith(PLACEHOLDER):
        return (secret,)  # It need only match as the key that it stands for did.
    data = secret.encode(errors="replace")
    escaped = json.dumps(secret)[1:-1]
    forms = {secret, escaped, escaped.replace("/", "\\/"), html.escape(secret), quote_plus(data)}
    forms.update(quote(data, safe) for safe in ("", "/", "/!$&'()*+,;=:@"))
    # In base64 a secret has three forms, by where it starts in a group of three bytes.
    whole_groups = [data[skipped:][: (len(data) - skipped) // 3 * 3] for skipped in range(3)]
    for encode in (base64.b64encode, base64.urlsafe_b64encode) if len(data) >= 12 else ():
        forms.update(encode(piece).decode() for piece in (data, *whole_groups))
    return tuple(forms)


@lru_cache(maxsize=2048)
def _secrets_in_variable(raw_name: str | bytes, raw_value: str | bytes) -> tuple[str, ...]:
    name, value = os.fsdecode(raw_name), os.fsdecode(raw_value).strip()
    passwords = re.findall(r"://[^\s/:@]*:([^\s/@]+)@", value) if "@" in value else []
    found = [password for password in map(unquote, passwords) if could_be_secret(password)]
    return (*found, value) if is_secret_variable(name, value) else tuple(found)


def _secrets_in_header(name: str, value: str) -> list[str]:
    if name.endswith("cookie"):
        cookies = value.split(";")[:1] if name == "set-cookie" else value.split(";")
        values = (cookie.partition("=")[2].strip(' "') for cookie in cookies)
        return list(filter(is_varied, values))
    scheme, _, credentials = value.partition(" ")
    if scheme.startswith("AWS4-"):
        return re.findall(r"Credential=([^/]+)", credentials)
    if scheme.lower() == "basic":
        with contextlib.suppress(ValueError):
            user, _, password = base64.b64decode(credentials).decode().partition(":")
            return [credentials, password, user if looks_like_a_key(user) or not password else ""]
    if re.fullmatch(r"(?!.*(?:api|access|subscription|auth|secret)).*[-_]key", name):
        return [value] if looks_like_a_key(value) else []  # Such as x-routing-key.
    return [credentials.strip() or value]
