"""What each call adds to the totals of its run, and what it leaves unknown.

A call counts as running a model unless we know that it does not. An answer that the provider keeps
counts once, however often it is read.
"""

from __future__ import annotations

import enum
import re
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field, replace
from http import HTTPStatus
from typing import NamedTuple

from .._support.hosts import target_of
from .._support.model import Request, Response
from . import endpoints
from .bodies import ParsedCall
from .meaning import Job, Meaning, ToolCall, Usage
from .trajectory import Latest

_COUNTERS = re.compile(
    rb"(?:(?:prompt|input|output|completion|total)_?[tT]okens|TokenCount|billed_units|usage_info)"
    rb'"\s*:'
)
_HAS_WRITTEN = re.compile(
    rb'(?:(?:output|completion)_?[tT]okens|candidatesTokenCount)"\s*:\s*[1-9]'
)
_PROMPTS = ("messages", "prompt", "input", "inputs", "contents", "text", "query", "documents")


class Gap(enum.Enum):
    """Why a total lacks a call, and what can be done about it."""

    UNREAD = "no dialect reads it", "Add a dialect for it, with pytest_agent_replay_dialect"
    OPEN = "its response has not ended", "Read the response to its end, or close it, first"
    GIVEN_UP = "the caller gave up waiting for it", "Let the call finish"
    CUT = "its stream stopped before the count of tokens", "Read the stream to its end"
    UNFINISHED = "the end of the work that it began was never read", "Poll or read until it is done"
    NOT_ASKED = (
        "its stream reports no tokens",
        'Pass stream_options={"include_usage": True} and read the stream to its end',
    )
    UNCOUNTED = "its response reports no tokens", "Count them in a pytest_agent_replay_dialect"
    BLANK = (
        "its stream has nothing that we can read",
        "Read the stream to its end, or add a dialect with pytest_agent_replay_dialect",
    )
    LET_OUT = "it went to a live host, unread", "Take that host out of agent_replay_live_hosts"
    THREADS = "its session has other threads, which we do not read", "Give the agent no others"

    def __init__(self, cause: str, remedy: str) -> None:
        self.cause, self.remedy = cause, remedy


class Seen(NamedTuple):
    """A call, as far as it is known."""

    request: Request
    response: Response | None
    meaning: Meaning | None
    silence: Gap | None
    """Why it has no response, unless it failed before any model could run."""
    latest_messages: Latest


@dataclass(slots=True)
class Share:
    """What one call adds."""

    usage: Usage | None = None
    tool_calls: list[ToolCall] = field(default_factory=list)
    lacks_usage: Gap | None = None
    lacks_tools: Gap | None = None

    @property
    def is_billed(self) -> bool:
        """Whether it may have cost something."""
        return bool(self.usage or self.lacks_usage)


def shares(calls: Iterable[Seen]) -> list[Share]:
    """The share of each call, in their order."""
    found: list[Share] = []
    every: list[_Work] = []
    latest: dict[str, _Work] = {}
    tools = _Tools()
    for call in calls:
        share = Share()
        found.append(share)
        meaning = call.meaning
        if has_failed(call):
            continue
        if meaning is None or call.response is None:
            _note_unknown(call, share)
            continue
        job, work = meaning._details.job, None
        if job:
            if job.is_new or job.id not in latest:
                latest[job.id] = _Work()
                every.append(latest[job.id])
            work = latest[job.id]
            work.add(job, share)
        else:
            _note_answer(call, meaning, share)
        if meaning._details.has_threads:
            share.lacks_usage = share.lacks_tools = Gap.THREADS
        tools.add(meaning, work, share)
    for work in every:
        work.note_gaps()
    return found


def may_call_tools(request: Request) -> bool:
    """Whether a request to a provider, which no dialect reads, may ask for a model's reply."""
    call = ParsedCall(request, None)
    is_harmless = endpoints.runs_no_model(call.host + call.path) or _is_toolless(call)
    return _is_to_a_provider(call) and not is_harmless


def has_failed(call: Seen) -> bool:
    """Whether it ended in an error, and so cost nothing. Some providers send one with 200."""
    if call.response is None:
        return call.silence is None
    if call.response.status >= HTTPStatus.MULTIPLE_CHOICES:
        return True
    meaning = call.meaning
    if meaning is None or b'"error"' not in call.response.body:
        return False
    if meaning.usage or meaning.tool_calls or meaning.text or meaning._details.job:
        return False  # The model has run, and failed later.
    return all(event["error"].value for event in ParsedCall(call.request, call.response).events)


