"""The secrets that a text gives away, by their own shape or by what stands before them."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import lru_cache
from urllib.parse import unquote

from .looks import could_be_credential, is_an_example, is_made_of_words, looks_generated
from .names import AMBIGUOUS_PARAMETERS, is_credential_parameter, is_password, may_hold_a_secret
from .spellings import credentials_in
from .stand_ins import has_stand_in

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
    "auth_tokens/": r"auth_tokens/[\w-]{20,}",
    "rk_live_": r"rk_live_[A-Za-z0-9]{20,}",
    "whsec_": r"whsec_[A-Za-z0-9+/]{24,}=*",
    "ghu_": r"ghu_[A-Za-z0-9]{30,}",
    "npm_": r"npm_[A-Za-z0-9]{36}",
    "pypi-AgE": r"pypi-AgE[\w-]{50,}",
    "GOCSPX-": r"GOCSPX-[\w-]{24,}",
    "SG.": r"SG\.[\w-]{22}\.[\w-]{43}",
}
_AS_KEY = bytes(b"k "[not (chr(byte).isalnum() or byte in b"_-./+")] for byte in range(256))
_SHORTEST_KEY = b"k" * 20
"""One search for this spares most texts a search for each kind of key."""
# The secret is the group: what is around it only shows that it is one.
_IN_CONTEXT = {
    "arn:aws": r"arn:aws[\w-]{0,12}:[\w-]+:[\w-]*:(\d{12}):",
    "Bearer ": r"Bearer ((?=[\w.~+/-]*\d)[\w.~+/-]{20,}[\w=]=*)",
    "@": r"://[^\s/:@]{0,200}:((?=[^\s/@]*\d)[^\s/@]{8,200})@",
}
# Here the group counts only if it looks generated.
_GENERATED_IN_CONTEXT = {
    "hooks.slack.com/": r"hooks\.slack\.com/services/\w+/\w+/(\w{20,})",
    "/api/webhooks/": r"/api/webhooks/\d+/([\w-]{40,})",
    ":AA": r"\d{8}:(AA[\w-]{33})\b",  # A Telegram bot's.
    "@": r"://(?:[^\s/:@]{0,200}:)?([^\s/:@\"',]{12,200})@",
    "curl ": r" (?:-u|--user) [\\\"']{0,4}[^\s:]{1,200}:([^\s\"'\\]{8,200})",
}
_COOKIES = r"[Cc]ookie: ((?:[\w.-]+=[^\s;\"'\\]*(?:; ?)?)+)"
_PARAMETER = r"(?:[?&]|&amp;|\\u0026)([\w-]{3,24})=([\w%.~+/=-]{8,})"

# A key may follow an escape, a colour code, the sign of a diff's line or of a shell default, and
# the file name that grep puts before a line of context.
_BEFORE = r"(?:^|[^\w+-]|\\[nrt]|%[0-9A-F]{2}|\[[\d;]*[mK]|\.\w{1,6}-)(?:\d{0,6}[+-]{1,2})?\Z"
_PRIVATE_KEY = r"PRIVATE KEY(?: BLOCK)?-----"
_ROW = r"[A-Za-z0-9+/]{20,}=*"
_COLOUR = r"(?:\x1b|\\{1,8}(?:u001[bB]|x1[bB]|033))(?:\[[\d;]*[mK]|\(B)"
_SHORTEST = 14
# Prose and code use these words too, so a value after one counts only if it reads like neither.
_NAME_ENDS = b"key token secret pass pwd credential auth _pat".split()
_ASSIGNED = rb"""
    [\w-]{0,20} (?P<name_end>) [\\"'`*\]]{0,8}
    (?: :\ ? (?:optional\[)? (?:secret)?str (?:ing|\]|\ \|\ none)? )?
    (?: [ \t]|\\t ){0,40}
    (?P<sign> (?:,|:\ ?\{)? (?:\s|\\{1,8}[nr]){0,24} [\\"]{0,4} value [\\"]{0,4} :
            | :- | => | :?:= | \?= | [:=,>|] | \ is\  | [ \t] )
    (?: \*\*\  )? (?: \s|\\{1,8}[nrt] ){0,12}
    (?: (?:secret\w{0,6}\(|[br])? \\{0,16} (?P<quote>["'`]) )? (?: (?:basic|bearer|token)\  )?
    (?: (?(quote) (?P<quoted> [^\s"'`\\]{8,500} ) \\{0,16} (?P=quote) | (?!) )
      | (?P<bare> (?: [^\s"'`\\,;&<>(){}\[\]] | &(?!&|\w+[=;]) ){8,500} ) (?P<call>\()? )
"""
_CODE = re.compile(r"/|\.[A-Za-z_]|\{\w*\}|\$[{(]|^\$\d|^[a-z_]*passw[a-z_]*\d?$|^\*.*\*$")


def secrets_in(text: str) -> Iterator[tuple[str, bool]]:
    """Each with whether it belongs to a signed URL, and so is another each time."""
    if len(text) < _SHORTEST:
        return
    yield from _secrets_in(text)
    if "[" in text and (plain := _without_colours(text)) != text:
        for value, is_signed in _secrets_in(plain):
            yield value, is_signed
            if value not in text and len(value) < 500:  # A part of it is highlighted.
                coloured = re.findall(f"(?:{_COLOUR})*".join(map(re.escape, value)), text)
                yield from ((each, is_signed) for each in coloured)


def _without_colours(text: str) -> str:
    has_some = any(piece in text for piece in ("\x1b", "1b[", "1B[", "033["))
    return compiled(_COLOUR).sub("", text) if has_some else text


def _secrets_in(text: str) -> Iterator[tuple[str, bool]]:
    for value in _by_shape(text):
        yield value, False
    if "=" in text and "?" in text:
        yield from _parameters(text)


def vendor_keys_in(text: str) -> Iterator[str]:
    if _SHORTEST_KEY in text.encode("ascii", "replace").translate(_AS_KEY):
        for piece in filter(text.__contains__, _KEYS):
            yield from _keys(text, piece, _KEYS[piece])


def _by_shape(text: str) -> Iterator[str]:
    yield from vendor_keys_in(text)
    for piece, shape in _IN_CONTEXT.items():
        for value in compiled(shape).findall(text) if piece in text else ():
            is_plain = piece == "Bearer " and not looks_generated(value)
            is_plain |= piece == "@" and f"{value}@sha256" in text  # The tag of an image.
            if not (is_plain or is_an_example(value) or has_stand_in(value) or value[0] in "<${%"):
                yield value
    for piece, shape in _GENERATED_IN_CONTEXT.items():
        for value in compiled(shape).findall(text) if piece in text else ():
            if looks_generated(value) and not is_an_example(value):
                yield value
    for header in compiled(_COOKIES).findall(text) if "ookie: " in text else ():
        yield from credentials_in("cookie", header)
    if "PRIVATE KEY" in text:
        yield from _private_keys(text)
    yield from _assigned_in(text)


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
        rest = match[0].removeprefix(piece)
        is_slug = is_made_of_words(rest) or ("-" in piece and not looks_generated(rest))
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
    # A hunk of a diff, or the tail of a file, shows a key without its first line.
    for footer in compiled(rf"-----END [A-Z0-9 ]{{0,20}}{_PRIVATE_KEY}").finditer(text):
        _, other_key, before = text[max(0, footer.start() - 8000) : footer.start()].rpartition(
            "KEY-----"
        )
        if not other_key:
            whole_rows = compiled(r"(?:\\[nrt]|\+)?([A-Za-z0-9+/]{63,76})").findall(before)
            yield from filter(looks_generated, whole_rows)


def _parameters(text: str) -> Iterator[tuple[str, bool]]:
    for match in compiled(_PARAMETER).finditer(text):
        name, value = match[1].lower(), unquote(match[2].rstrip("."))
        if is_an_example(value) or name.endswith(
            ("-date", "-expires", "-algorithm", "-signedheaders")
        ):
            continue
        is_certain = is_credential_parameter(name) and could_be_credential(value)
        if is_certain or (name in AMBIGUOUS_PARAMETERS and looks_generated(value)):
            around = text[max(0, match.start() - 1000) : match.end() + 1000]
            yield value, _is_of_a_signed_url(name, around)


def _is_of_a_signed_url(name: str, around: str) -> bool:
    """Whether AWS, Google or Azure has signed the URL with this parameter, as they publish it."""
    if name.startswith(("x-amz-", "x-goog-")) or name == "awsaccesskeyid":
        return True
    if name == "sig":
        return compiled(r"\bsv=\d{4}-\d\d-\d\d").search(around) is not None
    return (
        name == "signature"
        and compiled("AWSAccessKeyId=|GoogleAccessId=|Key-Pair-Id=").search(around) is not None
    )


def is_guessed(name: str, value: str) -> bool:
    """Whether a field or variable of this name seems to hold a secret."""
    # A table's primary key is short, and that of a cloud account is long.
    is_of_an_account = len(value) >= 40 and re.search("(?i)(?:prim|second)ary_?key$", name)
    if not (may_hold_a_secret(name) or is_of_an_account) or is_an_example(value):
        return False
    is_strewn_with_signs = len(value) >= 32 and len(set(value) & set("!@#$%^&*(=+")) >= 5
    if looks_generated(value) or (is_strewn_with_signs and not re.search(r"[\s\[{]", value)):
        return True
    return (
        is_password(name)
        and not (" " in value or _CODE.search(value))
        and could_be_credential(value)
    )


def _assigned_in(text: str) -> Iterator[str]:
    lower = text.encode("ascii", "replace").lower()
    for word in _NAME_ENDS:
        for match in _assignment(word).finditer(lower) if word in lower else ():
            before = text[max(0, match.start() - 40) : match.end("name_end")]
            name = re.split(r"\\[nrt]|(?! (?i:key)$)[^\w-]", before)[-1].replace(" ", "_")
            value = text[slice(*match.span("quoted" if match["quoted"] else "bare"))].rstrip(".:")
            is_other = match["call"] or "://" in value or _may_be_prose(name, match["sign"], value)
            if not is_other and is_guessed(name, value):
                yield value


def _may_be_prose(name: str, sign: bytes, value: str) -> bool:
    """In a sentence or a list, any word may come next, with its punctuation."""
    if sign.strip() not in (b"", b",", b"is", b"|") or name.startswith("--"):
        return False
    is_listed = sign in b",|" and not name.isupper()
    is_mixed = not is_listed and value.isascii() and re.search(r"(?i)[a-z][!-,@]?\d|\d[a-z]", value)
    return name.lower() == "token" or not (is_mixed or looks_generated(value))


@lru_cache
def _assignment(word: bytes) -> re.Pattern[bytes]:
    return re.compile(word + b"(?=" + _ASSIGNED + b")", re.VERBOSE)


@lru_cache(maxsize=256)
def compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.ASCII)
