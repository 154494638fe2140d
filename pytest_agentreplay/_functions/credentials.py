"""Which of the things that an object holds are credentials. What is taken for one is in no key."""

from __future__ import annotations

import re
from numbers import Number

from .._secrets.names import is_secret_header
from .._secrets.stand_ins import REDACTED
from .._secrets.v1 import could_be_secret, is_credential_parameter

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
    is_password = name.rpartition("_")[2] in ("pass", "pwd")
    if not (is_password or name.endswith(("key", "token"))) or _NAMES_A_THING.search(name):
        return False
    if isinstance(value, bytes):
        value = value.decode("latin-1")
    if not isinstance(value, str):
        return value is None
    # A `key` or a `token` may well name what is asked for, so there the value decides.
    if is_password and re.search(r"\s|^/|^\w:\\", value):
        return False
    if not name.endswith("key") and could_be_secret(value):
        return True
    return is_credential_parameter("key", value, to_model=False)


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
