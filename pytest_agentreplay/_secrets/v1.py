"""What format version 1 took for a secret. A line of that version is still matched by these rules.

They guess too much and too little, and make one word of every secret, but released cassettes hit
only by them. So they never change, and they never decide what is written.
"""

from __future__ import annotations

import base64
import contextlib
import os
import re
from collections.abc import Iterator
from urllib.parse import unquote

from .._providers.variables import PLACEHOLDER
from .._support.model import Edit
from . import names
from .secrets import SHORTEST, Secrets, merged, pieces_by_hook, spans_of
from .shapes import IN_CONTEXT, PARAMETER, VENDOR_KEYS, compiled
from .spellings import spellings
from .stand_ins import REDACTED, digest

_DUMMY = rf"(?i)^$|{REDACTED}|{PLACEHOLDER}|^(?:none|test|test.?key|x+)$|dummy|fake|change.?me|^sk-"
_BEFORE = r"(?:^|[^\w+-]|\\[nrt]|%[0-9A-F]{2})\Z"
_IN_CONTEXT = IN_CONTEXT | {
    "PRIVATE KEY-----": r"PRIVATE KEY-----(?:\s|\\[nr]){0,4}([\w+/=\s\\]{40,})-----END",
}
_FIELD = r'"([\w-]{6,24})\\*"\s*:\s*\\*"((?:[^"\\\s]|\\/){8,})\\*"'
# Not a bare "token", since every answer counts its tokens.
_FIELD_HINTS = ('token"', "token\\", "secret", 'key"', "key\\", "assertion")


class OneWordSecrets:
    """The secrets that version 1 would have known, given all that `today` was told."""

    def __init__(self, today: Secrets) -> None:
        self._today = today
        self._heard = 0
        self._environment: object = None
        self._values: set[str] = set()
        self._spellings: list[str] = []
        self._patterns: list[re.Pattern[str]] = []

    @property
    def version(self) -> int:
        today = self._today
        if self._environment is not today.environment:
            self._environment = today.environment
            for name, value in list(os.environ.items()):
                passwords = re.findall(r"://[^\s/:@]*:([^\s/@]+)@", value) if "@" in value else []
                self.learn(*map(unquote, passwords))
                if _is_secret_variable(name, value.strip()):
                    self.declare(value.strip())
        for place, told in today.told[self._heard :]:
            if place == "declared" or isinstance(told, re.Pattern):
                self.declare(told)
            else:
                self.learn(*([told] if place == "credential" else _in_header(place, told)))
        self._heard = len(today.told)
        return len(self._values) + len(self._patterns)

    def has_news(self, version: int, text: str) -> bool:
        return True

    def declare(self, value: str | re.Pattern[str]) -> None:
        if isinstance(value, re.Pattern):
            self._patterns.append(value)
        elif len(value) >= SHORTEST and value not in self._values and value not in REDACTED:
            self._values.add(value)
            self._spellings += spellings(value)

    def guess(self, value: str) -> None:
        """It took a parameter out of the request, or left it alone."""

    def edits(self, text: str) -> list[Edit]:
        if len(text) < SHORTEST:
            return []
        found = [*_by_shape(text), *pieces_by_hook(self._today.find, text)]
        self.learn(*found)
        found += [each for each in self._spellings if each in text]
        return merged(spans_of(found, self._patterns, text), text, lambda piece: REDACTED)

    def field(self, name: str, value: str | int) -> str | int:
        if isinstance(value, int):
            return REDACTED if value > 999 and str(value) in self._values else value
        if value and names.is_credential_field(name):
            self.learn(value)
            return REDACTED
        if (name := name.lower()) == "password":
            self.learn(value)
        elif ("-" in name or name in ("authorization", "cookie")) and names.is_secret_header(name):
            self.learn(*_in_header(name, value))
        return value

    def learn(self, *values: str) -> None:
        for value in filter(could_be_secret, values):
            self.declare(value)


def fingerprint(secret: str) -> str:
    return digest(secret)[:4]


def could_be_secret(value: str) -> bool:
    """False for words such as `test`, `postgres` or `not-needed`."""
    if len(value) < 8 or REDACTED in value:
        return False
    if len(value) >= 16 and " " not in value:
        return True
    return re.search(r"\d.*[^\W\d]|[^\W\d].*\d|[a-z][A-Z]|[^\w. -]", value) is not None


