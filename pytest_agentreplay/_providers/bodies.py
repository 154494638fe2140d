"""A call's bodies as JSON of any shape: what is missing or of the wrong type reads as empty."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any
from urllib.parse import unquote

from .._support.model import Request, Response
from .._wire.payloads import json_payloads

_URL = re.compile(r"(?:[^:/?#]+://(?:[^/?#]*@)?([^:/?#]*)[^/?#]*)?([^?#]*)")


class Node:
    """A place in a JSON document. It is true if there is a value, even an empty one."""

    __slots__ = ("value",)

    def __init__(self, value: Any = None) -> None:
        self.value = value

    def __bool__(self) -> bool:
        return self.value is not None

    def __getitem__(self, key: str) -> Node:
        return Node(self.value.get(key) if isinstance(self.value, dict) else None)

    def __iter__(self) -> Iterator[Node]:
        """The items of a list. A lone value is a list of one, as most APIs allow."""
        if isinstance(self.value, list):
            return map(Node, self.value)
        return iter([self] if self else [])

    @property
    def text(self) -> str:
        return self.value if isinstance(self.value, str) else ""

    @property
    def count(self) -> int:
        is_count = type(self.value) in (int, float) and 0 <= self.value < 2**53
        return int(self.value) if is_count else 0

    @property
    def shown(self) -> str:
        """Text as it is, and any other value as JSON."""
        if not self or isinstance(self.value, str):
            return self.text
        try:
            return json.dumps(self.value, ensure_ascii=False)
        except RecursionError:
            return "[data]"


class ParsedCall:
    """A request and its response, as a dialect reads them. A body is parsed when first read."""

    def __init__(self, request: Request, response: Response | None) -> None:
        self._request, self._response = request, response
        self.method, self.url = request.method, request.url
        parts = _URL.match(request.url)  # Unlike `urlsplit`, this raises for no text.
        host, path = parts.groups("") if parts else ("", "")
        self.host, self.path = host.lower(), unquote(path).rstrip("/")
        self.provider = ""
        """The provider that is known to be at this address, if any."""

    @cached_property
    def body(self) -> Node:
        return next(map(Node, json_payloads(self._request.body, "application/json")), Node())

    @cached_property
    def events(self) -> list[Node]:
        """The events of a stream, or the one document of a plain response."""
        if self._response is None:
            return []
        kind = self._response.header("content-type")
        return list(map(Node, json_payloads(self._response.body, kind)))

    def response_header(self, name: str) -> str:
        return self._response.header(name) if self._response else ""


def last(nodes: Iterable[Node]) -> Node:
    """The latest value that a stream gave for a field, leaving out empty ones."""
    return next((node for node in reversed(list(nodes)) if node.value), Node())
