"""Edits to the text in a recorded function's result. A generator's items count as events."""

from __future__ import annotations

import json

from .._support.model import Edit, Editor
from .canonical import encode_any_text
from .rewrite import rewrite

_JSON = "application/json"


def rewrite_result(result: bytes, editor: Editor) -> bytes:
    """A value may be split between items, so those are edited as one text."""
    document = json.loads(result) if b'"yielded"' in result else None
    if not isinstance(document, dict) or not isinstance(items := document.get("yielded"), list):
        return rewrite(result, _JSON, editor)
    events = encode_any_text([item if isinstance(item, dict) else {"": item} for item in items])
    rest = encode_any_text({**document, "yielded": []})
    new_events, new_rest = rewrite(events, _JSON, editor), rewrite(rest, _JSON, editor)
    if (new_events, new_rest) == (events, rest):
        return result
    pairs = zip(items, json.loads(new_events), strict=True)
    edited = [event if isinstance(item, dict) else event[""] for item, event in pairs]
    return encode_any_text({**json.loads(new_rest), "yielded": edited})


def texts_of(result: bytes) -> bytes:
    """All that an editor would be shown, to be searched."""
    texts: list[str] = []

    def note(text: str) -> list[Edit]:
        texts.append(text)
        return []

    rewrite_result(result, note)
    return "\n".join(texts).encode(errors="replace")
