"""The writer of shared headers. A response always gets back exactly the headers that it had."""

from __future__ import annotations

import re
from collections import Counter
from functools import lru_cache

from .._support.model import Headers
from .._wire.canonical import encode
from .headers import SharedHeaders
from .lines import COPIES, AnyLine, HeadersLine
from .naming import free_name
from .responses import as_map

_WORTH_SHARING = 150
"""Characters. Fewer stay in their response, where they are easier to read."""
_REMEMBERED = 16
_VARYING = re.compile(
    r"date|time|timing|-ms$|latency|duration|request-?id|(?:correlation|generation|cf)-id|trace"
    r"|ray$|remaining|reset|length|cookie|etag|^age$|expires|modified|count$"
)
"""A first guess, which saves writing the headers again when a second response shows it."""


@lru_cache(maxsize=1024)
def _seems_to_vary(name: str) -> bool:
    return bool(_VARYING.search(name))


class HeaderWriter:
    """The writer that finds or makes the `headers` line for a response."""

    def __init__(self, lines: dict[str, HeadersLine], *, reuses: bool) -> None:
        self._lines = lines
        self._recent = [*map(SharedHeaders, reversed(lines.values()))][: _REMEMBERED * reuses]
        self._copies = Counter(list(lines) if reuses else ())
        self._varying: set[str] = set()

    def share(
        self, headers: Headers, new: list[AnyLine]
    ) -> tuple[SharedHeaders, tuple[str | None, ...]] | None:
        """The shared headers, and the values for their open places. `headers` are sorted.

        A line that must be written before the call goes into `new`.
        """
        found = self._known(headers) or self._made(headers)
        if found and self._copies[name := found[0].id] < COPIES:
            self._copies[name] += 1
            new.append(self._lines[name])
        return found

    def _known(self, headers: Headers) -> tuple[SharedHeaders, tuple[str | None, ...]] | None:
        for shared in self._recent:
            if (values := shared.values_in(headers)) is not None:
                return shared, values
        return None

    def _made(self, headers: Headers) -> tuple[SharedHeaders, tuple[str | None, ...]] | None:
        self._learn(headers)
        is_open = {name: name in self._varying or _seems_to_vary(name) for name, _ in headers}
        if sum(len(n) + len(value) for n, value in headers if not is_open[n]) < _WORTH_SHARING:
            return None
        places = as_map([(name, None if is_open[name] else value) for name, value in headers])
        line = HeadersLine(headers=places)
        line.id = free_name(encode(places), 8, lambda name: self._is_free(name, line))
        self._lines[line.id] = line
        shared = SharedHeaders(line)
        self._recent = [shared, *self._recent[: _REMEMBERED - 1]]
        return shared, tuple(value for name, value in headers if is_open[name])

    def _is_free(self, name: str, line: HeadersLine) -> bool:
        return self._lines.get(name, line).headers == line.headers

    def _learn(self, headers: Headers) -> None:
        """What tells a response from one that is much like it will differ again."""
        names, pairs = {name for name, _ in headers}, set(headers)
        for shared in self._recent:
            changed = {name for name, _ in set(shared.fixed) - pairs}
            if changed <= names and len(changed) * 2 < len(shared.fixed):
                self._varying |= changed
