"""Requests and responses in vcrpy's form, for a suite's own filters, matchers and assertions.

vcrpy itself is not needed for them, since a suite that has moved may have uninstalled it.
"""

from __future__ import annotations

from collections import UserDict
from collections.abc import Mapping
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from .._support.hosts import DEFAULT_PORTS
from .._support.model import Request, Response, usual_reason


class _Headers(UserDict[str, Any]):
    """Headers whose names have no case. Of a list of values the first counts, as in vcrpy."""

    def __setitem__(self, name: str, value: Any) -> None:
        self.data[name.lower()] = value[0] if isinstance(value, list | tuple) else value

    def __getitem__(self, name: str) -> Any:
        return self.data[name.lower()]

    def __delitem__(self, name: str) -> None:
        del self.data[name.lower()]

    def __contains__(self, name: object) -> bool:
        return str(name).lower() in self.data


class VcrRequest:
    """A request with the attributes of vcrpy's."""

    def __init__(self, method: str, uri: str, body: Any, headers: Mapping[str, Any]) -> None:
        self.method, self.uri, self.body, self.headers = method, uri, body, dict(headers)

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "body" and isinstance(value, str):
            value = value.encode()
        super().__setattr__(name, _Headers(value) if name == "headers" else value)

    def __repr__(self) -> str:
        return f"<Request ({self.method}) {self.uri}>"

    url = property(lambda self: self.uri)
    scheme = protocol = property(lambda self: urlsplit(self.uri).scheme)
    host = property(lambda self: urlsplit(self.uri).hostname)
    port = property(lambda self: urlsplit(self.uri).port or DEFAULT_PORTS.get(self.scheme))
    path = property(lambda self: urlsplit(self.uri).path)
    query = property(lambda self: sorted(parse_qsl(urlsplit(self.uri).query)))


def their_request(request: Request) -> VcrRequest:
    return VcrRequest(request.method, request.url, request.body or None, request.headers)


def our_request(request: VcrRequest, original: Request) -> Request:
    """Filters often blank every header, and without its type a body cannot be read."""
    headers = {name.lower(): str(value) for name, value in request.headers.items()}
    if kind := original.headers.get("content-type"):
        headers["content-type"] = kind
    body = request.body if isinstance(request.body, bytes) else b""
    return Request(request.method.upper(), request.uri, headers, body)


def their_response(response: Response) -> dict[str, Any]:
    headers: dict[str, list[str]] = {}
    for name, value in response.headers:
        headers.setdefault(name, []).append(value)
    status = {"code": response.status, "message": response.reason or usual_reason(response.status)}
    return {"status": status, "headers": headers, "body": {"string": response.body}}
