"""The replies that wait in a script: the forms that a test may give them, and those left over."""

from __future__ import annotations

import json
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from .._engine.session import Session
from .._providers.meaning import Reply, ToolCall, as_json_value
from .._review.call import Call
from .._review.session_calls import calls_of
from .._support.errors import AgentReplayError, CassetteMiss, Refusal
from .._support.figures import counted

T = TypeVar("T")

_MOST_LISTED, _MOST_QUOTED = 5, 80


@dataclass(frozen=True, slots=True)
class Queued:
    """A reply that waits for its call."""

    number: int
    """Its place in the script, from 1."""
    reply: Reply | Callable[[Call], object]
    when: str | Callable[[Call], object] | None

    def is_for(self, call: Call) -> bool:
        when = self.when
        if callable(when):
            return self._run("The `when` of scripted reply", lambda: bool(when(call)))
        return when is None or when in _last_message(call)

    def reply_to(self, call: Call) -> Reply:
        reply = self.reply
        if isinstance(reply, Reply):
            return reply
        return self._run("The function of scripted reply", lambda: _as_reply(reply(call)))

    def _run(self, what: str, function: Callable[[], T]) -> T:
        try:
            return function()
        except Exception as error:
            # An SDK would take this for a broken connection, and the test might pass.
            frames = traceback.extract_tb(error.__traceback__)
            theirs = [frame for frame in frames if frame.filename != __file__]
            place = f"\n  at {theirs[0].filename}:{theirs[0].lineno}" if theirs else ""
            raise Refusal(
                f"{what} {self.number} failed: {type(error).__name__}: {error}{place}",
                "a function of the script failed",
            ) from None


def queued(replies: Sequence[object], when: object, first: int) -> tuple[Queued, ...]:
    if not (when is None or isinstance(when, str) or callable(when)):
        raise AgentReplayError(
            f"`when` is a text or a function of the call, not a {type(when).__name__}."
        )
    return tuple(
        Queued(number, reply if _is_function(reply) else _as_reply(reply), when)
        for number, reply in enumerate[Any](replies, first)
    )


def _is_function(reply: object) -> bool:
    return callable(reply) and not isinstance(reply, type)


def _as_reply(given: Any) -> Reply:
    if isinstance(given, Reply):
        return given
    if isinstance(given, str):
        return Reply(given)
    if isinstance(given, ToolCall):
        return Reply(tool_calls=[given])
    if isinstance(given, list | tuple) and given and all(isinstance(c, ToolCall) for c in given):
        return Reply(tool_calls=given)
    if isinstance(given, dict) or hasattr(type(given), "model_dump"):
        return Reply(json.dumps(as_json_value(given, "A reply"), ensure_ascii=False))
    raise AgentReplayError(
        "A reply is a str, a ToolCall or a list of them, a dict, a pydantic model, a Reply, or a "
        f"function of the call that returns one of these. This is of type {type(given).__name__}."
    )


def unused_report(waiting: Sequence[Queued], count: int, session: Session) -> CassetteMiss:
    def quoted(text: str) -> str:
        text = session.redact(text)  # First, or a secret might be cut in two and not be found.
        return repr(text if len(text) <= _MOST_QUOTED else f"{text[:_MOST_QUOTED]}…")

    lines = [f"Scripted replies that were never used: {len(waiting)} of {count}"]
    lines += [f"    {_described(each, quoted)}" for each in waiting[:_MOST_LISTED]]
    if more := waiting[_MOST_LISTED:]:
        lines.append(f"    and {len(more)} more")
    calls = [call for call in calls_of(session) if call.provider]
    lines.append(f"  The test made {counted(len(calls), 'model call')}.")
    if calls and any(each.when for each in waiting):
        lines[-1] += " The latest ended in these messages:"
        lines += [f"    {quoted(_last_message(call))}" for call in calls[-_MOST_LISTED:]]
    lines.append("  Take out what the code no longer asks for, or mend the code.")
    return CassetteMiss("\n".join(lines), "a scripted reply was never used")


def _described(waiting: Queued, quoted: Callable[[str], str]) -> str:
    def named(function: object) -> str:
        return f"the function {getattr(function, '__name__', type(function).__name__)}"

    reply, when = waiting.reply, waiting.when
    if isinstance(reply, Reply):
        tools = ", ".join(call.name for call in reply.tool_calls)
        what = f"a call of {tools}" if tools else quoted(reply.text)
    else:
        what = named(reply)
    if callable(when):
        what += f", when {named(when)} is true"
    elif when:
        what += f", when the last message holds {quoted(when)}"
    return f"reply {waiting.number}: {what}"


def _last_message(call: Call) -> str:
    return call.messages[-1].text if call.messages else ""
