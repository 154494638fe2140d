"""Which of the things that an object holds are credentials. What is taken for one is in no key.

`_secrets` says which names may hold a secret, and which values look like one. But an attribute must
be left out in the same way where it holds a key, a dummy or nothing, so here the name comes first.
"""

from __future__ import annotations

import functools
import re
from numbers import Number
from typing import Any

from .._secrets import names
from .._secrets.looks import is_a_dummy, is_credential, looks_generated
from .._secrets.secrets import is_in_a_secrets_variable
from .._secrets.stand_ins import REDACTED, digest, has_stand_in

_WORD = "$word"
_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_IN_A_URL = re.compile(r"(?i)(://[^\s/:@]*:|https?://(?=[^\s/:@?#]+@))[^\s/]*(?=@)")
_ASSIGNED = re.compile(r"\b(\w{1,40})=")
_VALUE = re.compile(r"[^\s;&]*")


@functools.lru_cache(maxsize=2048)
def is_certain(name: str) -> bool:
    """Whether a name says that it holds a credential, whatever the value looks like."""
    stem = _stem(name)
    if stem.endswith(("pass", "pwd", "_pat")):
        return False  # A first pass, a folder or a pattern.
    if names.is_a_short_form(stem) or names.is_credential_field(stem):
        return True
    # As with a key, only a word before it tells a token from a coin or a piece of text.
    return names.may_hold_a_secret(stem.replace("token", "key"))


def is_held_as(name: str, value: object) -> bool:
    """Whether a value is a credential. `None` is one under any name that could hold one."""
    if is_certain(name):
        # A number under `secrets`, `auth` or `cookie` is a count, a flag or a price.
        is_a_pin = names.is_password(name) or name.lower().endswith(("key", "token", "secret"))
        return not isinstance(value, bool) and (is_a_pin or not isinstance(value, Number))
    if not names.may_hold_a_secret(name.upper()):  # In capitals, any `key` may.
        return False
    if isinstance(value, bytes):
        value = value.decode("latin-1")
    if not isinstance(value, str):
        return value is None
    # A `key` or a `token` may well name what is asked for, so there the value decides.
    is_a_key = name.lower().endswith("key")
    if _is_only_a_key(value):
        return not (is_a_key and _UUID.search(value))
    if is_a_key:
        words = re.split(r"[\W_]+", value[:400])
        says_so = any(each.isalpha() and is_a_dummy(each) and len(each) > 1 for each in words)
        return says_so and is_credential(value)
    return " " not in value and is_credential(value)


def is_secret_everywhere(name: str, value: str) -> bool:
    """Whether a credential must go from results too. `auth = "approved-by-manager"` need not."""
    says_so = names.is_credential_field(name) or names.is_password(name) or "secret" in name.lower()
    return is_certain(name) and (says_so or looks_generated(value))


def as_a_word(name: str, value: object) -> dict[str, str] | None:
    """A fingerprint for a `key` or a `token` that is left out, and may yet name what is asked for.

    The line keeps it beside its key. So `ERC20-WETH` cannot stand for `ERC20-USDC`, while a machine
    that has no token at all still hits.
    """
    if not isinstance(value, str) or _is_only_a_key(value) or is_secret_everywhere(name, value):
        return None
    if names.is_password(name) or (
        is_certain(name) and not name.lower().endswith(("key", "token"))
    ):
        return None
    return {_WORD: digest(value)[:4]}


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


def is_header(value: object) -> bool:
    """Whether it is a secret header in a list of pairs."""
    if not (isinstance(value, tuple | list) and len(value) == 2 and isinstance(value[0], str)):
        return False
    return names.is_spelt_as_a_header(value[0]) and names.is_secret_header(value[0].lower())


def without_those_in(text: str) -> str:
    """A URL or a connection string, without its credentials."""
    if "@" in text:
        text = _IN_A_URL.sub(rf"\1{REDACTED}", text)
    for match in reversed(list(_ASSIGNED.finditer(text))) if "=" in text else ():
        if is_certain(match[1]) or match[1].lower() == "pwd":
            text = text[: match.end()] + _VALUE.sub(REDACTED, text[match.end() :], count=1)
    return text


def _is_only_a_key(value: str) -> bool:
    """Whether it is one that may differ between machines, or stands in the place of one."""
    if is_a_dummy(value) or has_stand_in(value):
        return True
    return looks_generated(value) or is_in_a_secrets_variable(value)


def _stem(name: str) -> str:
    """`api_keys` and `access_key_id` hold what `api_key` and `access_key` do."""
    plain = name.lower().replace("-", "_").replace("key_id", "key")
    return plain if plain.endswith("ss") else plain.removesuffix("s")
