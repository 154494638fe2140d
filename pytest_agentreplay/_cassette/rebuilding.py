"""A cassette with some of its calls changed or dropped, and nothing else lost."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from copy import deepcopy
from pathlib import Path
from typing import Any

from msgspec import structs

from .._support.model import Content
from .lines import COPIES, HeadersLine, Key, Line, PartLine, Volatile
from .packing import Packer
from .reading import Cassette, Fault, Row, parse, rows

Call = tuple[Line, Content | None]
"""A line with its request, or `None` for a request that cannot be read."""


def calls_of(cassette: Cassette) -> dict[Key, Call]:
    return {key: (line, cassette.content(line)) for key, line in cassette.answers.items()}


def rebuild(data: bytes, path: Path, calls: Mapping[Key, Call]) -> bytes:
    """`calls` has, by its old key, each call that stays. Lines that we cannot read stay too."""
    cassette = parse(data, path)
    unreadable = [line for line, content in calls.values() if content is None]
    needed = cassette.reader.in_use(unreadable)
    if any(each.fault is Fault.UNKNOWN for each in cassette.skipped):
        needed = set(cassette.parts)  # There is no telling which of them such a line uses.
    all_rows = rows(data)
    last = {row.line.key: row for row in all_rows if isinstance(row.line, Line)}
    # A line that cannot be read may be mended, and then needs its headers.
    damaged = b"\n".join(row.data for row in all_rows if not row.line)
    needed |= {name for name in cassette.headers if name.encode() in damaged}
    kept = [row for row in all_rows if _stays(row, last, calls, needed)]
    staying = [calls[row.line.key][0] for row in kept if isinstance(row.line, Line)]
    lines = iter(_with_run_values(staying, cassette.lines))
    packer, written = Packer(cassette, kept=needed), []
    for row in kept:
        if isinstance(row.line, Line):
            written.append(packer.pack(next(lines), calls[row.line.key][1]))
        else:
            written.append(row.data + b"\n")
    return b"".join(written)


def _stays(row: Row, last: Mapping[Key, Row], calls: Mapping[Key, Call], needed: set[str]) -> bool:
    if isinstance(row.line, Line):
        return last[row.line.key] is row and row.line.key in calls
    if isinstance(row.line, PartLine | HeadersLine):
        return row.line.id in needed
    return True


def _with_run_values(staying: list[Line], before: list[Line]) -> list[Line]:
    """Copies of the lines. A run's value that too few of them have is added to the first ones."""
    copies = [structs.replace(line, volatile=deepcopy(line.volatile)) for line in staying]
    by_run: dict[str, list[Line]] = {}
    for line in copies:
        by_run.setdefault(line.run, []).append(line)
    held = Counter((line.run, value) for line in copies for value in _run_values(line))
    for old in before:
        for value in _run_values(old):
            for line in by_run.get(old.run, [])[:COPIES]:
                if held[old.run, value] < COPIES and _add_run_value(line, *value):
                    held[old.run, value] += 1
    return copies


def _run_values(line: Line) -> Iterator[tuple[str, Any]]:
    """Those that hold for the line's whole run, each after the name of its field."""
    if volatile := line.volatile:
        yield from (("stand_ins", each) for each in volatile.stand_ins)
        yield from (("cookies", each) for each in volatile.cookies)
        yield from (("ids", each) for each in volatile.ids)
        yield from (("declared", each) for each in volatile.declared.items())
        yield from (("renamed", each) for each in volatile.renamed)


def _add_run_value(line: Line, field: str, value: Any) -> bool:
    """Whether the line lacked it."""
    volatile = line.volatile = line.volatile or Volatile()
    if field == "declared":
        is_new = value[0] not in volatile.declared
        volatile.declared.setdefault(*value)
        return is_new
    values = getattr(volatile, field)
    is_new = value not in values
    if is_new:
        values.append(value)
    return is_new


def rekeyed(calls: Mapping[Key, Call], hashes: Mapping[Key, str]) -> dict[Key, Call]:
    """Give some calls a new hash. Those that become identical are counted in send order."""
    return _numbered(calls, hashes, close_gaps=False)


def without(data: bytes, path: Path, dropped: Collection[Key]) -> bytes:
    """The cassette less some calls."""
    calls = {key: call for key, call in calls_of(parse(data, path)).items() if key not in dropped}
    # Replay counts from 0 and stops at the first occurrence that is missing.
    return rebuild(data, path, _numbered(calls, {}, close_gaps=True))


def _numbered(
    calls: Mapping[Key, Call], hashes: Mapping[Key, str], *, close_gaps: bool
) -> dict[Key, Call]:
    result: dict[Key, Call] = {}
    names = {"": ""}
    for depth in sorted({key.name.count("/") for key in calls}):
        groups: dict[tuple[str, str], list[Key]] = {}
        for key in (key for key in calls if key.name.count("/") == depth):
            group = hashes.get(key, key.content_hash), names.get(key.parent, key.parent)
            groups.setdefault(group, []).append(key)
        for (digest, parent), keys in groups.items():
            merged = len({(key.content_hash, key.parent) for key in keys}) > 1
            keys.sort(key=lambda key: calls[key][0].seq if merged else key.occurrence)
            for index, key in enumerate(keys):
                new_key = Key(digest, index if merged or close_gaps else key.occurrence, parent)
                names[key.name] = new_key.name
                result[key] = structs.replace(calls[key][0], key=new_key), calls[key][1]
    return result
