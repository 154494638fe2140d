"""The history that each request repeats, told apart from the messages that it adds."""

from __future__ import annotations

import json
from collections import deque
from collections.abc import Hashable
from dataclasses import dataclass, replace
from itertools import compress
from operator import is_not
from typing import Any

from .._cassette.lines import Line
from .._cassette.requests import request_of
from .._providers.dialects import interpret
from .._providers.dialects import pytest_agent_replay_dialect as built_in_dialects
from .._providers.meaning import Meaning, Message
from .._support.model import Content, Response
from .._wire.canonical import encode
from .._wire.history import history_of

_LONG = 16


@dataclass(slots=True)
class _Sent:
    """A request's history, apart from the rest of it."""

    field: str
    items: list[Any]
    rest: Content
    start: Meaning | None = None
    """What it means with only its first item, which shows the messages that `rest` adds."""


class History:
    """The conversations of a cassette so far. It takes the calls in order."""

    def __init__(self, dialects: Any) -> None:
        self._dialects = dialects
        # Ours read a history item by item. A user's dialect need not.
        self._may_skip = dialects is built_in_dialects or len(dialects.get_hookimpls()) == 1
        self._recent: deque[tuple[_Sent, Meaning]] = deque(maxlen=32)
        self._seen: set[tuple[Hashable, Hashable]] = set()

    def read(
        self, line: Line, content: Content | None, response: Response | None
    ) -> tuple[Meaning | None, tuple[Message, ...]]:
        """What the call means, and its new messages."""
        if content is None or line.kind.is_code:
            return None, ()
        port = line.volatile.port if line.volatile else 0
        sent = _taken_apart(content) if self._may_skip else None
        meaning, known = self._continued(sent, port, response) if sent else (None, 0)
        if meaning is None:
            meaning = interpret(request_of(content, port), response, self._dialects)
        if meaning is None:
            return None, ()
        if sent:
            self._recent.appendleft((sent, meaning))
        return meaning, self._new(meaning, known)

    def _continued(
        self, sent: _Sent, port: int, response: Response | None
    ) -> tuple[Meaning | None, int]:
        """The meaning of a call that goes on from a recent one, and how many messages that had.

        The dialect then needs only its first item and its new ones.
        """

        def meaning_of(items: list[Any], response: Response | None) -> Meaning | None:
            content = replace(sent.rest, body={**sent.rest.body, sent.field: items})
            return interpret(request_of(content, port), response, self._dialects)

        start = meaning_of(sent.items[:1], None)
        if start is None:
            return None, 0
        sent.start = start
        for earlier, theirs in self._recent:
            is_alike = earlier.start and earlier.start.messages == start.messages
            if is_alike and earlier.rest.url == sent.rest.url and _begins(sent, earlier):
                ours = meaning_of(sent.items[:1] + sent.items[len(earlier.items) :], response)
                if ours and ours.messages[: len(start.messages)] == start.messages:
                    messages = theirs.messages + ours.messages[len(start.messages) :]
                    return replace(ours, messages=messages), len(theirs.messages)
                break
        return None, 0

    def _new(self, meaning: Meaning, known: int) -> tuple[Message, ...]:
        """The messages that are no history. One is, if it has followed the same message before.

        What comes after the model's last turn is the question, and always counts as new.
        """
        messages = meaning.messages
        question = len(messages)
        while question and messages[question - 1].role not in ("assistant", "system"):
            question -= 1
        start = min(known, question)
        previous = _identity(messages[start - 1]) if start else None
        new, pairs = [], []
        for index, message in enumerate(messages[start:], start):
            current = _identity(message)
            pairs.append((previous, current))
            previous = current
            if index >= question or pairs[-1] not in self._seen:
                new.append(message)
        answer = Message("assistant", meaning.text, meaning.tool_calls)
        self._seen.update([*pairs, (previous, _identity(answer))])
        return tuple(new)


def _taken_apart(content: Content) -> _Sent | None:
    field, items = history_of(content.body)
    if len(items) < _LONG:
        return None
    return _Sent(field, items, replace(content, body={**content.body, field: None}))


def _begins(sent: _Sent, earlier: _Sent) -> bool:
    """Items that are not the very same objects are compared as JSON, where 1 is not `true`."""
    ours, theirs = sent.items, earlier.items
    others = compress(zip(ours, theirs, strict=False), map(is_not, ours, theirs))
    return len(ours) >= len(theirs) and all(encode(one) == encode(other) for one, other in others)


def _identity(message: Message) -> Hashable:
    tools = tuple(
        (tool.name, json.dumps(tool.arguments, sort_keys=True, default=str))
        for tool in message.tool_calls
    )
    return message.role, message.text.strip(), tools
