"""The stored form of a request: no secrets, and markers for today's places."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from .._secrets.names import AMBIGUOUS_PARAMETERS
from .._secrets.secrets import Secrets
from .._secrets.spellings import has_logprobs
from .._support.model import Content, apply_edits
from .._wire.canonical import decode
from .mcp import matched_part
from .volatile.ids import mentions
from .volatile.machine import Machine
from .volatile.places import Places, fixed_places, users_homes
from .walk import Walker


class StoredRequest(Struct, frozen=True):
    """A request in its stored form, and what was found on the way there."""

    content: Content
    secrets: dict[str, str]
    """What was taken out, with what stands in its place."""
    ids: list[str]
    """The UUIDs in it that this process generated."""


_Found = tuple[str, str | None]
"""A secret with its stand-in, or an id."""


class StoredForms:
    """The maker of one test's stored forms, which numbers places as they first appear."""

    def __init__(self, secrets: Secrets, machine: Machine | None) -> None:
        """With no `machine`, places are left as they are."""
        self.places = Places(machine.ports.is_fixed if machine else bool)
        self._secrets = secrets
        self._machine = machine
        self._version = 0
        self._places: object = None
        self._has_logprobs = False
        self._walker: Walker[_Found] | None = None

    @property
    def state(self) -> object:
        """While it stays the same, a request that has been seen keeps its stored form."""
        return self._current_walker()

    def of(self, content: Content) -> StoredRequest:
        if self._machine and isinstance(content.body, dict) and "jsonrpc" in content.body:
            content = matched_part(content)
        for _, value in ambiguous_parameters(content):
            self._secrets.guess(value)
        while True:
            result, found = (walker := self._current_walker()).content(content)
            if walker is self._current_walker():  # Or else the walk itself learnt a secret.
                each = dict(found)
                secrets = {value: new for value, new in each.items() if new is not None}
                return StoredRequest(result, secrets, [v for v, new in each.items() if new is None])

    def text(self, text: str) -> str:
        return self._current_walker().text(text, [])

    def with_markers(self, text: str) -> str:
        if (machine := self._machine) is None:
            return text
        edits = self.places.edits(text, machine.folders(), machine.generated.temporary)
        return apply_edits(text, edits)

    def fixed_places(self) -> dict[str, list[str]]:
        return fixed_places(self._machine.folders()) if self._machine else {}

    def users_homes(self) -> list[str]:
        return users_homes(self._machine.folders()) if self._machine else []

    def _current_walker(self) -> Walker[_Found]:
        """A new secret seldom stands in what has been walked, such as a cookie in each answer."""
        version, machine = self._secrets.version, self._machine
        places = machine and (machine.folders(), machine.ports.varying)
        if self._walker is None or places != self._places or self._has_news_for(self._walker):
            self._walker = Walker(self._change, self._secrets.field, self._item)
            self._has_logprobs = False
        self._version, self._places = version, places
        return self._walker

    def _has_news_for(self, walker: Walker[_Found]) -> bool:
        """Whether a secret that has been learnt since the last walk may be in what it has seen."""
        if self._secrets.version == self._version:
            return False
        seen = None if self._has_logprobs else walker.seen
        return seen is None or self._secrets.has_news(self._version, seen)

    def _change(self, text: str, found: list[_Found]) -> str:
        if edits := self._secrets.edits(text):
            found += [(text[start:end], stand_in) for start, end, stand_in in edits]
            text = apply_edits(text, edits)
        if len(text) < 4 or self._machine is None:
            return text
        text = self.with_markers(text)
        found += [
            (each.digits, None) for each in mentions(text, self._machine.generated.generations)
        ]
        return text

    def _item(self, item: Any, text: bytes) -> Any:
        """An earlier answer may come back whole, with its tokens."""
        if not has_logprobs(text):
            return item
        from .._secrets.logprobs import without_spelt_secrets

        self._has_logprobs, clean = True, without_spelt_secrets(text, self._secrets.edits)
        return item if clean is text else decode(clean)


def ambiguous_parameters(content: Content) -> Iterator[tuple[str, str]]:
    """Those of the query that may hold a key, and may as well name what is asked for."""
    for name, values in content.query.items():
        if name.lower() in AMBIGUOUS_PARAMETERS:
            each = values if isinstance(values, list) else [values]
            yield from ((name, value) for value in each if isinstance(value, str))
