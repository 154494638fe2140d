"""The reading of a cassette for review: its calls in order, without secrets."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from .._cassette.lines import Line
from .._cassette.reading import Cassette, cause_of, parse
from .._cassette.requests import request_of
from .._engine.hooks import installed_hooks
from .._engine.scrub import scrubbed
from .._secrets.secrets import Secrets
from .._support.errors import AgentReplayError
from .._support.model import Content, Request
from .history import History
from .recorded import RecordedCall, ReviewedCassette, Totals


def read(path: Path, secrets: Secrets | None = None) -> ReviewedCassette:
    """`AgentReplayError` if there is no cassette to read."""
    return review(bytes_of(path), path, secrets)


def review(data: bytes, path: Path, secrets: Secrets | None = None) -> ReviewedCassette:
    """For a cassette that is not on disk, such as one from version control."""
    cassette, warnings = without_secrets(data, path, secrets)
    dialects = installed_hooks().pytest_agent_replay_dialect
    history, calls = History(dialects), []
    for number, (line, depth) in enumerate(_nested(cassette), 1):
        content, response = cassette.content(line), None
        try:
            response = line.response.restore() if line.response else None
        except ValueError as error:
            warnings.append(f"{path}: the response of call {number} is malformed: {error}")
        if content is None:
            warnings.append(f"{path}: the request of call {number} is damaged or has lost a part")
        meaning, new = history.read(line, content, response)
        provisional = not cassette.stands(line)
        as_replayed = _without_body(content), response, True, line.phase, dialects
        calls.append(
            RecordedCall(*as_replayed, number, depth, line, content, meaning, new, provisional)
        )
    totals = Totals.of(calls, len(data))
    return ReviewedCassette(path, cassette, tuple(calls), totals, tuple(warnings))


def _without_body(content: Content | None) -> Request:
    return request_of(replace(content, kind="none", body=None)) if content else Request("", "", {})


def without_secrets(data: bytes, path: Path, secrets: Secrets | None) -> tuple[Cassette, list[str]]:
    """The cassette as `scrub` would leave it, and the warnings about the file as it is."""
    cassette = parsed(data, path)
    clean = None if secrets is None else scrubbed(data, path, secrets)
    if clean is None:
        return cassette, cassette.warnings
    warning = f"{path}: holds a secret, which is hidden here. Take it out with `agent-replay scrub`"
    return parse(clean, path), [*cassette.warnings, warning]


def bytes_of(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise AgentReplayError(
            f"{path}: cannot read the cassette: {cause_of(error, path)}"
        ) from None


def parsed(data: bytes, path: Path) -> Cassette:
    cassette = parse(data, path)
    if cassette.skipped and not (cassette.answers or cassette.finishes or cassette.parts):
        first = cassette.skipped[0]
        raise AgentReplayError(
            f"{path}: no line of it belongs to a cassette. Line {first.number} is {first.cause}."
        )
    return cassette


def _nested(cassette: Cassette) -> Iterator[tuple[Line, int]]:
    """Each line with its depth. The calls of a function that never returned are at the top."""
    names = {key.name for key in cassette.answers}
    children: dict[str, list[Line]] = {}
    for key, line in sorted(cassette.answers.items(), key=lambda item: item[1].seq):
        children.setdefault(key.parent if key.parent in names else "", []).append(line)
    pending = [(line, 0) for line in reversed(children.pop("", []))]
    while pending:
        line, depth = pending.pop()
        yield line, depth
        pending += [(child, depth + 1) for child in reversed(children.pop(line.name, []))]
