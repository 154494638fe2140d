"""Polling, which is to ask for a job's state until it ends. Replay need not wait in between."""

from __future__ import annotations

import re

from .._cassette.lines import Line
from .._cassette.reading import Cassette
from .._wire.canonical import NOT_JSON, decode

_STATE = r"(?i)(?:status|state|phase)$"
_UNDER_WAY = (
    r"(?i)(?:\w+_STATE_)?(?:in.?progress|(?:in.?)?queued?|pending|running|processing|validating\w*"
    r"|finalizing|cancell?ing|submitted|scheduled|starting|(?:not.?)?started|waiting|working"
    r"|created|creating|accepted|initializing|preparing|provisioning|generating|uploaded)"
)
_ACCEPTED = 202
_LONGEST = 2**18


def is_waited_out(line: Line, cassette: Cassette) -> bool:
    """Whether its job was under way, and the recording went on to poll until that had ended.

    Code that gave up at a deadline must still sleep, or it would poll more often than it did.
    """
    document = _document(line)
    if not _is_under_way(line, document):
        return False
    names = [str(value) for key, value in document.items() if re.search("(?i)id$|^name$", key)]
    for later in reversed(cassette.calls):
        if later.seq <= line.seq:
            break
        url = later.address.url
        is_named = any(f"/{name}/" in f"{url}/" for name in names if name)
        is_the_same = bytes(later.request) == bytes(line.request)
        if (is_the_same or is_named) and not _is_under_way(later, _document(later)):
            return True
    return False


def _document(line: Line) -> dict[str, object]:
    try:
        body = line.response.restore().body if line.response else b""
        document = decode(body) if body[:1] == b"{" and len(body) < _LONGEST else None
    except NOT_JSON:
        return {}
    return document if isinstance(document, dict) else {}


def _is_under_way(line: Line, document: dict[str, object]) -> bool:
    if document.get("done") is False or (line.response and line.response.status == _ACCEPTED):
        return True
    inner = (document.get(name) for name in ("metadata", "data", "result"))
    return any(
        re.search(_STATE, key) and isinstance(value, str) and re.fullmatch(_UNDER_WAY, value)
        for fields in (document, *inner)
        if isinstance(fields, dict)
        for key, value in fields.items()
    )
