"""Secrets that give themselves away by their shape. This module is a plugin of our own."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import lru_cache

from .names import could_be_secret, is_an_example, is_credential_field, is_credential_parameter
from .stand_ins import REDACTED

# A key may follow an escape, as in JSON within JSON. It may not follow a character of base64,
# since a large image holds every short prefix by chance.
_BEFORE = re.compile(r"(?:^|[^\w+-]|\\[nrt]|%[0-9A-F]{2})\Z", re.ASCII)

# A piece that every such key holds, which is quick to look for, and the whole shape.
_KEYS = {
    "sk-": r"c?sk-(?=[\w-]*[A-Z0-9])[\w-]{20,}",
    "sk_": r"(?:gsk_|sk_live_|sk_test_)[A-Za-z0-9]{20,}|sk_[a-f0-9]{40,}",
    "ek_": r"ek_[a-f0-9]{32}",
    "AIza": r"AIza[\w-]{30,}",
    "ya29.": r"ya29\.[\w.-]{20,}[\w-]",
    "AKIA": r"AKIA[A-Z0-9]{16}\b",
    "ASIA": r"ASIA[A-Z0-9]{16}\b",
    "ABSK": r"ABSK[A-Za-z0-9+/]{40,}=*",
    "bedrock-api-key-": r"bedrock-api-key-[A-Za-z0-9+/]{40,}=*",
    "xai-": r"xai-[A-Za-z0-9]{30,}",
    "hf_": r"hf_[A-Za-z0-9]{30,}",
    "r8_": r"r8_[A-Za-z0-9]{30,}",
    "fw_": r"fw_[A-Za-z0-9]{22,}",
    "pplx-": r"pplx-[A-Za-z0-9]{30,}",
    "nvapi-": r"nvapi-[\w-]{30,}",
    "tvly-": r"tvly-[\w-]{20,}",
    "pcsk_": r"pcsk_\w{30,}",
    "lsv2_": r"lsv2_\w{30,}",
    "tgp_v1_": r"tgp_v1_[\w-]{30,}",
    "ghp_": r"ghp_[A-Za-z0-9]{30,}",
    "gho_": r"gho_[A-Za-z0-9]{30,}",
    "ghs_": r"ghs_[A-Za-z0-9]{30,}",
    "github_pat_": r"github_pat_\w{30,}",
    "glpat-": r"glpat-[\w-]{20,}",
    "xox": r"xox[abprs]-[\w-]{20,}",
    ".eyJ": r"eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]{16,}",
    "org-": r"org-(?=[a-z0-9]*[A-Z])[A-Za-z0-9]{24}\b",
    "org_01": r"org_01[a-z0-9]{24}\b",
    "proj_": r"proj_(?=[a-z0-9]*[A-Z])[A-Za-z0-9]{24}\b",
}
# The secret is the group: what is around it only shows that it is one.
_IN_CONTEXT = {
    "arn:aws": r"arn:aws[\w-]{0,12}:[\w-]+:[\w-]*:(\d{12}):",
    "Bearer ": r"Bearer ((?=[\w.~+/-]*\d)[\w.~+/-]{20,}[\w=]=*)",
    "@": r"://[^\s/:@]{0,200}:((?=[^\s/@]*\d)[^\s/@]{8,200})@",
    "PRIVATE KEY-----": r"PRIVATE KEY-----(?:\s|\\[nr]){0,4}([\w+/=\s\\]{40,})-----END",
}
_PARAMETER = r"(?:[?&]|&amp;|\\u0026)([\w-]{3,24})=([\w%.~+/=-]{8,})"
_FIELD = r'"([\w-]{6,24})\\*"\s*:\s*\\*"((?:[^"\\\s]|\\/){8,})\\*"'
# Not a bare "token", since every answer counts its tokens.
_FIELD_HINTS = ('token"', "token\\", "secret", 'key"', "key\\", "assertion")
_SHORTEST = 16


def pytest_agent_replay_redact(text: str) -> list[str]:
    if len(text) < _SHORTEST:
        return []
    found = credential_fields(text)
    for piece, shape in _IN_CONTEXT.items():
        if piece in text:
            found += _compiled(shape).findall(text)
    if "=" in text and "?" in text:
        found += [
            value
            for name, value in _compiled(_PARAMETER).findall(text)
            if is_credential_parameter(name, value, to_model=False)
            and could_be_secret(value)
            and not name.lower().endswith(("-date", "-algorithm", "-signedheaders"))
        ]
    found = [secret for secret in found if not (len(secret) < 99 and is_an_example(secret))]
    found += [key for piece in _KEYS if piece in text for key in _keys(text, piece)]
    return [secret for secret in found if REDACTED not in secret]


def credential_fields(text: str) -> list[str]:
    """The values of fields such as `access_token` in JSON, however deep it is in other JSON."""
    if '"' not in text or not any(map(text.lower().__contains__, _FIELD_HINTS)):
        return []
    fields = _compiled(_FIELD).findall(text)
    values = (value.replace("\\/", "/") for name, value in fields if is_credential_field(name))
    return [value for value in values if could_be_secret(value) and not is_an_example(value)]


def _keys(text: str, piece: str) -> Iterator[str]:
    # In the pattern, a look behind would make the search some fifty times slower.
    for match in _compiled(_KEYS[piece]).finditer(text):
        before = text[max(0, match.start() - 3) : match.start()]
        if _BEFORE.search(before) and not (piece.isalnum() and before.endswith("/")):
            yield match[0]


@lru_cache
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.ASCII)
