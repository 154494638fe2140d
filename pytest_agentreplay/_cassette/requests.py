"""A stored call as a request and a response again, for whatever shows or exports it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote_plus

from .._support.model import Content, Request
from .._wire import multipart
from .._wire.canonical import encode
from .lines import Line
from .reading import Cassette

_BOUNDARY = "agent-replay-boundary"


def stored_request(cassette: Cassette, line: Line) -> Request | None:
    """With its markers and without its credentials. `None` if a part of it is lost."""
    content = cassette.content(line)
    return request_of(content, line.volatile.port if line.volatile else 0) if content else None


def request_of(content: Content, port: int = 0) -> Request:
    """Binary uploads are not kept, so they come back empty."""
    url = content.url
    if port:
        url = re.sub(r"^\w+://[^/]*", rf"\g<0>:{port}", url)
    if content.query:
        url += f"?{_encoded(content.query)}"
    content_type, body = _body(content)
    headers = {"content-type": content_type} if content_type else {}
    return Request(content.method, url, headers | content.headers, body)


def _body(content: Content) -> tuple[str, bytes]:
    body = content.body
    if content.kind == "json":
        return "application/json", encode(body)
    if content.kind == "form" and isinstance(body, dict):
        return "application/x-www-form-urlencoded", _encoded(body).encode()
    if content.kind == "multipart" and isinstance(body, dict):
        parts = [_part(name, value) for name, value in _pairs(body)]
        return f"multipart/form-data; boundary={_BOUNDARY}", multipart.build(parts, _BOUNDARY)
    return "", body.encode() if isinstance(body, str) else b""


def _pairs(fields: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    for name, value in fields.items():
        yield from ((name, each) for each in (value if isinstance(value, list) else [value]))


def _encoded(fields: dict[str, Any]) -> str:
    return "&".join(
        str(value.get("encoded"))
        if isinstance(value, dict)
        else quote_plus(name) + ("" if value is None else f"={quote_plus(str(value))}")
        for name, value in _pairs(fields)
    )


def _part(name: str, value: Any) -> multipart.Part:
    details = dict(value) if isinstance(value, dict) else {"@body": value}
    body, disposition = details.pop("@body", ""), f'form-data; name="{name}"'
    if "filename" in details:
        disposition += f'; filename="{details.pop("filename")}"'
    headers = tuple(
        (key, str(each)) for key, each in _pairs({"content-disposition": disposition} | details)
    )
    return multipart.Part(headers, body.encode() if isinstance(body, str) else b"")
