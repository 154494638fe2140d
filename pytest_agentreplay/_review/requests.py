"""The changes between two recorded requests. All of each is compared, its history too."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from .._explain.conversations import Past, Turn
from .._explain.differences import Difference, Kind, between
from .._explain.values import in_short
from .._matching.fingerprints import order_of_properties
from .._matching.walk import Walker
from .._support.jsonpath import JsonPath, format_path
from .._support.model import Content
from .._wire.history import FIELDS, SYSTEM_FIELDS
from . import display, fingerprints
from .change import Change, Topic, readable
from .recorded import RecordedCall
from .rules import Rules

_CONVERSATIONS = 16
"""That may go on side by side."""
_TEXTS = ("content", "text", "output", "message", "input", "prompt", *SYSTEM_FIELDS)
"""The keys under which a message has its words."""
_ROLES = {"developer": "system", "model": "assistant", "function_call_output": "tool"}


class Found(NamedTuple):
    """How two requests differ."""

    of_settings: list[Change]
    of_conversation: list[Change]
    in_the_past: int
    """The number of changes in turns that an earlier call has sent just so."""


class Requests:
    """The requests of two recordings. It takes them in order, and compares each turn once."""

    def __init__(self, rules: Rules, issued: Mapping[str, str]) -> None:
        """`issued` has the new recording's id for each that a provider gave in the old one."""
        self._rules = rules
        self._reissuer = Walker[None](lambda text, found: issued.get(text, text))
        self._pasts: deque[Past] = deque(maxlen=_CONVERSATIONS)
        self._refused: set[tuple[str, str]] = set()

    def compare(self, old: RecordedCall, new: RecordedCall) -> Found:
        assert old.content
        assert new.content
        sent = _without_headers(self._reissuer.content(old.content)[0])
        then, now = self._rules.shapes(old.line, sent, new.line, _without_headers(new.content))
        turn = self._turn(old, then.content, new, now.content)
        settings = [*fingerprints.changes(old.line, new.line, self._rules)]
        settings += _of_properties(then.content.body, now.content.body)
        conversation = []
        is_a_chat = bool(new.meaning and new.meaning.messages)
        for each in turn.latest:
            if (
                is_a_chat
                and each.in_body
                and each.path
                and each.path[0] in (*FIELDS, *SYSTEM_FIELDS)
            ):
                conversation.append(_of_a_message(each, now.content.body))
            else:
                settings.append(Change.of(each, Topic.REQUESTS))
        refused = dict.fromkeys(self._rules.refused(old.line, then.values, new.line, now.values))
        known = sum(pair in self._refused for pair in refused)
        for pair in refused:
            if pair not in self._refused:
                settings.append(_of_values(*pair, old.content, new.content))
        self._refused.update(refused)
        return Found(settings, conversation, turn.past.count + known)

    def _turn(self, old: RecordedCall, then: Content, new: RecordedCall, now: Content) -> Turn:
        pasts = (each for each in self._pasts if each.leads_to_old(then) and each.leads_to_new(now))
        turn = Turn(then, now, next(pasts, Past()), partial(self._rules.sift, old.line, new.line))
        if past := turn.as_past():
            if turn.past in self._pasts:
                self._pasts.remove(turn.past)
            self._pasts.appendleft(past)
        return turn


def _without_headers(content: Content) -> Content:
    """Those that an older release spelt out are compared with the fingerprints."""
    kept = {name: value for name, value in content.headers.items() if name == "content-type"}
    return replace(content, headers=kept)


def _of_a_message(difference: Difference, body: Any) -> Change:
    """The words of a message go by its role. Anything else in it goes by its path."""
    path = difference.path
    is_whole = len(path) == 2 and path[0] in FIELDS
    if is_whole and difference.kind in (Kind.ADDED, Kind.REMOVED):
        message = difference.new if difference.kind is Kind.ADDED else difference.old
        words = readable(_words_of(message))
        texts = ("", words) if difference.kind is Kind.ADDED else (words, "")
        return Change(_role_of(message) or difference.where, *texts)
    if not (difference.is_of_text and path[-1] in _TEXTS):
        return Change.of(difference, Topic.REQUESTS)
    if path[0] in SYSTEM_FIELDS:
        return Change.of(difference, Topic.REQUESTS, "system")
    if len(path) == 1:
        return Change.of(difference, Topic.REQUESTS, "user")
    return Change.of(difference, Topic.REQUESTS, _role_of(body[path[0]][path[1]]))


def _role_of(message: Any) -> str:
    match message:
        case {"content": [{"type": "tool_result"}, *_]}:
            return "tool"
        case {"role": str(role)} | {"type": str(role)}:
            return _ROLES.get(role, role)
    return ""


def _words_of(message: Any) -> str:
    """Its text if that is all that it holds, and else all of it."""
    if not isinstance(message, dict):
        return display.as_json(message)
    held = {name: value for name, value in message.items() if value and name != "role"}
    match list(held.values()):
        case [str(text)]:
            return text
        case [[{"text": str(text), **rest}]] if rest.keys() <= {"type"} and text:
            return text
    return display.as_json(held or message)


def _of_values(old: str, new: str, then: Content, now: Content) -> Change:
    """For two masked values that cannot stand for each other."""
    start = old[:8] if len(old) == 32 else old  # An id may be spelt with dashes, or cut short.
    differences = between(then, now)
    places = (it.where for it in differences if start in str(it.old) and new[:8] in str(it.new))
    return Change(next(places, "a volatile value"), in_short(old), in_short(new))


def _of_properties(old: Any, new: Any) -> Iterator[Change]:
    """A model follows the order of a schema's properties, which equal JSON need not share."""
    if order_of_properties(old) == order_of_properties(new):
        return
    orders: dict[frozenset[str], list[list[str]]] = {}
    for _, names in _properties_in(old, ()):
        orders.setdefault(frozenset(names), []).append(names)
    for path, names in _properties_in(new, ()):
        earlier = orders.get(frozenset(names))
        before = earlier.pop(0) if earlier else names
        if before != names:
            yield Change(f"order of {format_path(path)}", ", ".join(before), ", ".join(names))


def _properties_in(value: Any, path: JsonPath) -> Iterator[tuple[JsonPath, list[str]]]:
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from _properties_in(item, (*path, index))
    elif isinstance(value, dict):
        if path[-1:] == ("properties",):
            yield path, list(value)
        for name in sorted(value):
            if path or name not in FIELDS:
                yield from _properties_in(value[name], (*path, name))
