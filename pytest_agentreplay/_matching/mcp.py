"""The part of an MCP message that is matched: all but its ids, tracing and the client's version."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from .._support.model import CallKind, Content
from .._wire import mcp

_META = ("params", "_meta")
_IDS = (("id",), mcp.TOKEN)
_NEVER_MATCHED = (
    ("params", "clientInfo", "version"),
    (*_META, "io.modelcontextprotocol/clientInfo", "version"),
    *((*_META, name) for name in ("traceparent", "tracestate", "baggage")),
)


def is_mcp(content: Content) -> bool:
    """Over either transport."""
    return content.method == CallKind.MCP.method or mcp.is_from_a_client(content.body)


def subject_of(content: Content) -> str:
    """Empty for any other call."""
    return mcp.subject(content.body) if is_mcp(content) else ""


def matched_part(content: Content) -> Content:
    body = content.body
    if not (is_mcp(content) and mcp.at(body, "method")):
        return content  # A reply has the server's id, which is replayed as it was recorded.
    ids: Sequence[Sequence[str]] = () if _is_answered_elsewhere(content) else _IDS
    if ids and body["method"] == mcp.CANCELLED:
        ids = [("params", "requestId")]
    for path in *ids, *_NEVER_MATCHED:
        body = _without(body, path)
    for path in _META, ("params",):
        body = _without(body, path) if mcp.at(body, *path) in ({}, None) else body
    return replace(content, body=body)


def _is_answered_elsewhere(content: Content) -> bool:
    """In the HTTP+SSE transport of 2024, only its id ties a request to an event of the stream."""
    has_a_session = any(re.fullmatch(r"(?i)session_?id", name) for name in content.query)
    is_an_inbox = re.search(r"[^/]/messages?(?:/|$)", content.url) is not None
    return content.method != CallKind.MCP.method and (has_a_session or is_an_inbox)


def _without(value: Any, path: Sequence[str]) -> Any:
    if not isinstance(value, dict) or path[0] not in value:
        return value
    if path[1:]:
        return {**value, path[0]: _without(value[path[0]], path[1:])}
    return {name: each for name, each in value.items() if name != path[0]}