def _note_unknown(call: Seen, share: Share) -> None:
    parsed = ParsedCall(call.request, call.response)
    if not (call.meaning or call.silence is Gap.LET_OUT or may_run_a_model(parsed)):
        return
    share.lacks_usage = Gap.UNREAD if call.response else call.silence
    # An answer that never came has asked for no tool.
    if share.lacks_usage is not Gap.GIVEN_UP and not _is_toolless(parsed):
        share.lacks_tools = share.lacks_usage


def _is_toolless(call: ParsedCall) -> bool:
    return endpoints.calls_no_tools(call.host + call.path)


def _is_to_a_provider(call: ParsedCall) -> bool:
    agent = call.request.headers.get("user-agent", "")
    if endpoints.is_model_path(call.path) or endpoints.is_an_sdks_call(call.path, agent):
        return True
    # A cassette keeps no user agent, so there the path alone tells a stand-in on loopback.
    if not agent and endpoints.is_an_unread_api(call.path) and target_of(call.request.url).loopback:
        return True
    return endpoints.is_a_providers_api(call.host, agent)


def may_run_a_model(call: ParsedCall) -> bool:
    """Whether a call that no dialect reads may have run a model."""
    request, body = call.request, call.response.body
    if request.method != "POST" and call.response.status != HTTPStatus.SWITCHING_PROTOCOLS:
        return False
    if endpoints.runs_no_model(call.host + call.path):
        return bool(_HAS_WRITTEN.search(body))  # Something new may come below a path that we know.
    if _is_to_a_provider(call) or _COUNTERS.search(body):
        return True
    return bool(call.body["model"].text) and any(call.body[name] for name in _PROMPTS)


def _note_answer(call: Seen, meaning: Meaning, share: Share) -> None:
    details, parsed = meaning._details, ParsedCall(call.request, call.response)
    share.usage = meaning.usage
    if details.is_cut:
        share.lacks_usage = Gap.CUT
    elif meaning.usage is None:
        share.lacks_usage = _why_uncounted(parsed, meaning)
    # The path is known, but the answer is in a form that is not.
    is_blank = details.finish == "" and not (meaning.text or meaning.tool_calls or meaning.usage)
    if is_blank and not _is_toolless(parsed):
        if not parsed.events[1:]:
            share.lacks_usage = share.lacks_tools = Gap.UNREAD
        elif not parsed.events[-1]["error"].value:
            share.lacks_tools = Gap.BLANK
    elif details.finish == "tool_calls" and not meaning.tool_calls:
        share.lacks_tools = Gap.UNREAD


def _why_uncounted(call: ParsedCall, meaning: Meaning) -> Gap:
    if not call.events[1:]:
        return Gap.UNCOUNTED
    if (
        call.path.endswith("/completions")
        and not call.body["stream_options"]["include_usage"].value
    ):
        return Gap.NOT_ASKED
    return Gap.UNCOUNTED if meaning._details.finish is None else Gap.CUT


class _Work:
    """What all the calls so far have shown of one job."""

    def __init__(self) -> None:
        self._begun: list[tuple[str, Share]] = []
        self._events: dict[str, bool] = {}
        self._charged: set[str] = set()

    def add(self, job: Job, share: Share) -> None:
        self._begun += [(name, share) for name in job.begins]
        for name, is_an_end in job.events:
            self._events[name] = is_an_end or self._events.get(name, False)
        for name, usage in job.charges:
            if name not in self._charged:
                self._charged.add(name)
                share.usage = usage + (share.usage or Usage())

    def note_gaps(self) -> None:
        ends = [place for place, is_an_end in enumerate(self._events.values()) if is_an_end]
        places = {name: place for place, name in enumerate(self._events)}
        for number, (name, share) in enumerate(self._begun, 1):
            if name in places:
                is_over = bool(ends) and ends[-1] >= places[name]
            else:  # A stream that is opened late does not repeat what was sent.
                is_over = len(ends) >= number
            if not is_over:
                share.lacks_usage = share.lacks_tools = Gap.UNFINISHED
            elif not self._charged:
                share.lacks_usage = Gap.UNCOUNTED


class _Tools:
    """The tool calls so far. One that is told again stays in its place, with what is new of it."""

    def __init__(self) -> None:
        self._places: dict[Hashable, tuple[Share, int]] = {}

    def add(self, meaning: Meaning, work: _Work | None, share: Share) -> None:
        for number, tool in enumerate(meaning.tool_calls):
            key = work, tool.id or number
            earlier = self._places.get(key) if work else None
            if not earlier and tool.id in meaning._details.announced:
                earlier = self._places.get(tool.id)
            if earlier:
                owner, place = earlier
                result = owner.tool_calls[place].result if tool.result is None else tool.result
                owner.tool_calls[place] = replace(tool, result=result)
            else:
                self._places[key] = self._places[tool.id] = share, len(share.tool_calls)
                share.tool_calls.append(tool)
