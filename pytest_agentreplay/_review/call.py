"""The one view of a call, for the Python API, commands and report. Bodies are read on demand."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from http import HTTPStatus

from pluggy import HookCaller

from .._engine.kept import KeptRequest
from .._providers import prices
from .._providers.dialects import interpret
from .._providers.endpoints import is_model_path
from .._providers.meaning import Meaning, Message, ToolCall, Usage
from .._support.model import Request, Response

_FREE = ("/count_tokens", ":countTokens", "/input_tokens")
_COUNTERS = re.compile(
    rb'(?:(?:prompt|input|output|completion|total)_tokens|TokenCount|billed_units|usage_info)"\s*:'
)


@dataclass(frozen=True, repr=False)
class Call:
    """An HTTP call. What only a model call has is empty, or `None`, for any other."""

    request: Request
    """Without the credentials in its headers."""
    response: Response | None
    """`None` after a transport error, and until the response has ended."""
    replayed: bool
    phase: str
    """The id of the step that it was made in, if any."""
    _dialects: Callable[..., object]
    scripted: bool = field(default=False, kw_only=True)
    """Whether the test's script answered it."""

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
        is_built_in = isinstance(dialects, HookCaller) and len(dialects.get_hookimpls()) == 1
        sent = request.without_history() if is_built_in else request
        meaning = interpret(sent, self.response, dialects)
        return meaning and replace(meaning, messages=())

    @property
    def provider(self) -> str | None:
        return self._answer.provider if self._answer else None

    @property
    def model(self) -> str | None:
        return self._answer.model if self._answer else None

    @property
    def messages(self) -> list[Message]:
        return list(self._meaning.messages) if self._meaning else []

    @property
    def text(self) -> str:
        return self._answer.text if self._answer else ""

    @property
    def tool_calls(self) -> list[ToolCall]:
        return list(self._answer.tool_calls) if self._answer else []

    @property
    def usage(self) -> Usage | None:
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


def tool_calls_of(calls: Iterable[Call]) -> list[ToolCall]:
    return [tool_call for call in calls for tool_call in call.tool_calls]


def usage_of(calls: Iterable[Call]) -> Usage:
    return sum((call.usage for call in calls if call.usage), Usage())


def costs_of(calls: Iterable[Call]) -> list[float | None]:
    """One for each call that may have cost something."""
    return [call.cost for call in calls if call.cost is not None or is_unpriced(call)]


def is_unpriced(call: Call) -> bool:
    """Whether it may have cost something, and nobody can say how much."""
    return call.cost is None and _is_billed(call)


def cost_of(calls: Iterable[Call]) -> float | None:
    costs = costs_of(calls)
    return None if None in costs else sum(filter(None, costs), 0.0)


def _is_billed(call: Call) -> bool:
    """Also where no dialect knows the call, as for images and speech: that is not free."""
    path = call.request.url.partition("?")[0]
    if not call.response or call.response.status >= 400 or path.endswith(_FREE):
        return False
    if call.provider:
        return True
    sends = call.request.method == "POST" or call._opened_socket
    return sends and (is_model_path(path) or bool(_COUNTERS.search(call.response.body)))
