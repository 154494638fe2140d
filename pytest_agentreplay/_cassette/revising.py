"""The text of a cassette after a revision, which adds the lines of another file and drops calls."""

from __future__ import annotations

from collections.abc import Collection
from pathlib import Path

from msgspec import structs

from .lines import AppLine, FinishedLine, Line, PartLine, Totals, encode_line
from .reading import Cassette, Row, parse, rows
from .rebuilding import without
from .stamps import Stamp, stamp, stamps


def rows_beyond(old: Cassette, new: bytes) -> list[Row]:
    """The rows of another file that the cassette lacks."""
    calls = stamps(old.lines)
    notes = {(line.run, line.at) for line in old.finishes} | {(e.run, e.at) for e in old.apps}

    def is_new(row: Row) -> bool:
        match row.line:
            case Line():
                return stamp(row.line) not in calls
            case PartLine():
                return row.line.id not in old.parts
            case FinishedLine() | AppLine():
                return (row.line.run, row.line.at) not in notes
        return False  # A torn line, or shared headers, which each call takes along.

    return list(filter(is_new, rows(new)))


def revised(
    data: bytes, path: Path, added: list[Row], dropped: Collection[Stamp], totals: Totals | None
) -> tuple[bytes, int]:
    """The new text, and the number of its calls."""

    def stays(row: Row) -> bool:
        return not (isinstance(row.line, Line) and stamp(row.line) in dropped)

    # Of two lines with one key the later wins, and the loser still hands on its volatile values.
    ordered = sorted([*rows(data), *added], key=stays)
    joined = b"".join(_on_its_own(row).data + b"\n" for row in ordered)
    answers = parse(joined, path).answers
    gone = {key for key, line in answers.items() if stamp(line) in dropped}
    return _with_finishes_mended(without(joined, path, gone), totals), len(answers) - len(gone)


def _on_its_own(row: Row) -> Row:
    """With its own headers, so that it means the same wherever it is moved."""
    if isinstance(row.line, Line) and row.line.response and row.line.response.shared:
        return structs.replace(row, data=encode_line(row.line)[:-1])
    return row


def _with_finishes_mended(data: bytes, totals: Totals | None) -> bytes:
    """Only the `finished` lines that still matter, in one chain, and the last with `totals`.

    One that stood twice still does, since all the calls that it confirms would be lost with it.
    """
    every = rows(data)
    finishes = [row.line for row in every if isinstance(row.line, FinishedLine)]
    runs = {row.line.run for row in every if isinstance(row.line, Line)}
    is_all_read = all(row.line for row in every)  # Or else there is no telling which are needed.
    mended: dict[object, bytes] = dict.fromkeys(finishes, b"")
    run = before = ""
    for line in finishes:
        is_last = line.run == finishes[-1].run  # That one names the owner.
        if is_all_read and not is_last and line.run not in runs:
            continue
        if line.run != run:
            run, before = line.run, run
        new = structs.replace(line, totals=totals if is_last else None)
        if line.follows is not None:
            new.follows = before  # A gap in the chain would look like a merge.
        mended[line] = encode_line(new)
    return b"".join(mended.get(row.line, row.data + b"\n") for row in every)
