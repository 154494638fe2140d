"""A cassette with some of its calls changed or dropped, and nothing else lost."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from msgspec import structs

from .._support.model import Content
from .lines import Key, Line, Totals, Volatile, encode_line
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
    last = {row.line.key: row for row in all_rows if row.line and row.line.key}
    # A line that cannot be read may be mended, and then needs its headers.
    damaged = b"\n".join(row.data for row in all_rows if not row.line)
    needed |= {name for name in cassette.headers if name.encode() in damaged}
    kept = [row for row in all_rows if _stays(row, last, calls, needed)]
    run_values = _run_values(row.line for row in all_rows if row.line)
    packer, written = Packer(cassette, kept=needed), []
    for row in kept:
        if not (row.line and row.line.key):
            written.append(row.data + b"\n")
            continue
        line, content = calls[row.line.key]
        line = _with_run_values(line, run_values.pop(line.run, Volatile()))
        written.append(packer.pack(line, content))
    return b"".join(written)


def _stays(row: Row, last: Mapping[Key, Row], calls: Mapping[Key, Call], needed: set[str]) -> bool:
    if row.line and row.line.key:
        return last[row.line.key] is row and row.line.key in calls
    return not row.line or row.line.type not in ("part", "headers") or row.line.id in needed


def _run_values(lines: Iterable[Line]) -> dict[str, Volatile]:
    """What is written once a run must outlive the line that it was written on."""
    by_run: dict[str, Volatile] = {}
    for line in lines:
        if line.volatile:
            values = by_run.setdefault(line.run, Volatile())
            values.stand_ins += line.volatile.stand_ins
            values.ids += line.volatile.ids
            values.declared |= line.volatile.declared
            values.renamed += line.volatile.renamed
    return by_run


def _with_run_values(line: Line, values: Volatile) -> Line:
    volatile = structs.replace(
        line.volatile or Volatile(),
        stand_ins=values.stand_ins,
        ids=values.ids,
        declared=values.declared,
        renamed=values.renamed,
    )
    return structs.replace(line, volatile=None if volatile == Volatile() else volatile)


def rekeyed(calls: Mapping[Key, Call], hashes: Mapping[Key, str]) -> dict[Key, Call]:
    """Give some calls a new hash. Those that become identical are counted in send order."""
    return _numbered(calls, hashes, close_gaps=False)


def without(data: bytes, path: Path, dropped: Collection[Key], totals: Totals | None) -> bytes:
    """The cassette less some calls. `totals` are those of the calls that stay, if known."""
    calls = {key: call for key, call in calls_of(parse(data, path)).items() if key not in dropped}
    # Replay counts from 0 and stops at the first occurrence that is missing.
    kept = rows(rebuild(data, path, _numbered(calls, {}, close_gaps=True)))
    written = [row.data + b"\n" for row in kept]
    for index, line in reversed(list(enumerate(row.line for row in kept))):
        if line and line.type == "finished":
            written[index], totals = encode_line(structs.replace(line, totals=totals)), None
    return b"".join(written)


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
