"""The values that only one side knows, worked out from where they stand in the other's text."""

from __future__ import annotations

import json
import re

from .._support.model import Content
from .._wire.canonical import canonical


def fill(template: Content, hole: str, other: Content) -> list[tuple[str, str]] | None:
    """What `other` has in the place of each hole, if the two are otherwise the same.

    `hole` is a pattern without groups.
    """
    first, *rest = re.split(f"({hole})", _text(template))
    text = _text(other)
    if not rest or not text.startswith(first):
        return None
    position, filled = len(first), []
    for name, literal in zip(rest[::2], rest[1::2], strict=True):
        end = text.find(literal, position + 1)
        try:
            # A value is part of one string, so it cannot hold a bare quote.
            filled.append((name, json.loads(f'"{text[position:end]}"')))
        except ValueError:
            return None
        if end < 0:
            return None
        position = end + len(literal)
    return filled if position == len(text) else None


def same_build(one: str, other: str) -> bool:
    """Whether two values have the same words and punctuation, so that no more was swallowed."""
    return re.sub(r"[\w-]+", "w", one) == re.sub(r"[\w-]+", "w", other)


def _text(content: Content) -> str:
    fields = [content.method, content.url, content.query, content.headers, content.kind]
    return canonical([*fields, content.body]).decode()
