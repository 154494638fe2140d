"""Anthropic's sessions, in which some calls send events and others read what the agent does."""

from __future__ import annotations

import re
from collections.abc import Iterator
from urllib.parse import parse_qs

from .. import kit
from ..provider import Provider
from . import anthropic

_PATH = r"/v\d\w*/sessions(?:/([^/]+)(/.+)?)?$"
_EVENTS = r"(?:/threads/[^/]+)?/(?:events|events/stream|stream)"
_ENDS = ("session.status_idle", "session.status_terminated")
_TYPES = """user.message user.custom_tool_result user.tool_confirmation agent.message agent.tool_use
    agent.custom_tool_use agent.mcp_tool_use span.model_request_end session.status_idle""".split()
_STARTS_NO_WORK = ("user.interrupt", "system.message")


def _dialect(call: kit.ParsedCall) -> kit.Meaning | None:
    path = re.search(_PATH, call.path)
    if not (path and _is_anthropics(call)):
        return None
    if call.request.method == "POST":
        return _sending(call, path[1]) if path[2] in (None, "/events", "/archive") else None
    return _reading(call, path[1]) if re.fullmatch(_EVENTS, path[2] or "") else None


def _is_anthropics(call: kit.ParsedCall) -> bool:
    """Behind a gateway, a cassette has only the types of the events to tell by."""
    if call.provider == "anthropic" or "anthropic-version" in call.request.headers:
        return True
    sent = call.body["events"] or call.body["initial_events"]
    read = (each for event in call.events for each in event["data"] or event)
    return any(event["type"].text in _TYPES for event in (*sent, *read))


def _sending(call: kit.ParsedCall, session: str | None) -> kit.Meaning:
    """A call that only makes or changes a session sends no events, and so begins no work."""
    sent = list(call.body["events"] or call.body["initial_events"])
    answer, begins = kit.last(call.events), list[str]()
    if any(event["type"].text not in _STARTS_NO_WORK for event in sent):
        begins.append(kit.last(event["id"] for event in answer["data"]).text)
    job = kit.Job(session or answer["id"].text, begins=tuple(begins))
    details = kit.Details(job=job)
    return kit.meaning("anthropic", "", _messages(sent), (), None, details=details)


def _reading(call: kit.ParsedCall, session: str) -> kit.Meaning:
    events = [each for event in call.events for each in event["data"] or event]
    query = parse_qs(call.request.url.partition("?")[2])
    is_reversed = query.get("order") == ["desc"]
    if is_reversed:
        events.reverse()
    # A list that leaves events out cannot show that the agent has done no more.
    is_paged = "page" in query or any(event["next_page"] for event in call.events)
    is_partial = any(name.startswith("types") for name in query) or (is_reversed and is_paged)
    named = [(event["id"].text or event.shown, event) for event in events]
    ends = tuple((name, event["type"].text in _ENDS) for name, event in named)
    charges = tuple((name, usage) for name, event in named if (usage := _usage(event)))
    job = kit.Job(session, events=() if is_partial else ends, charges=charges)
    has_threads = any(event["type"].text == "session.thread_created" for event in events)
    details = kit.Details(
        kit.last(event["stop_reason"]["type"] for event in events).text or None,
        job=job,
        has_threads=has_threads,
    )
    usage = sum((each for _, each in charges), kit.Usage()) if charges else None
    return kit.meaning("anthropic", "", (), _answer(events), usage, details=details)


def _messages(events: list[kit.Node]) -> Iterator[kit.Message]:
    for event in events:
        if result := _result(event):
            yield result
        else:
            role = event["type"].text.partition(".")[0]
            yield from kit.turn(role, map(kit.block_text, event["content"]))


def _result(event: kit.Node) -> kit.Message | None:
    if not event["type"].text.endswith("tool_result"):
        return None
    call = event["tool_use_id"] or event["custom_tool_use_id"] or event["mcp_tool_use_id"]
    return kit.tool_result(call.text, map(kit.block_text, event["content"]))


def _answer(events: list[kit.Node]) -> Iterator[kit.Part]:
    for event in events:
        kind = event["type"].text
        if kind.endswith("tool_use"):
            yield kit.tool_call(event["name"].text, event["input"], event["id"].text)
        elif kind == "agent.message":
            yield from map(kit.block_text, event["content"])
        elif result := _result(event):
            yield result


def _usage(event: kit.Node) -> kit.Usage | None:
    """The event `session.usage` is left out, since it repeats the sum of these."""
    counts = event["model_usage"] or event["usage"]
    if not (counts and event["type"].text.startswith("span.")):
        return None
    return anthropic.usage_of(counts)


PROVIDER = Provider(
    "anthropic sessions",
    sdk_paths=(_PATH,),
    free_paths=(r"/v\d\w*/sessions/[^/]+/resources(?:/[^/]+)?$",),
    dialects=(_dialect,),
)
