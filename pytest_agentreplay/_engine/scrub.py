"""Takes secrets out of a cassette that has been written, so that it still replays."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from msgspec import Raw, structs

from .._cassette import writing
from .._cassette.lines import Line, StoredResponse, Volatile, encode_line
from .._cassette.reading import Cassette, Row, cause_of, parse, rows
from .._cassette.rebuilding import Call, calls_of, rebuild, rekeyed
from .._errors import AgentReplayError
from .._matching.content import content_hash
from .._matching.stable import Stabiliser
from .._redact.secrets import Secrets
from .._wire.rewrite import rewrite
from .answer import redacted


def scrub(path: Path, secrets: Secrets) -> bool:
    """Whether there was anything to take out."""
    try:
        return writing.rewrite(path, lambda data: scrubbed(data, path, secrets))
    except OSError as error:
        raise AgentReplayError(
            f"{path}: cannot take secrets out of the cassette: {cause_of(error, path)}."
        ) from None


def scrubbed(data: bytes, path: Path, secrets: Secrets) -> bytes | None:
    """The cassette without its secrets, or `None` if it holds none."""
    cassette = parse(data, path)
    stabiliser = Stabiliser(secrets, None)
    calls = calls_of(cassette)
    _learn(cassette, stabiliser)
    hashes, changed = {}, False
    for key, call in calls.items():
        calls[key] = line, content = _clean(call, stabiliser)
        if content and content != call[1]:
            hashes[key] = content_hash(content)
        changed = changed or structs.astuple(line) != structs.astuple(call[0])
    # Also where no call reaches: replaced and unreadable lines, unused parts, declared values.
    elsewhere = any(_clean_row(row, secrets) != row.data for row in rows(data))
    if not (hashes or changed or elsewhere):
        return None
    result = rebuild(data, path, rekeyed(calls, hashes))
    return b"".join(_clean_row(row, secrets) + b"\n" for row in rows(result))


def _clean_row(row: Row, secrets: Secrets) -> bytes:
    if row.line is None:
        return rewrite(row.data, "application/json", secrets.edits)
    line = structs.replace(row.line)
    _clean_answer(line, secrets)
    for field in "request", "items":
        if value := bytes(getattr(line, field)):
            setattr(line, field, Raw(rewrite(value, "application/json", secrets.edits)))
    if volatile := line.volatile:
        declared = {index: secrets.redact(value) for index, value in volatile.declared.items()}
        renamed = [pair for pair in volatile.renamed if not any(map(secrets.edits, pair))]
        line.volatile = structs.replace(volatile, declared=declared, renamed=renamed)
    return (
        row.data if structs.astuple(line) == structs.astuple(row.line) else encode_line(line)[:-1]
    )


def _learn(cassette: Cassette, stabiliser: Stabiliser) -> None:
    """A secret that one call gives away may stand in any other."""
    for line in cassette.answers.values():
        if line.response:
            stabiliser.secrets.learn_response(line.response.restore())
        if content := cassette.content(line):
            stabiliser.secrets.learn_headers(content.headers.items())
            stabiliser.stable(content)


def _clean(call: Call, stabiliser: Stabiliser) -> Call:
    line, content = call
    line, secrets = structs.replace(line), stabiliser.secrets
    if content:
        content, fingerprints, _ = stabiliser.stable(content)
        if fingerprints:
            volatile = line.volatile or Volatile()
            line.volatile = structs.replace(volatile, secrets=volatile.secrets + fingerprints)
    _clean_answer(line, secrets)
    return line, content


def _clean_answer(line: Line, secrets: Secrets) -> None:
    if line.response:
        response = line.response.restore()
        if (clean := redacted(response, secrets)) != response:
            line.response = StoredResponse.of(clean)
    if line.error:
        line.error = replace(line.error, message=secrets.redact(line.error.message))
    if line.result:
        line.result = Raw(rewrite(bytes(line.result), "application/json", secrets.edits))