def is_varied(value: str) -> bool:
    mixed = r"\d.*[A-Za-z]|[A-Za-z].*\d|[a-z][A-Z]"
    return len(value) >= 16 and re.search(mixed, value[:200]) is not None


def _looks_like_a_key(value: str) -> bool:
    """True of what a generator made, but not of an id such as `customer_1001_profile`."""
    if is_varied(value) and re.search("(?i)secret|token|key|passw", value):
        return True
    runs = re.findall("[A-Za-z0-9+=]{16,}", value)
    return any(
        len(re.findall(r"\d[A-Za-z]|[a-z][A-Z]", run)) >= 3 and not run.isalpha() for run in runs
    )


def _is_an_example(value: str) -> bool:
    """As documentation and models write them."""
    return re.search(r"(?i)your.|example|xxxx|\.\.\.|^[<${%]", value) is not None


def is_credential_parameter(name: str, value: str, *, to_model: bool) -> bool:
    name = name.lower()
    if names.is_credential_parameter(name):
        return True
    if name not in names.AMBIGUOUS_PARAMETERS:
        return False
    if to_model or re.search(_DUMMY, value) or _looks_like_a_key(value):
        return True
    # Elsewhere `?key=colour` may well name what is asked for.
    return name != "key" and is_varied(value) and (name != "token" or "_" not in value)


def _is_secret_variable(name: str, value: str) -> bool:
    if not names.is_named_as_secret(name) or re.match(r"[/~.]\S*/|[A-Za-z]:\\", value):
        return False
    name = name.upper()
    matches = list(names.SECRET_VARIABLE.finditer(name))
    # `SORT_KEY`, `TOKEN_ENCODING` and `AUTH_METHOD` hold no secrets, so there the value decides.
    if all(match["bare"] for match in matches):
        return is_varied(value)
    if not re.search("KEY|SECRET|PASSW", name) and matches[-1][0].endswith("_"):
        return _looks_like_a_key(value) or (is_varied(value) and "@" not in value)
    return could_be_secret(value)


def _in_header(name: str, value: str) -> list[str]:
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
            return [credentials, password, user if _looks_like_a_key(user) or not password else ""]
    if re.fullmatch(r"(?!.*(?:api|access|subscription|auth|secret)).*[-_]key", name):
        return [value] if _looks_like_a_key(value) else []  # Such as x-routing-key.
    return [credentials.strip() or value]


def _by_shape(text: str) -> list[str]:
    if len(text) < 16:
        return []
    found = _credential_fields(text)
    for piece, shape in _IN_CONTEXT.items():
        if piece in text:
            found += compiled(shape).findall(text)
    if "=" in text and "?" in text:
        found += [
            value
            for name, value in compiled(PARAMETER).findall(text)
            if is_credential_parameter(name, value, to_model=False)
            and could_be_secret(value)
            and not name.lower().endswith(("-date", "-algorithm", "-signedheaders"))
        ]
    found = [secret for secret in found if not (len(secret) < 99 and _is_an_example(secret))]
    found += [key for piece in VENDOR_KEYS if piece in text for key in _keys(text, piece)]
    return [secret for secret in found if REDACTED not in secret]


def _credential_fields(text: str) -> list[str]:
    """The values of fields such as `access_token` in JSON, however deep it is in other JSON."""
    if '"' not in text or not any(map(text.lower().__contains__, _FIELD_HINTS)):
        return []
    fields = compiled(_FIELD).findall(text)
    values = (
        value.replace("\\/", "/") for name, value in fields if names.is_credential_field(name)
    )
    return [value for value in values if could_be_secret(value) and not _is_an_example(value)]


def _keys(text: str, piece: str) -> Iterator[str]:
    # In the pattern, a look behind would make the search some fifty times slower.
    for match in compiled(VENDOR_KEYS[piece]).finditer(text):
        before = text[max(0, match.start() - 3) : match.start()]
        if compiled(_BEFORE).search(before) and not (piece.isalnum() and before.endswith("/")):
            yield match[0]
