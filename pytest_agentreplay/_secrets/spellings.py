"""The ways in which a text may spell a secret, and the secrets that a header holds."""

from __future__ import annotations

import base64
import contextlib
import html
import json
import re
from functools import lru_cache
from itertools import chain
from urllib.parse import quote, quote_plus

from .._providers.variables import PLACEHOLDER
from .looks import looks_generated
from .names import is_network_cookie
from .stand_ins import has_stand_in

SESSION = re.compile(r"(?i)sess|sid(?!e)|auth(?!or\b)|token|key|secret|login")
"""In the name of a cookie that says who is logged in."""
_FEW, _WINDOW = 64, 8


@lru_cache(maxsize=256)
def spellings(secret: str) -> tuple[str, ...]:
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


class Spellings:
    """The spellings of many secrets. A search takes no longer for each new one."""

    def __init__(self) -> None:
        self._secret_of: dict[str, str] = {}
        self._unindexed: list[str] = []
        self._by_window: dict[str, list[str]] = {}
        """Each is filed under its first windows, so a text need only be sampled."""

    def copy(self) -> Spellings:
        new = Spellings()
        new._secret_of, new._unindexed = self._secret_of.copy(), self._unindexed.copy()
        new._by_window = {window: each.copy() for window, each in self._by_window.items()}
        return new

    def add(self, secret: str) -> None:
        for spelling in spellings(secret):
            is_new, self._secret_of[spelling] = spelling not in self._secret_of, secret
            if is_new and (len(self._secret_of) <= _FEW or len(spelling) < 2 * _WINDOW):
                self._unindexed.append(spelling)
            elif is_new:
                for at in range(_WINDOW):
                    self._by_window.setdefault(spelling[at : at + _WINDOW], []).append(spelling)

    def found_in(self, text: str) -> dict[str, str]:
        """The secrets, by the spellings that the text has."""
        likely = self._unindexed
        if self._by_window:
            windows = {text[at : at + _WINDOW] for at in range(0, len(text), _WINDOW)}
            filed = (self._by_window[each] for each in windows & self._by_window.keys())
            likely = [*likely, *chain.from_iterable(filed)]
        return {each: self._secret_of[each] for each in likely if each in text}


def credentials_in(name: str, value: str) -> list[str]:
    """The parts of a credential header that may be secret."""
    if name.endswith("cookie"):
        pairs = [first_cookie(value)] if name == "set-cookie" else cookies(value)
        return [each for key, each in pairs if not is_network_cookie(key) and looks_generated(each)]
    scheme, _, credentials = value.partition(" ")
    if scheme.startswith("AWS4-"):
        return re.findall(r"Credential=([^/]+)", credentials)
    if scheme.lower() == "basic":
        with contextlib.suppress(ValueError):
            user, _, password = base64.b64decode(credentials).decode().partition(":")
            is_key = looks_generated(user) or has_stand_in(user) or not password
            return [credentials, password, *[user] * is_key]
    if re.fullmatch(r"(?!.*(?:api|access|subscription|auth|secret)).*[-_]key", name):
        return [value] * (looks_generated(value) or has_stand_in(value))  # Such as x-routing-key.
    return [credentials.strip() or value]


def is_a_setting(name: str, value: str) -> bool:
    """Such as the cookie `theme=dark`. A server chose any other, so a short one is no dummy."""
    words = r"[A-Za-z_-]{0,15}|\d{1,5}|[A-Z][a-z]+(?:/[A-Z][a-z_]+[A-Z]?[a-z]*)+"
    return re.fullmatch(words, value) is not None and not SESSION.search(name)


def first_cookie(header: str) -> tuple[str, str]:
    """In `Set-Cookie`, all the rest are its attributes."""
    return cookies(header.partition(";")[0])[0]


def cookies(header: str) -> list[tuple[str, str]]:
    pairs = [cookie.partition("=") for cookie in header.split(";")]
    return [(name.strip(), value.strip(' "')) for name, _, value in pairs]
