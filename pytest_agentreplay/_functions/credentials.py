"""Which of the things that an object holds are credentials. What is taken for one is in no key."""

from __future__ import annotations

import re
from numbers import Number
from typing import Any

from .._secrets.looks import is_a_dummy, is_credential, looks_generated
from .._secrets.names import is_secret_header
from .._secrets.secrets import is_in_a_secrets_variable
from .._secrets.stand_ins import REDACTED, digest, has_stand_in

_CERTAIN = re.compile(
    r"(?:(?:api|access|secret|private|subscription)_?key(?:_id)?|[a-z]_?secret"
    r"|pass(?:word|wd|phrase)|(?:api|access|auth|bearer|refresh|session)_?token)s?$"
)
_LIKELY = re.compile(
    r"(?:(?:secret|credential|cookie)s?|authorization|(?:^|_)(?:auth|creds|jwt|bearer))$"
)
_NAMES_A_THING = re.compile(
    r"(?:^|_|next)(?:page|next|continuation|cursor|sync|idempotency|cache|partition|sort|primary"
    r"|foreign|row|object|blob|s3|bos|eos|pad|stop)_?(?:key|token)$"
)
_WORD = "$word"
_SAYS_SO = re.compile(r"(?i)secret|token|key|passw|dummy|fake|^sk-")
_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_IN_TEXT = re.compile(
    r"(://[^\s/:@]*:|https?://(?=[^\s/:@?#]+@))[^\s/]*(?=@)"
    r"|\b((?:password|pwd|api_?key|access_token)=)[^\s;&]*",
    re.IGNORECASE,
)


def is_certain(name: str) -> bool:
    """Whether the value can be nothing else, as that of `auth` can."""
    return _CERTAIN.search(_plain(name)) is not None


def is_held_as(name: str, value: object) -> bool:
    """`None` is one under any name that could hold one."""
    name = _plain(name)
    if isinstance(value, Number) and name.endswith(("s", "cookie", "auth")):
        return False  # A count or a price.
    if _CERTAIN.search(name) or _LIKELY.search(name):
        return not isinstance(value, bool)
    if not _may_hold_one(name):
        return False
    if isinstance(value, bytes):
        value = value.decode("latin-1")
    if not isinstance(value, str):
        return value is None
    # A `key` or a `token` may well name what is asked for, so there the value decides.
    if _is_only_a_key(value):
        return not (name.endswith("key") and _UUID.search(value))
    if name.endswith("key"):
        return is_credential(value) and _SAYS_SO.search(value) is not None
    return " " not in value and is_credential(value)


def as_a_word(name: str, value: object) -> dict[str, str] | None:
    """A fingerprint for a `key` or a `token` that is left out, and may yet name what is asked for.

    The line keeps it beside its key. So `ERC20-WETH` cannot stand for `ERC20-USDC`, while a machine
    that has no token at all still hits.
    """
    name = _plain(name)
    if not isinstance(value, str) or _is_only_a_key(value) or is_certain(name):
        return None
    return {_WORD: digest(value)[:4]} if name.endswith(("key", "token")) else None


def without_words(fields: Any, words: dict[str, str], where: str = "") -> Any:
    """The arguments less their fingerprints from `as_a_word`, which go into `words` by place."""
    if isinstance(fields, list):
        return [without_words(each, words, f"{where}[{at}]") for at, each in enumerate(fields)]
    if not isinstance(fields, dict):
        return fields
    kept = {}
    for name, value in fields.items():
        place = f"{where}.{name}".removeprefix(".")
        if isinstance(value, dict) and _WORD in value:
            words[place] = value[_WORD]
        else:
            kept[name] = without_words(value, words, place)
    return kept


def _is_only_a_key(value: str) -> bool:
    """Whether it is one that may differ between machines, or stands in the place of one."""
    if is_a_dummy(value) or has_stand_in(value):
        return True
    return looks_generated(value) or is_in_a_secrets_variable(value)


def _may_hold_one(name: str) -> bool:
    is_password = name.rpartition("_")[2] in ("pass", "pwd")
    return (is_password or name.endswith(("key", "token"))) and not _NAMES_A_THING.search(name)


def is_header(value: object) -> bool:
    """One of a list of pairs."""
    if not (isinstance(value, tuple | list) and len(value) == 2 and isinstance(value[0], str)):
        return False
    name = value[0].lower()
    is_spelt_as_one = name == "authorization" or name.startswith(("x-", "api-", "ocp-"))
    return is_spelt_as_one and is_secret_header(name)


def without_those_in(text: str) -> str:
    """Those of a URL or a connection string."""
    return _IN_TEXT.sub(rf"\1\2{REDACTED}", text) if "@" in text or "=" in text else text


def _plain(name: str) -> str:
    return name.lower().replace("-", "_")
