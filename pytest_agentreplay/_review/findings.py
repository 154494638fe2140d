"""The faults that `check` finds in a cassette. None quotes the file, so none shows a secret."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from .._cassette.lines import FinishedLine, HeadersLine, Key, Line, PartLine
from .._cassette.reading import Cassette, Fault, Row, rows
from .._engine.scrub import leaking_rows
from .._secrets.secrets import Secrets
from .._support.errors import AgentReplayError
from .._wire.canonical import content_hash
from .reading import bytes_of, parsed

_AGAIN = "Restore the file, or record it again with `pytest --fresh`."
_UPDATE = "`pytest --agent-replay-update`"
_MERGED = (
    "this recording was made without knowing of one above it, as when git merges two branches "
    f"with merge=union. Replay may mix their answers. {_UPDATE} settles it."
)
_WAITING = (
    f"its calls were paid for, but its run never passed. {_UPDATE} takes those that the test "
    "still needs. If the test passes and this file stays, delete it, or make it the cassette with "
    "`agent-replay accept`."
)
_PLACES: dict[type, str] = {
    PartLine: "the text of a request",
    HeadersLine: "a response header",
    FinishedLine: "the name of the test",
}


@dataclass(frozen=True, slots=True)
class Finding:
    """One fault, and its remedy."""

    path: Path
    line: int | None
    kind: str
    message: str


def findings(path: Path, secrets: Secrets) -> list[Finding]:
    try:
        data = bytes_of(path)
        cassette = parsed(data, path)
        every, leaking = rows(data), leaking_rows(data, path, secrets)
        found = [*_damage(cassette, every), *_merges(cassette, every), *_leaks(leaking)]
    except AgentReplayError as error:
        message = secrets.redact(str(error).removeprefix(f"{path}: "))
        return [Finding(path, None, "unreadable", message)]
    found.sort(key=lambda each: each[0] or float("inf"))
    return [Finding(path, number, kind, secrets.redact(text)) for number, kind, text in found]


def _damage(cassette: Cassette, every: list[Row]) -> Iterator[tuple[int | None, str, str]]:
    for each in cassette.skipped:
        if each.fault is Fault.CONFLICT:
            yield each.number, "conflict", f"{each.cause}. {_UPDATE} settles it."
        elif each.fault is Fault.TORN:
            yield each.number, "torn", f"{each.cause}. Replay skips it; delete the line."
    last = {row.line.key: row for row in every if isinstance(row.line, Line)}
    for key, row in last.items():
        line = cassette.answers[key]
        if (content := cassette.content(line)) is None:
            yield row.number, "request", f"the request is damaged or has lost a part. {_AGAIN}"
        elif content_hash(content) != key.content_hash:
            yield row.number, "key", f"the key does not fit its request, which was edited. {_AGAIN}"
        try:
            if line.response:
                line.response.restore()
        except ValueError:
            yield row.number, "response", f"the body of the response is malformed. {_AGAIN}"
    if not cassette.finished and cassette.path.suffix == ".new":
        yield None, "unfinished", _WAITING
    elif not cassette.finished:
        yield None, "unfinished", f"its recording never passed. {_UPDATE} goes on with it."


def _merges(cassette: Cassette, every: list[Row]) -> Iterator[tuple[int | None, str, str]]:
    """The first sign that a merge has joined two recordings.

    A run never answers a call that has an answer, and it knows the run before it.
    """
    if any(each.fault is Fault.CONFLICT for each in cassette.skipped):
        return  # Both sides are still apart.
    answered: dict[Key, Line] = {}
    last_calls: dict[str, int] = {}  # The number of the row, by run.
    finishes: list[tuple[str, int]] = []
    for row in every:
        line, is_blind = row.line, False
        if isinstance(line, Line):
            earlier = answered.get(line.key, line)
            is_blind = earlier.run != line.run and cassette.stands(earlier)
            answered[line.key], last_calls[line.run] = line, row.number
        elif isinstance(line, FinishedLine):
            is_blind = _overlooks_a_run(line, finishes, last_calls)
            finishes.append((line.run, row.number))
        if is_blind:
            yield row.number, "merged", _MERGED
            return


def _overlooks_a_run(
    line: FinishedLine, finishes: list[tuple[str, int]], last_calls: dict[str, int]
) -> bool:
    """Whether a run that recorded calls has finished above this one's calls, unknown to it.

    A finish below those calls shows nothing, since processes that share a file may finish at once.
    """
    if line.follows is None or line.run not in last_calls:
        return False
    for run, number in reversed(finishes):
        if run == line.follows:
            break
        if run != line.run and run in last_calls and number < last_calls[line.run]:
            return True
    return False


def _leaks(leaking: list[Row]) -> Iterator[tuple[int | None, str, str]]:
    for row in leaking:
        place = f"a {row.line.type}" if isinstance(row.line, Line) else "this line"
        place = _PLACES.get(type(row.line), place)
        cure = "Revoke it, and take it out with `agent-replay scrub`."
        yield row.number, "secret", f"{place} holds what looks like a secret. {cure}"
