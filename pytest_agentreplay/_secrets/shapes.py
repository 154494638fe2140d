"""The secrets that a text gives away, by their own shape or by what stands before them."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import lru_cache
from urllib.parse import unquote

from .looks import could_be_credential, is_an_example, looks_generated
from .names import AMBIGUOUS_PARAMETERS, is_credential_parameter, is_password, may_hold_a_secret
from .stand_ins import has_stand_in

# A piece that every such key holds, which is quick to look for, and the whole shape. Lines of
# version 1 are matched by this table and by `IN_CONTEXT`, so a new shape goes in `_MORE_KEYS`.
VENDOR_KEYS = {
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
_MORE_KEYS = {
    "auth_tokens/": r"auth_tokens/[\w-]{20,}",
    "rk_live_": r"rk_live_[A-Za-z0-9]{20,}",
    "whsec_": r"whsec_[A-Za-z0-9+/]{24,}=*",
    "ghu_": r"ghu_[A-Za-z0-9]{30,}",
    "npm_": r"npm_[A-Za-z0-9]{36}",
    "pypi-AgE": r"pypi-AgE[\w-]{50,}",
    "GOCSPX-": r"GOCSPX-[\w-]{24,}",
}
# The secret is the group: what is around it only shows that it is one.
IN_CONTEXT = {
    "arn:aws": r"arn:aws[\w-]{0,12}:[\w-]+:[\w-]*:(\d{12}):",
    "Bearer ": r"Bearer ((?=[\w.~+/-]*\d)[\w.~+/-]{20,}[\w=]=*)",
    "@": r"://[^\s/:@]{0,200}:((?=[^\s/@]*\d)[^\s/@]{8,200})@",
}
PARAMETER = r"(?:[?&]|&amp;|\\u0026)([\w-]{3,24})=([\w%.~+/=-]{8,})"

# A key may follow an escape, a colour code, and the sign of a diff's line or of a shell default.
_BEFORE = r"(?:^|[^\w+-]|\\[nrt]|%[0-9A-F]{2}|\[[\d;]*[mK])(?:\d{0,6}[+-]{1,2})?\Z"
_PRIVATE_KEY = r"PRIVATE KEY(?: BLOCK)?-----"
_ROW = r"[A-Za-z0-9+/]{20,}=*"
_NAME_ENDS = b"key token secret pass pwd credential authorization".split()
_ASSIGNED = (
    rb"""[\w-]{0,12}(?P<name_end>)(?:\\*["'`]\]?)?(?:: ?str)?"""
    rb" *(?P<sign>:-|=>|:=|[:=,>]| is | |\t)"
    rb"""\s{0,4}(?:\\*["'`])?(?:basic |token )?(?P<value>[^\s"'`\\,;&<>(){}\[\]]{8,500})"""
)
_SHORTEST = 14


def secrets_in(text: str) -> Iterator[tuple[str, bool]]:
    """Each with whether it is sure."""
    if len(text) < _SHORTEST:
        return
    for table in VENDOR_KEYS, _MORE_KEYS:
        for piece in table:
            if piece in text:
                yield from ((key, True) for key in _keys(text, piece, table[piece]))
    for piece, shape in IN_CONTEXT.items():
        for value in compiled(shape).findall(text) if piece in text else ():
            is_plain = piece == "Bearer " and not looks_generated(value)
            if not (is_plain or is_an_example(value) or has_stand_in(value) or value[0] in "<${%"):
                yield value, True
    if "PRIVATE KEY" in text:
        yield from ((each, True) for each in _private_keys(text))
    if "=" in text and "?" in text:
        yield from _parameters(text)
    yield from ((value, False) for value in _assigned(text))


def is_guessed(name: str, value: str) -> bool:
    """Whether a field or variable of this name seems to hold a secret."""
    if not may_hold_a_secret(name) or is_an_example(value):
        return False
    is_code = "." in value or "/" in value
    return looks_generated(value) or (
        is_password(name) and not is_code and " " not in value and could_be_credential(value)
    )


def _keys(text: str, piece: str, shape: str) -> Iterator[str]:
    # In the pattern, a look behind would make the search some fifty times slower.
    for match in compiled(shape).finditer(text):
        start = match.start()
        if not compiled(_BEFORE).search(text, max(0, start - 24), start):
            continue
        # A large image holds every short prefix by chance.
        in_data = compiled(r"[\w+/-]{16}").fullmatch(text, max(0, start - 16), start)
        if (in_data and text[start - 1] in "+-") or (
            piece.isalnum() and text[start - 1 : start] == "/"
        ):
            continue
        is_slug = "-" in piece and not looks_generated(match[0].removeprefix(piece))
        if not (is_slug or has_stand_in(match[0])):
            yield match[0]


def _private_keys(text: str) -> Iterator[str]:
    """The body of each, and its rows. Whatever stands between those is no more than a prefix."""
    for header in compiled(rf"BEGIN [A-Z0-9 ]{{0,20}}{_PRIVATE_KEY}").finditer(text):
        rows, end = [], header.end()
        closing = text.find("-----END", end, end + 50_000)
        while (row := compiled(_ROW).search(text, end, len(text) if closing < 0 else closing)) and (
            row.start() - end < 120 and looks_generated(row[0])
        ):
            # A row after an escaped line break does not begin with its letter.
            rows.append((row.start() + (text[row.start() - 1] == "\\"), end := row.end()))
        if rows:
            if 0 <= closing - end < 120:  # The last row may be short.
                end += len(re.sub(r"(?:\s|\\+[nr]){0,8}\Z", "", text[end:closing]))
            yield text[rows[0][0] : end]
            yield from (text[start:stop] for start, stop in rows)


def _parameters(text: str) -> Iterator[tuple[str, bool]]:
    for name, value in compiled(PARAMETER).findall(text):
        name, value = name.lower(), unquote(value.rstrip("."))
        if is_an_example(value) or name.endswith(("-date", "-algorithm", "-signedheaders")):
            continue
        if is_credential_parameter(name) and could_be_credential(value):
            yield value, True
        elif name in AMBIGUOUS_PARAMETERS and looks_generated(value):
            yield value, name.startswith("sig")  # A signature differs each time.


def _assigned(text: str) -> Iterator[str]:
    """The values in lines such as `api_key: ...`, `TOKEN="..."` and `--password ...`."""
    lower = text.encode("ascii", "replace").lower()
    for word in _NAME_ENDS:
        for match in _assignment(word).finditer(lower) if word in lower else ():
            before = text[max(0, match.start() - 40) : match.end("name_end")]
            name = re.split(r"\\[nrt]|[^\w-]", before)[-1]
            # In prose and in lists, a bare word may stand before anything.
            is_loose = match["sign"].strip() in (b"", b",", b"is") and name.lower() == "token"
            value = text[match.start("value") : match.end("value")].rstrip(".:")
            if not is_loose and "://" not in value and is_guessed(name, value):
                yield value


@lru_cache
def _assignment(word: bytes) -> re.Pattern[bytes]:
    return re.compile(word + b"(?=" + _ASSIGNED + b")")


@lru_cache(maxsize=256)
def compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.ASCII)
