"""The reader of cassettes. A bad line costs that line only, and nothing in a file is run."""

from __future__ import annotations

import enum
import json
from codecs import BOM_UTF8
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
from msgspec import Struct

from .._support import disk
from .._support.errors import AgentReplayError, LimitError
from .._support.limits import MAX_NESTING, MAX_UNFOLDED, TOO_MUCH_UNFOLDED
from .._support.model import Ending
from .._wire.canonical import NOT_JSON
from .._wire.folding import repeated_size
from .headers import SharedHeaders
from .lines import (
    TYPES,
    VERSION,
    AnyLine,
    AppLine,
    CallLine,
    FinishedLine,
    HeadersLine,
    Key,
    Line,
    PartLine,
    decode_line,
    encode_line,
)

if TYPE_CHECKING:
    from .._support.model import Content
    from .parts import PartReader

MARKER = "the marker of a merge conflict"


class Fault(enum.Enum):
    """The reason why a line is skipped."""

    TORN = "torn"
    CONFLICT = "conflict"
    UNKNOWN = "unknown"
    """Of a version or type that a later release wrote."""


class Skipped(Struct, frozen=True):
    """A line that cannot be used, by its number in the file."""

    number: int
    fault: Fault
    cause: str


class Row(Struct, frozen=True):
    """A line as it stands in the file, for rewrites that must keep what they cannot read."""

    number: int
    data: bytes
    line: AnyLine | None


@dataclass
class Cassette:
    """What a cassette file holds, with its answers by key."""

    path: Path
    exists: bool = False
    finished: bool = False
    answers: dict[Key, Line] = field(default_factory=dict)
    """In the order in which their calls ended."""
    parts: dict[str, PartLine] = field(default_factory=dict)
    headers: dict[str, HeadersLine] = field(default_factory=dict)
    finishes: list[FinishedLine] = field(default_factory=list)
    apps: list[AppLine] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    superseded: list[Line] = field(default_factory=list)
    recovered: dict[Line, Content] = field(default_factory=dict)
    """The requests that have lost a part, and that matching has made again."""
    weight: int = 0
    """What its responses count for against `MAX_UNFOLDED`. Its `reader` knows that of the parts."""

    def extend(self, lines: list[Line], newer: Cassette) -> None:
        self.answers = self.answers | {line.key: line for line in lines}
        self.parts |= newer.parts
        self.apps = newer.apps
        self.finishes, self.finished = newer.finishes, newer.finished
        for cached in "_finished_runs", "calls", "_children", "reader", "spelt_out_headers":
            vars(self).pop(cached, None)

    @property
    def lines(self) -> list[Line]:
        """All that answer a key, or did until a later one took their place."""
        return [*self.superseded, *self.answers.values()]

    def stands(self, line: Line) -> bool:
        """False for a provisional line that its own run never confirmed."""
        return not line.provisional or line.run in self._finished_runs

    @cached_property
    def _finished_runs(self) -> set[str]:
        return {line.run for line in self.finishes}

    @cached_property
    def calls(self) -> list[Line]:
        """The lines that answer, in the order that they were sent."""
        return sorted(filter(self.stands, self.answers.values()), key=lambda line: line.seq)

    @cached_property
    def spelt_out_headers(self) -> list[str]:
        """The request headers that its lines have in their keys, where others have fingerprints."""
        with_some = (line for line in self.lines if b'"headers"' in bytes(line.request))
        return sorted({name for line in with_some for name in line.headers} - {"content-type"})

    def within(self, line: Line) -> list[Line]:
        """The calls that were made inside `line`, at any depth."""
        children = self._children.get(line.name, ())
        return [each for child in children for each in (child, *self.within(child))]

    def orphans(self) -> dict[str, list[Line]]:
        """The calls that were made within a function whose own line is lacking, by its name."""
        names = {line.name for line in self.calls} if self._children else ()
        return {name: lines for name, lines in self._children.items() if name not in names}

    @cached_property
    def _children(self) -> dict[str, list[Line]]:
        children: dict[str, list[Line]] = {}
        for line in self.calls:
            if line.key.parent:
                children.setdefault(line.key.parent, []).append(line)
        return children

    @cached_property
    def reader(self) -> PartReader:
        from .parts import PartReader

        return PartReader(self.parts)

    def content(self, line: Line) -> Content | None:
        """The request of `line`, unless a part of it is lost. Do not change it."""
        from .parts import Unreadable

        try:
            return self.reader.content(line)
        except Unreadable:
            return self.recovered.get(line)

    @property
    def warnings(self) -> list[str]:
        return [f"{self.path}:{each.number}: skipped {each.cause}" for each in self.skipped]


