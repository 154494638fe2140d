"""The secrets that are guessed from a name before them, as in `api_key: ...` or `--password ...`.

Prose and code use the same words, so a value counts only if it reads like neither.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import lru_cache

from .looks import could_be_credential, is_an_example, looks_generated
from .names import is_password, may_hold_a_secret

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


def assigned_in(text: str) -> Iterator[str]:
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
