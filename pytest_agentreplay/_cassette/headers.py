"""Response headers that calls share. They are sorted once, and each call fills the open places."""

from __future__ import annotations

from itertools import count
from operator import itemgetter
from typing import Any

from .._support.model import Headers
from .lines import HeadersLine
from .responses import as_pairs

_PAIR_WEIGHT = 16


class SharedHeaders:
    """The headers of one `headers` line."""

    def __init__(self, line: HeadersLine) -> None:
        pairs = as_pairs(line.headers)
        self.id = line.id
        self.places = line.headers
        self.fixed = tuple(pair for pair in pairs if pair[1] is not None)
        self.open_names = tuple(name for name, value in pairs if value is None)
        self.weight = sum(len(name) + len(value or "") + _PAIR_WEIGHT for name, value in pairs)
        self._names = "", *self.open_names
        fixed, filled = count(), count(len(self.fixed) + 1)
        order = [next(filled if value is None else fixed) for _, value in pairs]
        self._in_order: Any = itemgetter(*order) if len(order) > 1 else None
        self._order = order
        self._open = [index for index, (_, value) in enumerate(pairs) if value is None]

    def filled(self, values: tuple[Any, ...]) -> Headers:
        """`values` has the id, and then a value or `None` for each open place."""
        pairs = (*self.fixed, *zip(self._names, values))  # noqa: B905  # `strict` is slow.
        if None in values or self._in_order is None:
            return tuple([pairs[index] for index in self._order if pairs[index][1] is not None])
        headers: Headers = self._in_order(pairs)
        return headers

    def values_in(self, headers: Headers) -> tuple[str | None, ...] | None:
        """The values for the open places that give exactly `headers`, if there are such."""
        values: list[str | None]
        if len(headers) == len(self._order):
            values = [headers[index][1] for index in self._open]
        else:
            fixed = set(self.fixed)
            own = [pair for pair in reversed(headers) if pair not in fixed]
            values = [own.pop()[1] if own and own[-1][0] == n else None for n in self.open_names]
        return tuple(values) if self.filled(("", *values)) == headers else None
