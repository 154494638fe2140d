"""The stored form of a request: no secrets, and markers for today's places."""

from __future__ import annotations

from typing import NamedTuple

from .._secrets.names import could_be_secret, is_credential_field
from .._secrets.secrets import Secrets, fingerprint
from .._secrets.stand_ins import REDACTED
from .._support.model import Content, apply_edits
from .volatile.ids import mentions
from .volatile.machine import Machine
from .volatile.places import Places, fixed_places
from .walk import Walker


class StoredRequest(NamedTuple):
    """A request in its stored form, and what was found on the way there."""

    content: Content
    fingerprints: list[str]
    """Of the secrets that were taken out."""
    ids: list[str]
    """The UUIDs in it that this process generated."""


class StoredForms:
    """The maker of one test's stored forms, which numbers places as they first appear."""

    def __init__(self, secrets: Secrets, machine: Machine | None) -> None:
        """With no `machine`, places are left as they are."""
        self.secrets = secrets
        self.places = Places()
        self._machine = machine
        self._state: object = None
        self._walker = Walker(self._change, self._field)

    @property
    def state(self) -> object:
        """While it stays equal, a request keeps its stored form."""
        return self.secrets.version, self._machine and self._machine.folders()

    def of(self, content: Content) -> StoredRequest:
        while True:
            result, found = self._current_walker().content(content)
            if self._state == self.state:  # Or else the walk itself learnt a secret.
                each = dict.fromkeys(found)
                secrets = [value for is_secret, value in each if is_secret]
                return StoredRequest(
                    result, secrets, [value for is_secret, value in each if not is_secret]
                )

    def text(self, text: str) -> str:
        return self._current_walker().text(text, [])

    def with_markers(self, text: str) -> str:
        machine = self._machine
        return apply_edits(text, self.places.edits(text, machine.folders())) if machine else text

    def fixed_places(self) -> dict[str, list[str]]:
        return fixed_places(self._machine.folders()) if self._machine else {}

    def _current_walker(self) -> Walker[tuple[bool, str]]:
        if self._state != (state := self.state):
            self._state, self._walker = state, Walker(self._change, self._field)
        return self._walker

    def _change(self, text: str, found: list[tuple[bool, str]]) -> str:
        if edits := self.secrets.edits(text):
            found += [(True, fingerprint(text[start:end])) for start, end, _ in edits]
            text = apply_edits(text, edits)
        if len(text) < 4 or self._machine is None:
            return text
        text = self.with_markers(text)
        generated = self._machine.generated.generations
        found += [(False, each.digits) for each in mentions(text, generated)]
        return text

    def _field(self, key: str, value: str | int) -> str | int:
        if isinstance(value, int):
            return REDACTED if value > 999 and self.secrets.is_secret_number(value) else value
        if value and is_credential_field(key):
            self.secrets.learn(value)
            return REDACTED
        name = key.lower()
        if name == "password" and could_be_secret(value):
            self.secrets.declare(value)
        elif "-" in name or name in ("authorization", "cookie"):
            self.secrets.learn_headers([(name, value)])  # Headers for a tool or an MCP server.
        return value
