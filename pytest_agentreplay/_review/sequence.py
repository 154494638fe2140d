"""The calls of a cassette in the order that people read them, each with its meaning."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from .._cassette.lines import Line
from .._cassette.reading import Cassette
from .._cassette.requests import request_of
from .._providers.meaning import Meaning
from .._support.model import Content, Request
from .._wire.history import history_of
from .history import History
from .recorded import RecordedCall


def calls_in(
    cassette: Cassette, path: Path, dialects: Callable[..., object]
) -> tuple[list[RecordedCall], list[str]]:
    """The calls, and a warning for each that is damaged."""
    history, calls, warnings = History(dialects), [], []
    names: dict[str, str] = {}
    for number, (line, depth) in enumerate(_nested(cassette), 1):
        content, response = cassette.content(line), None
        try:
            response = line.response.restore() if line.response else None
        except ValueError as error:
            warnings.append(f"{path}: the response of call {number} is malformed: {error}")
        if content is None:
            warnings.append(f"{path}: the request of call {number} is damaged or has lost a part")
        meaning, new = history.read(line, content, response)
        call = RecordedCall(
            _request(content, meaning),
            response,
            replayed=True,
            phase=line.phase,
            _dialects=dialects,
            number=number,
            depth=depth,
            within=names.get(line.key.parent, ""),
            line=line,
            content=content,
            meaning=meaning,
            new_messages=new,
            provisional=not cassette.stands(line),
        )
        calls.append(call)
        names[line.name] = content.url if content else "(request lost)"
    return calls, warnings


def _request(content: Content | None, meaning: Meaning | None) -> Request:
    """It has a body only if no dialect has read it, since that may still show a model's call."""
    if content is None:
        return Request("", "", {})
    if meaning or content.method != "POST" or content.kind != "json":
        return request_of(replace(content, kind="none", body=None))
    field, history = history_of(content.body)  # In full, that would take quadratic memory.
    body = {**content.body, field: history[-1:]} if history else content.body
    return request_of(replace(content, body=body))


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
