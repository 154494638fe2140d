"""The stored forms of a request in each format version, since one file may hold lines of both."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache, cached_property
from typing import TYPE_CHECKING

from .._cassette.lines import VERSION
from .._secrets.secrets import Secrets
from .._support.model import Content
from .mcp import matched_part
from .stored import StoredForms, StoredRequest
from .volatile.machine import Machine

if TYPE_CHECKING:
    from .._secrets.v1 import OneWordSecrets


class Versions:
    """One test's makers of stored forms. That of version 1 is loaded only for a line of its own."""

    def __init__(self, secrets: Secrets, machine: Machine) -> None:
        self.secrets = secrets
        self.machine = machine
        self.recorded_ports: set[str] = set()
        """Those that differed for a recording run do so today, even if nothing listens there."""
        self.is_fixed = cache(
            lambda port: str(port) not in self.recorded_ports and machine.is_fixed(port)
        )
        self.current = StoredForms(secrets, machine, self.is_fixed)

    def forms(self, version: int) -> StoredForms:
        return self.current if version == VERSION else self._first

    def of(self, content: Content, version: int, media: Mapping[str, str]) -> StoredRequest:
        """Today's request, as that version would store it."""
        if version == VERSION:
            return self.current.of(matched_part(content))
        from .v1 import as_version_1

        return self._first.of(as_version_1(content, media, self.one_word))

    @cached_property
    def one_word(self) -> OneWordSecrets:
        from .._secrets.v1 import OneWordSecrets

        return OneWordSecrets(self.secrets)

    @cached_property
    def _first(self) -> StoredForms:
        return StoredForms(self.one_word, self.machine)
