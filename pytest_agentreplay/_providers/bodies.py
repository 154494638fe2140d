"""Bodies as JSON of any shape: what is missing or of the wrong type reads as empty."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator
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


def host_of(url: str) -> str:
    return _url_part(url, 1).lower()


def path_of(request: Request) -> str:
    return unquote(_url_part(request.url, 2)).rstrip("/")


def sent(request: Request) -> Node:
    return next(map(Node, json_payloads(request.body, "application/json")), Node())


def received(response: Response | None) -> list[Node]:
    """The events of a stream, or the one document of a plain response."""
    if response is None:
        return []
    return list(map(Node, json_payloads(response.body, response.header("content-type"))))


def last(nodes: Iterable[Node]) -> Node:
    """The latest value that a stream gave for a field, leaving out empty ones."""
    return next((node for node in reversed(list(nodes)) if node.value), Node())


def _url_part(url: str, group: int) -> str:
    # Unlike `urlsplit`, this raises for no text.
    match = _URL.match(url)
    return (match and match[group]) or ""
