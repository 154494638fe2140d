"""Secrets that an answer spells out token by token, in its `logprobs`."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from itertools import accumulate
from typing import Any

from .._support.model import Editor
from .._wire.canonical import encode_any_text

_Token = tuple[list[Any], int, list[list[Any]]]
"""A list, a token's place in it, and the lists of alternatives that run beside it."""


def without_spelt_secrets(body: bytes, editor: Editor) -> bytes:
    """For a JSON document, or one on each line of a stream. Only a changed one is rewritten."""
    spans = [m.span(1) for m in re.finditer(rb"(?m)^(?:data: ?)?(\{.*\})\r?$", body)]
    documents = {}
    for start, end in (
        spans if not body.lstrip().startswith((b"{\n", b"{\r", b"[")) else [(0, len(body))]
    ):
        try:
            documents[start, end] = json.loads(body[start:end])
        except (ValueError, RecursionError):
            continue
    before = {span: encode_any_text(document) for span, document in documents.items()}
    if not _blank(list(documents.values()), editor):
        return body
    pieces, done = [], 0
    for (start, end), document in documents.items():
        if (after := encode_any_text(document)) != before[start, end]:
            pieces += [body[done:start], after]
            done = end
    return b"".join(pieces) + body[done:]


def _blank(documents: list[Any], editor: Editor) -> bool:
    by_choice: dict[object, list[_Token]] = {}
    for choice, token in _tokens(documents, 0, False):
        by_choice.setdefault(choice, []).append(token)
    has_changed = False
    for tokens in by_choice.values():
        texts = [str(_text(items[at])) for items, at, _ in tokens]
        starts = [0, *accumulate(map(len, texts))]
        for start, end, stand_in in reversed(editor("".join(texts))):
            for index, token in enumerate(tokens):
                if starts[index] < end and start < starts[index + 1]:
                    left, right = start - starts[index], end - starts[index]
                    kept = texts[index][:left] + stand_in if left >= 0 else ""
                    texts[index], has_changed = kept + texts[index][right:], True
                    _set(token, texts[index])
    return has_changed


def _tokens(value: Any, choice: object, inside: bool) -> Iterator[tuple[object, _Token]]:
    if isinstance(value, list):
        for item in value:
            yield from _tokens(item, choice, inside)
    elif isinstance(value, dict):
        index = value.get("index", choice)
        choice = index if isinstance(index, int) else choice
        for name, item in value.items():
            is_inside = inside or name.startswith("logprobs")
            if is_inside and isinstance(item, list) and item and _text(item[0]) is not None:
                if not name.startswith("top"):
                    beside = [v for k, v in value.items() if k[:3] == "top" and isinstance(v, list)]
                    yield from ((choice, (item, at, beside)) for at in range(len(item)))
            elif not name.startswith("top"):
                yield from _tokens(item, choice, is_inside)


def _text(item: Any) -> str | None:
    text = item.get("token") if isinstance(item, dict) else item
    return text if isinstance(text, str) else None


def _set(token: _Token, text: str) -> None:
    items, at, beside = token
    for alternatives in beside:
        alternatives[at : at + 1] = [type(each)() for each in alternatives[at : at + 1]]
    if not isinstance(items[at], dict):
        items[at] = text
        return
    new: dict[str, Any] = {
        "token": text,
        "bytes": list(text.encode(errors="replace")),
        "top_logprobs": [],
    }
    new |= {"id": 0, "tokenId": 0, "token_id": 0}
    items[at].update({name: value for name, value in new.items() if name in items[at]})