def load(path: Path, prepare: Callable[[bytes], bytes] = bytes) -> Cassette:
    """A file that does not exist is an empty cassette. One that cannot be read is an error."""
    try:
        data = disk.read(path)
    except FileNotFoundError:
        return Cassette(path)
    except OSError as error:
        raise AgentReplayError(
            f"{path}: cannot read the cassette: {cause_of(error, path)}"
        ) from None
    return parse(prepare(data), path)


def cause_of(error: OSError, path: Path) -> str:
    if disk.is_folder(path):
        return "it is a folder, where a file should be"
    in_the_way = next(filter(disk.is_file, path.parents), None)
    if in_the_way:
        return f"{in_the_way} is a file, where a folder should be"
    return error.strerror or str(error)


def parse(data: bytes, path: Path) -> Cassette:
    try:
        cassette = _parse(data, path)
        if cassette.parts:
            cassette.reader.measure_all(cassette.lines)
            if cassette.weight + cassette.reader.weight > MAX_UNFOLDED:
                raise LimitError(TOO_MUCH_UNFOLDED)
    except LimitError as error:
        raise LimitError(
            f"{path}: cannot read the cassette: {error}. "
            "Restore it from version control, or record it again with `pytest --fresh`."
        ) from None
    return cassette


_ANSWERED = (Ending.COMPLETE, Ending.FAILED)
_Read = AnyLine | tuple[Fault, str] | None
"""A line, or why it cannot be used, or `None` for a blank one."""


def _parse(data: bytes, path: Path) -> Cassette:
    cassette = Cassette(path, exists=True)
    lines = list(map(_read, _split(data)))
    cassette.weight = _link(lines)
    _migrate(lines)
    for number, line in enumerate(lines, 1):
        match line:
            case None:
                continue
            case Line():
                if line.key in cassette.answers:
                    cassette.superseded.append(cassette.answers.pop(line.key))
                cassette.answers[line.key] = line
            case PartLine():
                cassette.parts[line.id] = line
            case HeadersLine():
                cassette.headers[line.id] = line
            case AppLine():
                cassette.apps.append(line)
            case FinishedLine():
                cassette.finishes.append(line)
            case (fault, cause):
                cassette.skipped.append(Skipped(number, fault, cause))
                # Only a torn line shows an unfinished run. We record over nothing else.
                cassette.finished = fault is not Fault.TORN
                continue
        cassette.finished = isinstance(line, FinishedLine)
    if cassette.skipped:
        _refuse_other_files(as_utf8(data), cassette)
    return cassette


def _link(lines: list[_Read]) -> int:
    """Give each response its shared headers, and tell what all the responses unfold to.

    Two files that were joined may use one id for other headers, so the nearest line above counts.
    Where there is none above, the first one below does.
    """
    weight = 0
    backwards = {line.id: line for line in reversed(lines) if isinstance(line, HeadersLine)}
    known = {name: SharedHeaders(line) for name, line in backwards.items()}
    for index, line in enumerate(lines):
        if isinstance(line, HeadersLine) and line.headers != known[line.id].places:
            known[line.id] = SharedHeaders(line)
        if not isinstance(line, Line) or line.response is None:
            continue
        response = line.response
        if response.stream:
            weight += repeated_size(response.stream)
        if values := response.shared:
            if (shared := known.get(values[0])) is None:
                lines[index] = Fault.TORN, "a call that has lost the line with its response headers"
            elif len(values) != len(shared.open_names) + 1:
                lines[index] = Fault.TORN, "a call whose values do not fit its shared headers"
            else:
                response.shared = shared.filled(values)
                weight += shared.weight
        if weight > MAX_UNFOLDED:
            raise LimitError(TOO_MUCH_UNFOLDED)
    return weight


def _migrate(lines: list[_Read]) -> list[Line]:
    """Gives the lines whose text in the file no longer says the same."""
    usable = [line for line in lines if line and not isinstance(line, tuple)]
    if all(line.v == VERSION for line in usable):
        return []
    from .migration import migrate

    return migrate(usable)


