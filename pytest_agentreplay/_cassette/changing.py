"""The one way to change cassettes, other than by appending a line or scrubbing a secret.

Each cassette changes in one atomic step, and a file of new calls goes only after that step. So a
kill at any moment leaves the old cassette or the new one, and loses no call that was paid for.
"""

from __future__ import annotations

import contextlib
import enum
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from .._support import disk, files
from .._support.errors import AgentReplayError
from .lines import Totals
from .merging import Side, joined, rivals
from .owners import with_owner
from .reading import Cassette, Fault, cause_of, parse
from .stamps import Stamp, stamp, stamps


@dataclass(frozen=True, slots=True)
class Replacement:
    """A whole new recording takes the place of the cassette."""

    path: Path
    new: Path


@dataclass(frozen=True, slots=True)
class Revision:
    """Some calls leave the cassette, and those of another file come in."""

    path: Path
    owner: str
    """If no call is left, the file goes, but only if it names this owner."""
    dropped: Collection[Stamp] = ()
    """Old calls that go, and new ones that are not taken in."""
    new: Path | None = None
    """It may also have copies of old lines. It is removed afterwards, unless `keeps_new`."""
    keeps_new: bool = False
    totals: Totals | None = None
    """Of the calls that stay, if they are known."""
    side: Side | None = None
    """For a merge that is to be settled, the side whose answers were replayed."""


@dataclass(frozen=True, slots=True)
class Removal:
    """The cassette goes."""

    path: Path


@dataclass(frozen=True, slots=True)
class Move:
    """The cassette of a test that was renamed comes to its new place, with any calls that wait."""

    path: Path
    old: Path
    owner: str


Change = Replacement | Revision | Removal | Move


class Effect(enum.Enum):
    """What a change has done to its cassette."""

    NONE = enum.auto()
    WRITTEN = enum.auto()
    REMOVED = enum.auto()
    UNCLAIMED = enum.auto()
    """Nothing: all its calls would have gone, and it does not name their owner."""


@dataclass(frozen=True, slots=True)
class Applied:
    """What came of one change."""

    change: Change
    effect: Effect = Effect.NONE
    dropped: int = 0
    """How many of the old calls went. A replacement does not count them."""
    obstacle: str = ""
    """Why it could not be made."""

    @property
    def problem(self) -> str:
        """The message for its obstacle, if it met one."""
        change = self.change
        if not self.obstacle:
            return ""
        if isinstance(change, Replacement):
            where = f"The new recording is in {change.new}."
            return f"{change.path}: cannot replace the cassette: {self.obstacle}. {where}"
        if isinstance(change, Move):
            return f"{change.old}: not moved to {change.path}: {self.obstacle}."
        return f"{change.path}: not updated, as {self.obstacle}."


def apply(changes: Sequence[Change]) -> list[Applied]:
    """Make changes that belong together, and tell what came of each, in the same order.

    If any of the cassettes is in no state to be changed, none is. Nothing is raised.
    """
    checked = [Applied(change, obstacle=_obstacle(change)) for change in changes]
    if any(each.obstacle for each in checked):
        return checked
    return list(map(_attempt, changes))


def _obstacle(change: Change) -> str:
    """What can be told before anything is changed."""
    if isinstance(change, Replacement):
        return ""  # It is the cure for any damage.
    if isinstance(change, Move):
        return "that file exists" if disk.exists(change.path) else ""
    try:
        with _locked(change.path) as data:
            _check(change, parse(data, change.path))
    except (OSError, AgentReplayError) as error:
        return _in_words(error, change.path)
    return ""


def _check(change: Revision | Removal, cassette: Cassette) -> None:
    faults = {each.fault for each in cassette.skipped}
    is_settling = isinstance(change, Revision) and change.side
    if Fault.CONFLICT in faults and not is_settling:
        raise AgentReplayError("it has a merge conflict")
    if Fault.UNKNOWN in faults and isinstance(change, Removal):
        raise AgentReplayError("it has lines of a newer version")


def _attempt(change: Change) -> Applied:
    try:
        applied = _make(change)
    except (OSError, AgentReplayError) as error:
        return Applied(change, obstacle=_in_words(error, change.path))
    left = change.old if isinstance(change, Move) else change.path
    with contextlib.suppress(OSError):
        left.parent.rmdir()  # Only an empty one.
    return applied


def _make(change: Change) -> Applied:
    path = change.path
    if isinstance(change, Replacement):
        files.move(change.new, disk.followed(path))
        return Applied(change, Effect.WRITTEN)
    if isinstance(change, Move):
        _move(change)
        return Applied(change, Effect.WRITTEN)
    with _locked(path) as data:
        if isinstance(change, Revision) and change.side:
            data = joined(data, path, change.side)
        old = parse(data, path)
        _check(change, old)  # Again, since the lock was let go in between.
        if isinstance(change, Removal):
            disk.remove(path)
            return Applied(change, Effect.REMOVED, len(old.answers))
        applied = _revise(change, old, data)
    if change.new and not change.keeps_new:
        disk.remove(change.new)
    return applied


def _move(change: Move) -> None:
    """The old file goes last. If a kill leaves it behind, it is an orphan like any other."""
    old, path = change.old, change.path
    data = with_owner(disk.read(old), change.owner)
    disk.make_folder(path.parent)
    waiting, new = Path(f"{old}.new"), Path(f"{path}.new")
    if disk.exists(waiting) and not disk.exists(new):
        files.move(waiting, new)
    files.replace(path, data)
    disk.remove(old)


def _revise(change: Revision, old: Cassette, data: bytes) -> Applied:
    from .revising import revised, rows_beyond  # Here, since `--fresh` needs none of it.

    path = change.path
    added = rows_beyond(old, disk.read(change.new)) if change.new else []
    gone = sum(stamp(line) in change.dropped for line in old.answers.values())
    dropped = {*change.dropped, *stamps(rivals(old) if change.side else ())}
    if not (added or gone or change.side):
        return Applied(change)
    data, calls = revised(data, path, added, dropped, change.totals)
    if not calls and change.owner not in {line.owner for line in old.finishes}:
        return Applied(change, Effect.UNCLAIMED)
    if calls or old.skipped:  # A line that we cannot read may be a call.
        files.replace(path, data)
        return Applied(change, Effect.WRITTEN, gone)
    disk.remove(path)
    return Applied(change, Effect.REMOVED, gone)


@contextlib.contextmanager
def _locked(path: Path) -> Iterator[bytes]:
    """The file's content. To lock a missing one would make it, and a kill would leave it empty."""
    if disk.found_at(path):
        with files.locked(path) as file:
            yield file.read()
    else:
        yield b""


def _in_words(error: Exception, path: Path) -> str:
    if isinstance(error, OSError):
        return cause_of(error, path)
    return str(error).removeprefix(f"{path}: ").removesuffix(".")
