"""Where a volatile value stands in a text, and where it is only a piece of something else."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from urllib.parse import quote, quote_plus

_SPELLINGS: tuple[Callable[[str], str], ...] = (
    str,
    lambda text: json.dumps(text, ensure_ascii=False)[1:-1],
    lambda text: json.dumps(text)[1:-1],
    lambda text: quote(text, safe="", errors="replace"),
    lambda text: quote_plus(text, errors="replace"),
)
_ESCAPE = re.compile(r"(?:\\[nrt]|%[0-9A-F]{2})\Z")
_MODEL_NAME = re.compile(
    r"(?:/(?:models?|deployments)/[^/\s]*"
    r"|\b(?:(?:chat)?gpt|o\d|claude|gemini|command|mistral|qwen|grok|deepseek)[\w.-]*[-@])\Z"
)


@lru_cache(maxsize=4096)
def spellings(value: str) -> dict[str, Callable[[str], str]]:
    """Each with the function that makes it."""
    return {spell(value): spell for spell in reversed(_SPELLINGS)}


def spans(text: str, value: str) -> Iterator[tuple[int, int]]:
    """`17` is not in `170` or `1.17`, and `ORD-1234` is not in `ORD-12345`."""
    start = text.find(value) if value else -1
    while start >= 0:
        end = start + len(value)
        before, after = text[max(0, start - 3) : start], text[end : end + 2]
        begins = _ESCAPE.search(before) or not _joins(before[::-1], value)
        if begins and not _joins(after, value[::-1]):
            yield start, end
        start = text.find(value, end)


def _joins(outside: str, value: str) -> bool:
    """Both texts start at the place where they meet."""
    one, other = outside[:1], value[0]
    if one == "." and other.isdigit() and len(value) < 8:
        return outside[1:2].isdigit()
    if not (one.isalnum() and other.isalnum() and one.isascii()):
        return False
    return len(value) < 8 or one.isdigit() == other.isdigit()


def in_a_models_name(text: str, start: int) -> bool:
    """A date there names a version, not a day."""
    return _MODEL_NAME.search(text[max(0, start - 80) : start]) is not None