def rows(data: bytes) -> list[Row]:
    """The lines that are not blank."""
    texts = _split(data)
    lines = list(map(_read, texts))
    _link(lines)
    migrated = set(_migrate(lines))
    found = []
    for number, (text, line) in enumerate(zip(texts, lines, strict=True), 1):
        if isinstance(line, Line) and line in migrated:
            found.append(Row(number, encode_line(line).rstrip(), line))
        elif line:
            usable = None if isinstance(line, tuple) else line
            found.append(Row(number, text.strip(), usable))
    return found


def as_utf8(data: bytes) -> bytes:
    """Without byte-order marks. Files that were joined may have one at the start of any line."""
    encoding = json.detect_encoding(data)
    # Zeros that a crash left at the start look like UTF-16 too, but they stand beside no quote.
    if encoding.startswith("utf-16") and b'\0"' in data:
        data = data.decode(encoding, "replace").encode()
    return data.removeprefix(BOM_UTF8).replace(b"\n" + BOM_UTF8, b"\n")


def _split(data: bytes) -> list[bytes]:
    return as_utf8(data).splitlines()


def _read(text: bytes) -> _Read:
    if not text:
        return None
    try:
        line = decode_line(text)
        if isinstance(line, Line) and not text.isascii():
            text.decode()  # Nothing else checks the bytes of an answer that stays unparsed.
    except NOT_JSON as error:
        return _diagnosis(text, error) if text.strip() else None
    if not _is_a_known_version(line.v):
        return _unknown(line.v, None)
    if b'"v"' not in text:
        return Fault.TORN, "a malformed line (it has no format version)"
    if (
        isinstance(line, CallLine)
        and line.ending in _ANSWERED
        and not (line.response or line.error)
    ):
        return Fault.TORN, "a call with no response"
    return line


def _is_a_known_version(version: object) -> bool:
    return version in range(1, VERSION + 1)


def _unknown(version: object, kind: object) -> tuple[Fault, str]:
    is_known = _is_a_known_version(version)
    what = f"type {kind!r:.40}" if is_known else f"format version {version!r:.20}"
    return Fault.UNKNOWN, f"a line of {what}, which needs a newer pytest-agent-replay"


def _diagnosis(text: bytes, error: Exception) -> tuple[Fault, str]:
    if text.startswith((b"<<<<<<<", b"=======", b">>>>>>>", b"|||||||")):
        return Fault.CONFLICT, MARKER
    if isinstance(error, RecursionError):
        return Fault.TORN, f"a line that is nested more than {MAX_NESTING} levels deep"
    try:
        document = msgspec.json.decode(text.decode())
    except UnicodeDecodeError:
        return Fault.TORN, "a line that is not UTF-8"
    except (msgspec.MsgspecError, RecursionError):
        return Fault.TORN, "a torn line (it is not whole JSON)"
    if isinstance(document, dict) and "v" in document:
        version, kind = document["v"], document.get("type")
        if not _is_a_known_version(version) or (isinstance(kind, str) and kind not in TYPES):
            return _unknown(version, kind)
    return Fault.TORN, f"a malformed line ({error})"


def _refuse_other_files(data: bytes, cassette: Cassette) -> None:
    """Taking one of these for an empty cassette would pay for its calls again."""
    start = data.lstrip()[:200]
    first_line = start.splitlines()[0].strip() if start else b""
    if start.startswith(b"version https://git-lfs"):
        cause = "it is a Git LFS pointer, not the cassette. Run `git lfs pull`"
    elif cassette.answers or cassette.finishes:
        return
    elif first_line in (b"{", b"[") and b'"type"' in data:
        cause = (
            "it was pretty-printed, but a cassette has one JSON object a line. "
            "Restore it from version control, or pass it through `jq -c .`"
        )
    elif first_line.startswith((b"interactions:", b"version: 1")):
        cause = "it is a vcrpy cassette. Convert it with `agent-replay import`"
    elif start.startswith((b"\x1f\x8b", b"PK\x03\x04")):
        cause = "it is compressed. Unpack it first"
    else:
        return
    raise AgentReplayError(f"{cassette.path}: cannot read the cassette: {cause}.")
