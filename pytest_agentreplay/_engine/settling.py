"""The end of an update: one atomic rewrite takes the waiting calls in, and the dead ones out.

The `.new` file goes only after that, so a kill at any moment loses nothing.
"""

from __future__ import annotations

import contextlib
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path

from msgspec import structs

from .._cassette.lines import (
    AppLine,
    FinishedLine,
    Line,
    PartLine,
    Totals,
    encode_line,
)
from .._cassette.reading import Cassette, Fault, Row, cause_of, load, parse, rows
from .._cassette.rebuilding import without
from .._support import files
from .._support.errors import AgentReplayError
from .file import new_path
from .updating import Stamp, stamp


@dataclass(frozen=True, slots=True)
class Settlement:
    """What a run has shown about one cassette."""

    owner: str
    dropped: Collection[Stamp]
    """Old lines that go, and waiting lines that are not taken in."""
    takes_new: bool
    """Whether the run has written to the `.new` file, or replayed from it."""
    keeps_new: bool
    """Whether that has calls which another run may still need."""
    totals: Totals | None


def settle(path: Path, settlement: Settlement) -> int | None:
    """Gives the number of old calls that went, or `None` if the cassette is as it was."""
    new = new_path(path)
    try:
        if not path.exists():
            # Locking it would make it, and a kill would leave it empty.
            gone = _rewrite(path, b"", settlement)
        else:
            with files.locked(path) as file:
                gone = _rewrite(path, file.read(), settlement)
        if settlement.takes_new and not settlement.keeps_new:
            new.unlink(missing_ok=True)
    except OSError as error:
        raise AgentReplayError(f"{path}: not updated: {cause_of(error, path)}.") from None
    with contextlib.suppress(OSError):
        path.parent.rmdir()
    return gone


def remove_bare_copy(path: Path) -> None:
    """A call that was refused at the last moment leaves a `.new` that has nothing of its own."""
    with contextlib.suppress(OSError):
        if new_path(path).read_bytes() in (b"", path.read_bytes()):
            new_path(path).unlink()


def remove_settled(path: Path) -> None:
    """A kill may come between the rewrite and the removal of the `.new` file."""
    with contextlib.suppress(OSError, AgentReplayError):
        new = load(new_path(path))
        last = new.finishes[-1].run if new.finished and new.finishes else ""
        if last and last in {line.run for line in load(path).finishes}:
            new_path(path).unlink()


def _rewrite(path: Path, data: bytes, settlement: Settlement) -> int | None:
    old, dropped = parse(data, path), settlement.dropped
    waiting = _beyond(old, new_path(path).read_bytes()) if settlement.takes_new else []
    gone = sum(stamp(line) in dropped for line in old.answers.values())
    if not waiting and not gone:
        return None
    if any(each.fault is Fault.CONFLICT for each in old.skipped):
        raise AgentReplayError(f"{path}: not updated, as it has a merge conflict.")
    # Of two lines with one key the later wins, and the loser still hands on its volatile values.
    ordered = sorted(
        [*map(_on_its_own, rows(data)), *waiting],
        key=lambda row: not (isinstance(row.line, Line) and stamp(row.line) in dropped),
    )
    data = b"".join(row.data + b"\n" for row in ordered)
    answers = parse(data, path).answers
    dead = {key for key, line in answers.items() if stamp(line) in dropped}
    if len(dead) < len(answers) or old.skipped:
        files.replace(path, _without_idle_finishes(without(data, path, dead, settlement.totals)))
    elif settlement.owner in {line.owner for line in old.finishes}:
        path.unlink()
    else:
        return None  # Its test makes none of its calls, and nothing shows that it ever did.
    return gone


def _beyond(old: Cassette, new: bytes) -> list[Row]:
    """The rows that the `.new` file has of its own."""
    calls = set(map(stamp, [*old.answers.values(), *old.superseded]))
    notes = {(line.run, line.at) for line in old.finishes} | {(e.run, e.at) for e in old.apps}

    def is_known(row: Row) -> bool:
        match row.line:
            case Line():
                return stamp(row.line) in calls
            case PartLine():
                return row.line.id in old.parts
            case FinishedLine() | AppLine():
                return (row.line.run, row.line.at) in notes
        return True

    return [_on_its_own(row) for row in rows(new) if not is_known(row)]


def _on_its_own(row: Row) -> Row:
    """With its own headers, so that it means the same wherever it is moved."""
    is_shared = isinstance(row.line, Line) and row.line.response and row.line.response.shared
    return replace(row, data=encode_line(row.line)[:-1]) if row.line and is_shared else row


def _without_idle_finishes(data: bytes) -> bytes:
    """One whose run has no call left confirms nothing. The last one names the owner."""
    kept = rows(data)
    if not all(row.line for row in kept):
        return data  # A line that we cannot read may need one.
    runs = {row.line.run for row in kept if isinstance(row.line, Line)}
    finishes = [row.line for row in kept if isinstance(row.line, FinishedLine)]
    needed = [line for line in finishes if line.run in runs or line is finishes[-1]]
    lines: dict[object, bytes] = dict.fromkeys(finishes, b"")
    for line, before in zip(needed, ["", *(each.run for each in needed)], strict=False):
        follows = None if line.follows is None else before  # Or it would look like a merge.
        lines[line] = encode_line(structs.replace(line, follows=follows))
    return b"".join(lines.get(row.line, row.data + b"\n") for row in kept if row.line)
