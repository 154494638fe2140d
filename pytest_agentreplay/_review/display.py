"""Bodies and figures as short text, the same in the terminal and in the report."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import msgspec

from .._explain.words import one_line, short_hash
from .._providers.meaning import ToolCall, Usage
from .._support.figures import counted, dollars
from .._support.model import as_text
from .._wire.canonical import encode
from . import sockets
from .recorded import RecordedCall, Totals

_STRING = re.compile(r'"(?:[^"\\]|\\.)*"')


def as_json(value: Any) -> str:
    """A value as JSON on one line. Numbers keep their digits."""
    try:
        return msgspec.json.format(encode(value), indent=0).decode()
    except (TypeError, ValueError, msgspec.MsgspecError):
        return json.dumps(value, ensure_ascii=False, default=repr)


def unescaped(text: str) -> str:
    """JSON with its strings as a person would write them. Any other text stays as it is."""
    if "\\" not in text or not text.lstrip().startswith(("{", "[", '"')):
        return text
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return text
    return _STRING.sub(lambda string: f'"{unescaped(json.loads(string[0]))}"', text)


def both_unescaped(old: str, new: str) -> tuple[str, str]:
    """Two texts unescaped, unless their escapes are all that differs."""
    plain = unescaped(old), unescaped(new)
    return plain if plain[0] != plain[1] else (old, new)


def spelt_out(changed: str) -> str:
    """Changed words, with an escape for each character that the eye would miss."""
    text = changed.replace(" ", "·") if changed.isspace() else changed
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def looks_the_same(old: str, new: str) -> bool:
    """Whether the difference, or that of the line ends, would not show in plain text."""
    one, other = ("".join(filter(str.isprintable, text)).replace(" ", "") for text in (old, new))
    return one == other or ("\r" in old) != ("\r" in new)


def tool_text(tool: ToolCall) -> str:
    return f"{tool.name}({as_json(tool.arguments)})"


def turn_text(text: str, tools: Iterable[ToolCall]) -> str:
    return "\n".join(filter(None, [text, *map(tool_text, tools)]))


def request_text(call: RecordedCall) -> str:
    """The body, or the arguments of a function."""
    if call.content is None or call.content.kind == "none":
        return ""
    body = call.content.body
    return body if call.content.kind == "text" and isinstance(body, str) else as_json(body)


def answer_text(call: RecordedCall) -> str:
    """What came back, for a call whose answer no dialect has read."""
    if call.line.result:
        return as_json(call.line.result)
    body = call.response.body if call.response else b""
    if call.is_socket:
        with suppress(ValueError):
            return "\n".join(sockets.received(body))
    text = as_text(body)
    if text is None:
        kind = call.response and call.response.header("content-type")
        return f"[{size(len(body))} of {kind}, {short_hash(body)}]"
    return as_json(msgspec.Raw(body)) if _is_json(body) else text


def labelled_request(call: RecordedCall) -> dict[str, str]:
    """What was sent, by its labels, for a call that no dialect has read."""
    if mcp := call.mcp:
        tool = {"tool call": tool_text(mcp.tool)} if mcp.tool else {}
        return tool | ({"sent": as_json(mcp.sent)} if mcp.sent else {})
    label = "sent" if call.is_socket else "arguments" if call.kind.is_code else "request"
    return {label: request_text(call)}


def labelled_answer(call: RecordedCall) -> dict[str, str]:
    """`answer_text`, with what a function yielded, returned and raised kept apart."""
    if call.mcp:
        texts: dict[str, list[str]] = {}
        for label, value in call.mcp.received:
            texts.setdefault(label, []).append(value if isinstance(value, str) else as_json(value))
        return {label: "\n".join(each) for label, each in texts.items()}
    if not call.kind.is_code:
        return {"received" if call.is_socket else "response": answer_text(call)}
    try:
        stored = msgspec.json.decode(call.line.result, type=dict[str, msgspec.Raw])
        if "raised" in stored:
            error = msgspec.json.decode(stored["raised"], type=dict[str, Any])
            stored["raised"] = msgspec.Raw(encode(f"{error.get('class')}: {error.get('message')}"))
    except (msgspec.MsgspecError, ValueError, RecursionError):
        return {"result": answer_text(call)}
    names = ("yielded", "returned", "raised", "note")
    return {name: as_json(stored[name]) for name in names if name in stored}


def outcome(call: RecordedCall) -> str:
    """The status or the transport error, if there is one."""
    status = str(call.response.status) if call.response and not call.is_socket else ""
    status = "" if call.mcp and status == "202" else status  # That of any notification.
    if error := call.line.error:
        return f"{status} {error.name or error.kind}: {one_line(error.message)}".lstrip()
    return status


def cost_of(totals: Totals) -> str:
    """The cost as text. A `+` says that some calls have no known price."""
    if totals.cost is None:
        return "unknown" if totals.unpriced else "-"
    return dollars(totals.cost) + ("+" if totals.unpriced else "")


def count_of(tokens: int, totals: Totals) -> str:
    if not totals.uncounted:
        return f"{tokens:,}"
    return f"at least {tokens:,}" if tokens else "unknown"


def figures(totals: Totals) -> dict[str, str]:
    return {
        "calls": f"{totals.calls:,}",
        "tokens in": count_of(totals.usage.input_tokens, totals),
        "tokens out": count_of(totals.usage.output_tokens, totals),
        "cost": cost_of(totals),
    }


def summary(totals: Totals) -> str:
    usage = totals.usage
    pieces = [counted(totals.calls, "call")]
    if usage.total_tokens:
        pieces.append(f"at least {tokens(usage)}" if totals.uncounted else tokens(usage))
    if totals.cost is not None or totals.unpriced:
        pieces.append("price unknown" if totals.cost is None else cost_of(totals))
    if totals.drifted:
        pieces.append(f"{totals.drifted} drifted")
    return ", ".join(pieces)


def tokens(usage: Usage) -> str:
    cached = f" ({usage.cache_read_tokens:,} cached)" if usage.cache_read_tokens else ""
    thought = f" ({usage.reasoning_tokens:,} reasoning)" if usage.reasoning_tokens else ""
    return f"{usage.input_tokens:,} tokens in{cached}, {usage.output_tokens:,} out{thought}"


def size(count: int) -> str:
    if count < 1000:
        return f"{count} B"
    return f"{count / 1e3:.1f} kB" if count < 1e6 else f"{count / 1e6:.1f} MB"


def _is_json(body: bytes) -> bool:
    try:
        msgspec.json.decode(body, type=msgspec.Raw)
    except (msgspec.MsgspecError, RecursionError):
        return False
    return True
