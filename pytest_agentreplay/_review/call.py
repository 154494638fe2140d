"""The one view of a call, for the Python API, commands and report. Bodies are read on demand."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from http import HTTPStatus

from pluggy import HookCaller

from .._cassette.lines import Line
from .._engine.kept import KeptRequest
from .._providers import prices
from .._providers.dialects import interpret
from .._providers.meaning import Meaning, Message, ToolCall, Usage
from .._providers.shares import Gap, Seen, Share, shares
from .._support.model import Request, Response


@dataclass(frozen=True, repr=False)
class Call:
    """An HTTP call. What only a model call has is empty, or `None`, for any other."""

    request: Request
    """Without the credentials in its headers."""
    response: Response | None
    """`None` after a transport error, and until the response has ended."""
    replayed: bool
    """Whether the cassette answered it."""
    phase: str
    """The id of the step that it was made in, if any."""
    _dialects: Callable[..., object]
    scripted: bool = field(default=False, kw_only=True)
    """Whether the test's script answered it."""
    _line: Line | None = field(default=None, kw_only=True)

    def __repr__(self) -> str:
        # Failed assertions print this, and a query or a body may hold a secret.
        host = self.request.url.partition("?")[0].partition("//")[2].partition("/")[0]
        status = self.response.status if self.response else "no response"
        how = "scripted" if self.scripted else "replayed" if self.replayed else "live"
        return f"<Call {self.request.method} {host.rpartition('@')[2]}: {status}, {how}>"

    @cached_property
    def _meaning(self) -> Meaning | None:
        return interpret(self.request, self.response, self._dialects)

    @cached_property
    def _answer(self) -> Meaning | None:
        """Without the conversation, if that is long. Reading it for each turn would take long."""
        request, dialects = self.request, self._dialects
        if not isinstance(request, KeptRequest):
            return self._meaning
        sent = request.without_history() if self._has_only_built_in_dialects else request
        meaning = interpret(sent, self.response, dialects)
        return meaning and replace(meaning, messages=())

    @property
    def _silence(self) -> Gap | None:
        return silence_of(self._line) if self._line else None

    @property
    def _seen(self) -> Seen:
        return Seen(self.request, self.response, self._answer, self._silence, self._latest_messages)

    def _latest_messages(self, count: int) -> Sequence[Message]:
        if not (isinstance(self.request, KeptRequest) and self._has_only_built_in_dialects):
            return self.messages
        meaning = interpret(self.request.without_history(count), None, self._dialects)
        return meaning.messages if meaning else ()

    @property
    def _has_only_built_in_dialects(self) -> bool:
        return isinstance(self._dialects, HookCaller) and len(self._dialects.get_hookimpls()) == 1

    @property
    def provider(self) -> str | None:
        """The company behind a known host. On any other host, the one whose API is spoken."""
        return self._answer.provider if self._answer else None

    @property
    def model(self) -> str | None:
        return self._answer.model if self._answer else None

    @property
    def messages(self) -> list[Message]:
        """The conversation that was sent, system prompt first."""
        return list(self._meaning.messages) if self._meaning else []

    @property
    def text(self) -> str:
        """The model's answer, without its reasoning."""
        return self._answer.text if self._answer else ""

    @property
    def tool_calls(self) -> list[ToolCall]:
        return list(self._answer.tool_calls) if self._answer else []

    @property
    def usage(self) -> Usage | None:
        """The tokens, or `None` if the response reports none."""
        return self._answer.usage if self._answer else None

    @cached_property
    def cost(self) -> float | None:
        """Dollars, as stated or at today's list price. `None` if they cannot be worked out."""
        if self.scripted:
            return 0.0
        meaning = self._answer
        return prices.cost(meaning, self.request.url, self.response) if meaning else None

    @property
    def _opened_socket(self) -> bool:
        return self.response is not None and self.response.status == HTTPStatus.SWITCHING_PROTOCOLS


def silence_of(line: Line) -> Gap | None:
    """Why its call may lack a response, though a model has run for it."""
    if not line.at:
        return Gap.OPEN
    return Gap.GIVEN_UP if line.error is None or line.error.kind == "read_timeout" else None


def shares_of(calls: Iterable[Call]) -> list[Share]:
    """What each adds to the totals of them all."""
    return shares(call._seen for call in calls)


def tool_calls_of(calls: Iterable[Call]) -> list[ToolCall]:
    """Their tool calls, as far as those are known."""
    return [tool_call for share in shares_of(calls) for tool_call in share.tool_calls]


def usage_of(calls: Iterable[Call]) -> Usage:
    """Their tokens, as far as those are known."""
    return sum((share.usage for share in shares_of(calls) if share.usage), Usage())


def uncounted_in(calls: Iterable[Call]) -> int:
    """How many have tokens that `usage_of` lacks."""
    return sum(share.lacks_usage is not None for share in shares_of(calls))


def costs_of(calls: Sequence[Call]) -> list[float | None]:
    """The dollars of each call that may have cost something. `None` where they are unknown."""
    billed = (pair for pair in zip(calls, shares_of(calls), strict=True) if pair[1].is_billed)
    return [
        None if share.lacks_usage and not call.scripted else call.cost for call, share in billed
    ]


def is_unpriced(call: Call) -> bool:
    """Whether it may have cost something, and nobody can say how much."""
    return None in costs_of([call])


def cost_of(calls: Sequence[Call]) -> float | None:
    costs = costs_of(calls)
    return None if None in costs else sum(filter(None, costs), 0.0)
