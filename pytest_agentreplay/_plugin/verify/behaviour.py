"""How a model behaves in two recordings of one test. Its choice of words is no part of that."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..._cassette.reading import Cassette
from ..._providers.meaning import ToolCall
from ..._providers.shares import has_failed
from ..._providers.totals import address_of
from ..._review.call import shares_of
from ..._review.recorded import RecordedCall
from ..._support.model import Ending

_TYPES = {dict: "an object", list: "a list", str: "a string", bool: "a boolean"}
_TYPES |= {int: "a number", float: "a number", type(None): "null"}
_FENCE = re.compile(r"(?s)```\w*\n(.*)```")
_MOST_FIELDS = 3
Shape = dict[str, set[str]]
"""The types at each path of a JSON value. The items of a list share one path."""


class Recording(NamedTuple):
    """A cassette, and its calls in the order sent."""

    cassette: Cassette
    calls: Sequence[RecordedCall]


@dataclass(frozen=True, eq=False)
class _Answer:
    """One answer of a model, however many calls it took to read it."""

    call: RecordedCall
    tools: list[ToolCall]
    finish: str
    is_current: bool
    """Whether the last run to finish has made it. An older one may be unused."""

    def said(self, *roles: str) -> tuple[str, ...]:
        return tuple(each.text for each in self.call.messages if each.role in roles)


_PAIRINGS: tuple[Callable[[_Answer], Hashable], ...] = (
    lambda answer: answer.call.line.key.content_hash,
    # Later turns quote today's words, and calls that overlap come in any order.
    lambda answer: (answer.said("system", "user"), len(answer.said("assistant"))),
    lambda answer: (answer.said("user")[:1], len(answer.said("assistant"))),
    lambda answer: answer.said("system"),
    lambda answer: None,
)


def differences(old: Recording, new: Recording) -> list[str]:
    """A line for each change of behaviour. Calls go by their numbers in today's run."""
    lines = list(_unknown(new))
    pairs, gone, come = _paired(_answers(old), _answers(new))
    for before, now in pairs:
        lines += (f"call {now.call.number} {each}" for each in _changes(before, now))
    refused = {call.line.key.content_hash: call for call in _failed(old)}
    for answer in come:
        number = answer.call.number
        if call := refused.get(answer.call.line.key.content_hash):
            lines.append(f"call {number} is now answered, and did fail with {_failure(call)}")
        elif answer.tools:
            lines.append(f"call {number} is new, and calls {_names(answer.tools)}")
    failed = _failed(new)
    for answer in gone:
        if failed:
            call = failed.pop()
            lines.append(f"call {call.number} now fails, with {_failure(call)}")
        elif answer.tools and answer.is_current:
            called = f"recorded call {answer.call.number}, which called {_names(answer.tools)}"
            lines.append(f"{called}, is no longer made")
    return lines


def _unknown(recording: Recording) -> Iterator[str]:
    for call, share in zip(recording.calls, shares_of(recording.calls), strict=True):
        if gap := share.lacks_tools:
            yield f"call {call.number}, {address_of(call._seen)}, cannot be compared: {gap.cause}"


def _is_answered(call: RecordedCall) -> bool:
    return call.response is not None and not has_failed(call._seen)


def _failed(recording: Recording) -> list[RecordedCall]:
    return [call for call in recording.calls if call.provider and not _is_answered(call)]


def _failure(call: RecordedCall) -> str:
    if call.response is None:
        return "no response"
    return f"status {call.response.status}" if call.response.status >= 300 else "an error"


def _answers(recording: Recording) -> list[_Answer]:
    finishes, calls = recording.cassette.finishes, recording.calls
    answers: dict[Hashable, _Answer] = {}
    for call, share in zip(calls, shares_of(calls), strict=True):
        if not (call.meaning and _is_answered(call)) or (finishes and call.provisional):
            continue
        details, tools = call.meaning._details, share.tool_calls
        name: Hashable = call.number
        if details.job and not details.job.is_new:
            kept = (n for n in reversed(answers) if _job_of(answers[n].call) == details.job.id)
            name = next(kept, name)
        if earlier := answers.get(name):
            tools = earlier.tools + tools
            if not details.finish:
                answers[name] = _Answer(earlier.call, tools, earlier.finish, earlier.is_current)
                continue
        is_current = not finishes or call.line.run == finishes[-1].run
        answers[name] = _Answer(call, tools, details.finish or "", is_current)
    return list(answers.values())


