"""Canonical JSON, and the hash of a request that is made of it.

It loses nothing: two documents that differ never get the same text.
"""

from __future__ import annotations

import json
import re
from functools import lru_cache
from typing import Any

import msgspec

from .._support.errors import LimitError
from .._support.hashing import sha256
from .._support.limits import MAX_NESTING
from .._support.model import Content

_NUMBER = re.compile(r"(-?\d+)(?:\.(\d+?)0*)?(?:[eE]\+?(-?)0*(\d+))?")
TOO_DEEP = f"JSON is nested more than {MAX_NESTING} levels deep"
NOT_JSON = (msgspec.MsgspecError, ValueError, RecursionError)
"""What decoding raises for bad input."""


@lru_cache(maxsize=1024)
def _number(spelling: str) -> float | msgspec.Raw:
    """A float where all libraries spell it alike. Any other number keeps its digits."""
    match = _NUMBER.fullmatch(spelling)
    assert match
    whole, fraction, sign, exponent = match.groups()
    short = (
        whole + (f".{fraction}" if fraction else "") + (f"e{sign}{exponent}" if exponent else "")
    )
    if not exponent and repr(value := float(short)) == short:
        return value
    return msgspec.Raw(short.encode())


decode = msgspec.json.Decoder(float_hook=_number).decode
encode = msgspec.json.Encoder().encode
canonical = msgspec.json.Encoder(order="sorted").encode


def parse(text: bytes) -> tuple[Any, bytes]:
    """The document and its canonical text. `ValueError` where parsing would lose something."""
    try:
        document = decode(text)
        result = canonical(document)
    except RecursionError:
        raise LimitError(TOO_DEEP) from None
    except msgspec.DecodeError as error:
        raise ValueError(str(error)) from None
    # Canonical text is never longer than its source, and a repeated key takes a colon with it.
    if len(result) != len(text):
        colons = text.count(b":")
        if b"\\u003" in text:
            colons += text.count(b"\\u003a") + text.count(b"\\u003A")
        if colons != result.count(b":") and _repeats_a_key(text):
            raise ValueError("an object repeats a key")
    return document, result


def content_hash(content: Content, canonical_body: bytes = b"") -> str:
    digest = sha256(canonical_head(content))
    digest.update(canonical_body or canonical(content.body))
    return digest.hexdigest()


def canonical_head(content: Content) -> bytes:
    """What is hashed before the body."""
    head = [content.method, content.url, content.query, content.headers, content.kind]
    return canonical(head) + b"\n"


def encode_any_text(value: object) -> bytes:
    """Slower than `encode`, but it takes half a surrogate pair, which becomes its JSON escape."""
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    return text.encode(errors="backslashreplace")


def _repeats_a_key(text: bytes) -> bool:
    repeats: list[bool] = []
    json.loads(text, object_pairs_hook=lambda pairs: repeats.append(len(dict(pairs)) < len(pairs)))
    return any(repeats)
