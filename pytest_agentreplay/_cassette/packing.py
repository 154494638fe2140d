"""A call as the lines that store it, with what the file already holds left out.

References are used only while they stay within the limit on what a cassette may unfold to. Past
that a call is spelt out, so recording never writes a file that would be refused.
"""

from __future__ import annotations

from collections.abc import Collection
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from .._support.errors import LimitError
from .._support.limits import MAX_UNFOLDED
from .._support.model import Content
from .._wire.canonical import NOT_JSON
from .._wire.folding import repeated_size
from .headers import SharedHeaders
from .lines import AnyLine, HeadersLine, Line, PartLine, decode_line, encode_line, request_field
from .parts import PartReader
from .reading import Cassette
from .responses import StoredResponse
from .sharing import HeaderWriter
from .splitting import PartWriter


class Packer:
    """The writer of one file's calls.

    It adds to `cassette`. With `kept`, it begins a new file that has only these of its parts and
    headers. Secrets may yet be taken out of those, so nothing new refers to them.
    """

    def __init__(self, cassette: Cassette, kept: Collection[str] | None = None) -> None:
        def staying(lines: dict[str, Any]) -> dict[str, Any]:
            return {name: line for name, line in lines.items() if kept is None or name in kept}

        self._parts, self._header_lines = staying(cassette.parts), staying(cassette.headers)
        self._reader = PartReader(self._parts)
        self._writer = PartWriter(self._parts, self._reader)
        self._headers = HeaderWriter(self._header_lines, reuses=kept is None)
        self._weight = cassette.weight if kept is None else 0
        self._is_full = False
        lines = cassette.lines if kept is None else []
        self._reader.measure_all(lines)
        self._writer.learn(self._reader.in_use(lines))

    def take_in(self, data: bytes) -> None:
        """Count the lines that another process has added."""
        for text in data.splitlines():
            with suppress(*NOT_JSON):
                self._take_in(decode_line(text))

    def _take_in(self, line: AnyLine) -> None:
        if isinstance(line, PartLine):
            self._parts.setdefault(line.id, line)
            self._reader.look_again()
        elif isinstance(line, HeadersLine):
            self._header_lines.setdefault(line.id, line)
        elif isinstance(line, Line):
            self._measure(line)
            if response := line.response:
                shared = self._header_lines.get(next(iter(response.shared), ""))
                self._weight += SharedHeaders(shared).weight if shared else 0
                self._weight += repeated_size(response.stream or [])

    def pack(self, line: AnyLine, content: Content | None) -> bytes:
        """A call's line is given its request. With no `content`, the one that it has stays."""
        if not isinstance(line, Line):
            return encode_line(line)
        new: list[AnyLine] = []
        if content is None:
            self._measure(line)
        else:
            self._store_request(line, content, new)
        if line.response:
            line = replace(line, response=self._packed(line.response, new))
        return b"".join(map(encode_line, [*new, line]))

    def _store_request(self, line: Line, content: Content, new: list[AnyLine]) -> None:
        if not self._is_full:
            try:
                body, parts = self._writer.split(content.body, new)
                line.request = request_field(content, body, parts)
                if parts:
                    self._measure(line)
            except LimitError:
                self._is_full = True
        if self._is_full:
            new.clear()
            line.request = request_field(content, content.body, {})

    def _measure(self, line: Line) -> None:
        with suppress(LimitError):
            self._reader.measure(line)
        self._is_full = self._is_full or not self._has_room(0)

    def _has_room(self, weight: int) -> bool:
        return self._weight + self._reader.weight + weight <= MAX_UNFOLDED

    def _packed(self, response: StoredResponse, new: list[AnyLine]) -> StoredResponse:
        if response.stream:
            if self._has_room(weight := repeated_size(response.stream)):
                self._weight += weight
            else:
                response = replace(response, stream=None, text=response.restore().body.decode())
        if found := self._headers.share(response.all_headers(), new):
            shared, values = found
            if self._has_room(shared.weight):
                self._weight += shared.weight
                return replace(response, headers={}, shared=(shared.id, *values))
        return response
