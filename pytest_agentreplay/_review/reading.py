"""The reading of a cassette for review: its calls in order, without secrets."""

from __future__ import annotations

from pathlib import Path

from .._cassette.reading import Cassette, cause_of, parse
from .._engine.hooks import installed_hooks
from .._engine.scrub import scrubbed
from .._secrets.secrets import Secrets
from .._support.errors import AgentReplayError
from .recorded import ReviewedCassette, Totals
from .sequence import calls_in


def read(path: Path, secrets: Secrets | None = None) -> ReviewedCassette:
    """Read a cassette from the disk. `AgentReplayError` if there is none to read."""
    return review(bytes_of(path), path, secrets)


def review(data: bytes, path: Path, secrets: Secrets | None = None) -> ReviewedCassette:
    """Read a cassette that is not on disk, such as one from version control."""
    cassette, warnings = without_secrets(data, path, secrets)
    calls, damage = calls_in(cassette, path, installed_hooks().pytest_agent_replay_dialect)
    totals = Totals.of(calls, len(data))
    return ReviewedCassette(path, cassette, tuple(calls), totals, (*warnings, *damage))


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