def _job_of(call: RecordedCall) -> str | None:
    job = call.meaning._details.job if call.meaning else None
    return job.id if job else None


def _paired(
    old: list[_Answer], new: list[_Answer]
) -> tuple[list[tuple[_Answer, _Answer]], list[_Answer], list[_Answer]]:
    """The pairs in today's order, and what is left of each side."""
    partners: dict[_Answer, _Answer] = {}
    for key_of in _PAIRINGS:
        free: dict[Hashable, list[_Answer]] = {}
        taken = set(partners.values())
        for answer in sorted(old, key=lambda each: (each.is_current, -each.call.number)):
            if answer not in taken:
                free.setdefault(key_of(answer), []).append(answer)
        for answer in new:
            if answer not in partners and (found := free.get(key_of(answer))):
                partners[answer] = found.pop()
    taken = set(partners.values())
    pairs = [(partners[answer], answer) for answer in new if answer in partners]
    return pairs, [a for a in old if a not in taken], [a for a in new if a not in partners]


def _changes(old: _Answer, new: _Answer) -> Iterator[str]:
    # Tools that are called at once have no order.
    if sorted(tool.name for tool in old.tools) != sorted(tool.name for tool in new.tools):
        yield f"now calls {_names(new.tools)}, and did call {_names(old.tools)}"
        return
    # With the same tools, an API may say either.
    endings = {old.finish, new.finish}
    if len(endings) > 1 and all(endings) and endings != {"stop", "tool_calls"}:
        yield f'now finishes with "{new.finish}", and did with "{old.finish}"'
        return
    if old.finish and not new.finish and new.call.line.ending in (Ending.COMPLETE, Ending.FAILED):
        yield f'now breaks off, and did finish with "{old.finish}"'
        return
    for name in dict.fromkeys(tool.name for tool in new.tools):
        given = ([tool.arguments for tool in a.tools if tool.name == name] for a in (old, new))
        if fields := _reshaped(*map(_shape, given)):
            yield f"now gives {name} arguments of another shape: {fields}"
    (was, before), (kind, now) = _as_json(old.call.text), _as_json(new.call.text)
    if was != kind:
        yield f"now answers in {kind}, and did in {was}"
    elif fields := _reshaped(_shape([before]), _shape([now])):
        yield f"now answers in another JSON shape: {fields}"


def _names(tools: list[ToolCall]) -> str:
    return ", ".join(tool.name for tool in tools) or "no tool"


def _as_json(text: str) -> tuple[str, Any]:
    """The kind of an answer, and its value. A bare number or string is words."""
    fenced = _FENCE.fullmatch(text.strip())
    try:
        value = json.loads(fenced[1] if fenced else text)
    except (ValueError, RecursionError):
        value = None
    if not isinstance(value, dict | list):
        return "words", None
    return "JSON within a code fence" if fenced else "JSON", value


def _shape(values: list[Any]) -> Shape:
    shape: Shape = {}
    pending = [("$", value) for value in values]
    for path, value in pending:
        shape.setdefault(path, set()).add(_TYPES.get(type(value), "a value"))
        if isinstance(value, dict):
            pending += [(f"{path}.{name}", each) for name, each in value.items()]
        elif isinstance(value, list):
            pending += [(f"{path}[]", each) for each in value]
    return shape


def _reshaped(old: Shape, new: Shape) -> str:
    """Only the outermost fields that differ. An empty list fits any other."""
    found = []
    skipped: tuple[str, ...] = ()
    for path in sorted(old.keys() | new.keys()):
        if old.get(path) == new.get(path) or path.startswith(skipped):
            continue
        skipped += f"{path}.", f"{path}["
        name = path.removeprefix("$.").replace("$", "the whole", 1)
        if path in old and path in new:
            types = (" or ".join(sorted(shape[path])) for shape in (new, old))
            found.append("{} is {}, and was {}".format(name, *types))
        elif not path.endswith("[]"):
            found.append(f"{name} is {'new' if path in new else 'gone'}")
    if len(found) > _MOST_FIELDS:
        found[_MOST_FIELDS:] = [f"and {len(found) - _MOST_FIELDS} more"]
    return "; ".join(found)
