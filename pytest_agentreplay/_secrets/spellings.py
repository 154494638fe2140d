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
from .names import own_cookies
from .stand_ins import has_stand_in

_LOGPROBS = re.compile(rb'"(?:logprobs|logprobsResult)"\s*:\s*(?:\{|\[\s*\{)')
_FEW, _WINDOW = 64, 8
_LINE_ENDS = r"\r\n", r"\n", r"\\r\\n", r"\\n", r"\\\\r\\\\n", r"\\\\n"
"""Patterns for one as it is, in JSON, and in JSON within JSON."""
_WRAP = re.compile("|".join(f"{end}(?<=[A-Za-z0-9+/]{{60}}{end})" for end in _LINE_ENDS))
"""The end of a line of base64, which mail and PEM break after 60 to 76 characters."""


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


def unwrapped(text: str) -> str:
    """The text, with each block of base64 on one line."""
    return _WRAP.sub("", text)


class Spellings:
    """The spellings of many secrets. A search takes no longer for each new one."""

    def __init__(self) -> None:
        self._secret_of: dict[str, str] = {}
        self._unindexed: list[str] = []
        self._by_window: dict[str, list[str]] = {}
        """Each is filed under its first windows, so a text need only be sampled."""

    def add(self, secret: str) -> None:
        for spelling in spellings(secret):
            is_new, self._secret_of[spelling] = spelling not in self._secret_of, secret
            if is_new and (len(self._secret_of) <= _FEW or len(spelling) < 2 * _WINDOW):
                self._unindexed.append(spelling)
            elif is_new:
                for at in range(_WINDOW):
                    self._by_window.setdefault(spelling[at : at + _WINDOW], []).append(spelling)

    def found_in(self, text: str) -> dict[str, str]:
        """The secrets, by the spellings that the text has, with any line breaks within them."""
        found = self._whole_in(text)
        if (joined := unwrapped(text)) != text:
            for spelling, secret in self._whole_in(joined).items():
                wrapped = f"(?:{'|'.join(_LINE_ENDS)})?".join(map(re.escape, spelling))
                found.update(dict.fromkeys(re.findall(wrapped, text), secret))
        return found

    def _whole_in(self, text: str) -> dict[str, str]:
        likely = self._unindexed
        if self._by_window:
            windows = {text[at : at + _WINDOW] for at in range(0, len(text), _WINDOW)}
            filed = (self._by_window[each] for each in windows & self._by_window.keys())
            likely = [*likely, *chain.from_iterable(filed)]
        return {each: self._secret_of[each] for each in likely if each in text}


def has_logprobs(data: bytes) -> bool:
    """Whether a body may spell a secret token by token."""
    return b'"logprobs' in data and _LOGPROBS.search(data) is not None


def credentials_in(name: str, value: str) -> list[str]:
    """The parts of a credential header that may be secret."""
    if name.endswith("cookie"):
        header = value.partition(";")[0] if name == "set-cookie" else value
        return [each for _, each in own_cookies(header) if looks_generated(each)]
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
