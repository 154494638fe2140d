"""Whether a route may answer a request, judged only by what a cassette keeps of that request.

A line has the address and a JSON body, and fingerprints of most headers. It has no credentials and
not the very bytes, and a side effect must not be run for a call that is not made.
"""

from __future__ import annotations

import operator
from collections.abc import Iterator, Mapping
from unittest.mock import ANY

import respx
from respx import patterns

from .._matching.fingerprints import meaning_of, of_value
from .._matching.treatment import Treatment, is_ignored, treatment_of
from .._matching.walk import Walker
from .._support.model import Content, Editor, apply_edits
from .._support.settings import Settings
from .router import without_headers

_KEPT = frozenset(["method", "scheme", "host", "port", "path", "params", "url", "json"])
"""The keys of the patterns that read only what a line has."""
_Fit = bool | None
"""`None` where it cannot be told."""


class KnownRequest:
    """A request as far as its line tells. Without `has_all_headers`, that may lack some."""

    def __init__(
        self,
        content: Content,
        port: int,
        fingerprints: Mapping[str, str],
        settings: Settings,
        *,
        has_all_headers: bool = True,
    ) -> None:
        self._sent = without_headers(content, port)
        self._fingerprints = fingerprints
        self._settings = settings
        self._has_all_headers = has_all_headers

    def may_be_answered_by(self, router: respx.Router) -> bool:
        """No side effect is run or used up."""
        for route in router.routes:
            fits = self._fits(route.pattern) if route.pattern else True
            if fits is False or _is_used_up(route):
                continue
            if not route.is_pass_through:
                return True
            if fits:
                return False
        return False

    def _fits(self, pattern: patterns.Pattern) -> _Fit:
        if isinstance(pattern, patterns._Invert):
            return _opposite(self._fits(pattern.value))
        if isinstance(pattern, patterns._And):
            return _all([self._fits(each) for each in pattern.value])
        if isinstance(pattern, patterns._Or):
            return _opposite(_all([_opposite(self._fits(each)) for each in pattern.value]))
        if isinstance(pattern, patterns.Headers):
            found = [self._has_header(*each) for each in pattern.value.items()]
            allows_others = pattern.lookup is patterns.Lookup.CONTAINS
            return _all(found if allows_others else [*found, None])
        return bool(pattern.match(self._sent)) if pattern.key in _KEPT else None

    def _has_header(self, name: str, value: str) -> _Fit:
        is_matched = treatment_of(name, self._settings) is Treatment.VALUE
        if not is_matched or is_ignored(name, self._settings) or not meaning_of(name, value):
            return None
        kept = self._fingerprints.get(name)
        if kept is None:
            return False if self._has_all_headers else None
        if value == str(ANY) or " " in kept:  # A volatile value follows the space.
            return None
        return kept in (of_value(value), of_value(meaning_of(name, value)))


def fingerprints_of_headers(headers: Mapping[str, str]) -> dict[str, str]:
    """For a request that has no line yet."""
    return {name.lower(): of_value(value) for name, value in headers.items()}


def with_todays_values(content: Content, editor: Editor) -> Content:
    """A recorded request with this run's ids and folders, which are those that a route names."""
    return Walker[None](lambda text, found: apply_edits(text, editor(text))).content(content)[0]


def _is_used_up(route: respx.Route) -> bool:
    effect = route.side_effect
    return isinstance(effect, Iterator) and not operator.length_hint(effect, 1)


def _all(found: list[_Fit]) -> _Fit:
    if False in found:
        return False
    return None if None in found else True


def _opposite(fit: _Fit) -> _Fit:
    return None if fit is None else not fit
