"""The totals that tests assert on. Each is whole, or it is an error."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from .._support.errors import AgentReplayError
from .._support.figures import counted
from .._support.printable import printable
from .bodies import ParsedCall
from .meaning import ToolCall, Usage
from .shares import Gap, Seen, shares
from .trajectory import with_results

Redact = Callable[[str], str]
_MOST_NAMED = 5


def all_tool_calls(calls: Sequence[Seen], redact: Redact = str) -> list[ToolCall]:
    __tracebackhide__ = True
    found = shares(calls)
    if lacking := _lacking(calls, [share.lacks_tools for share in found]):
        known = "[tool for call in agent_replay.calls for tool in call.tool_calls]"
        raise AgentReplayError(
            redact(f"`tool_calls` {lacking}\n  For those that are known: {known}")
        )
    turns = zip(calls, found, strict=True)
    return with_results((call.latest_messages, share.tool_calls) for call, share in turns)


def whole_usage(calls: Sequence[Seen], redact: Redact = str) -> Usage:
    __tracebackhide__ = True
    found = shares(calls)
    if lacking := _lacking(calls, [share.lacks_usage for share in found]):
        known = "sum((call.usage for call in agent_replay.calls if call.usage), Usage())"
        raise AgentReplayError(
            redact(f"`usage` {lacking}\n  For the tokens that are known: {known}")
        )
    return sum((share.usage for share in found if share.usage), Usage())


def unread_among(calls: Sequence[Seen]) -> str:
    """The end of a message about the calls whose conversation or answer is unread, if any are."""
    unread = Gap.UNREAD, Gap.BLANK, Gap.OPEN, Gap.LET_OUT
    gaps = [share.lacks_tools if share.lacks_tools in unread else None for share in shares(calls)]
    return _lacking(calls, gaps)


def address_of(call: Seen) -> str:
    """Without its query and its user, which may hold a key."""
    parsed = ParsedCall(call.request, None)
    return printable(f"{call.request.method} {parsed.host}{parsed.path}")


def _lacking(calls: Sequence[Seen], gaps: list[Gap | None]) -> str:
    found = [(number, gap) for number, gap in enumerate(gaps, 1) if gap]
    if not found:
        return ""
    lines = [f"is not known, because it would lack {counted(len(found), 'call')}:"]
    for number, gap in found[:_MOST_NAMED]:
        name = "a call" if gap is Gap.LET_OUT else f"call {number}"
        lines.append(f"    {name}, {address_of(calls[number - 1])}: {gap.cause}")
    if more := found[_MOST_NAMED:]:
        lines.append(f"    and {len(more)} more")
    lines += dict.fromkeys(f"  {gap.remedy}." for _, gap in found)
    return "\n".join(lines)
