"""Matching by wildcards, for a line that an older release wrote without all that counts today.

Such a line cannot tell whether today's request differs in what it lacks, so that is let pass. All
that it does have is matched as in any other line.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from .._cassette.lines import Line, Unstored
from .._cassette.migration import tells_of_header
from .._secrets.looks import is_a_dummy, is_credential
from .._secrets.names import AMBIGUOUS_PARAMETERS, OAUTH_1, is_credential_field
from .._secrets.secrets import Secrets, is_in_a_secrets_variable
from .._secrets.stand_ins import REDACTED, digest, has_stand_in
from .._support.model import Content
from . import unknowns
from .attributes import with_attributes_of
from .loose import LooseMatcher
from .shapes import VALUE_MASK, Shape
from .volatile.renaming import PATTERN, PLACE, Pairs, Value
from .walk import Walker

_PORT_MASK = "<replay:port>"
_STAND_BY = re.compile(r"(?i)dummy|fake|change.?me|^sk-")
"""Words for a key that is not at hand."""


class Wildcards:
    """Today's request, as it is compared with the lines that have wildcards."""

    def __init__(
        self,
        today: Content,
        headers: Mapping[str, str],
        shape_of: Callable[[Content], Shape],
        loose: LooseMatcher,
        secrets: Secrets,
    ) -> None:
        """`today` is in its stored form, and `headers` are those of it that are matched."""
        self._today = today
        self._headers = headers
        self._shape_of = shape_of
        self._shape = shape_of(today)
        self._loose = loose
        self._secrets = secrets

    def pairs(self, line: Line) -> Pairs | None:
        """`None` unless the line differs from today's request only in its wildcards."""
        recorded = self._loose.recorded(line)
        if recorded is None or recorded.outline != self._shape.outline:
            return None
        content = self._loose.cassette.content(line)
        assert content
        hidden: list[str] = []
        then, now = content, self._today
        if Unstored.HEADERS in line.unstored:
            now = _without_new_headers(now, then, line)
            hidden += self._headers.values()
        if Unstored.SECRETS in line.unstored:
            then, now = _without_oauth(then), _without_keys(now, then, hidden)
        if Unstored.ATTRIBUTES in line.unstored:
            now = replace(now, body=with_attributes_of(then.body, now.body))
        if then is not content:
            recorded = self._loose.as_recorded(then, line.run)
        if Unstored.SECRETS in line.unstored and recorded.has_bare_words:
            return self._filled(line, recorded, self._shape_of(_with_bare_words(now)), hidden)
        today = self._shape if now == self._today else self._shape_of(now)
        is_alike = self._loose.is_alike(line, recorded, today)
        return (recorded.values, today.values) if is_alike else None

    def _filled(self, line: Line, recorded: Shape, today: Shape, hidden: list[str]) -> Pairs | None:
        """The pairs, if today has a secret wherever the line has the bare word for one."""
        holes = f"{REDACTED}|{VALUE_MASK.pattern}"
        filled = unknowns.fill(recorded.content, holes, today.content)
        if filled is None and self._loose.times.agree(line, recorded.times, today.times):
            filled = unknowns.fill(recorded.timeless.content, holes, today.timeless.content)
        if filled is None:
            return None
        theirs, ours = iter(recorded.values), iter(today.values)
        pairs: Pairs = [], []
        for hole, text in filled:
            values = [next(ours, ("", "")) for _ in VALUE_MASK.findall(text)]
            if hole == REDACTED:
                if not self._may_be_secret(text, line):
                    return None
                continue
            old = next(theirs, ("", ""))
            if text == hole:
                new = values[0]
            elif hole == _PORT_MASK and (ports := _hidden_ports(line, old, text, hidden)):
                old, new = ports
            else:
                return None
            pairs[0].append(old)
            pairs[1].append(new)
        return pairs

    def _may_be_secret(self, text: str, line: Line) -> bool:
        marks = (
            (each.removeprefix(REDACTED) for each in line.volatile.secrets) if line.volatile else ()
        )
        if digest(text).startswith(tuple(marks)):
            self._secrets.declare(text)  # The recording machine knew it for one.
            return True
        return _may_be_a_key(VALUE_MASK.sub(REDACTED, text))


def _hidden_ports(
    line: Line, old: Value, new: str, hidden: Sequence[str]
) -> tuple[Value, Value] | None:
    """A number that stands in a wildcard may be any number, and so it may where it is a port."""
    recorded = line.volatile.places.get(old[1]) if line.volatile and old[0] == PLACE else None
    if recorded and new in hidden and new.isdecimal():
        return (PATTERN, recorded[0]), (PATTERN, new)
    return None


def _may_be_a_key(text: str) -> bool:
    if is_a_dummy(text) or is_in_a_secrets_variable(text):
        return True
    is_one_word = " " not in text
    return is_one_word and bool(has_stand_in(text) or is_credential(text) or _STAND_BY.search(text))


def _with_bare_words(now: Content) -> Content:
    """A field such as `api_key` was hidden whatever it held."""

    def hidden(name: str, value: object) -> object:
        return REDACTED if value and isinstance(value, str) and is_credential_field(name) else value

    return Walker[None](lambda text, found: text, hidden).content(now)[0]


def _without_new_headers(now: Content, then: Content, line: Line) -> Content:
    """Those that later lines of its cassette have in their keys."""
    names = [name for name in now.headers if name in then.headers or tells_of_header(line, name)]
    return replace(now, headers={name: now.headers[name] for name in names})


def _without_keys(now: Content, then: Content, hidden: list[str]) -> Content:
    """The parameters that the line lacks, and that may have been taken for keys."""
    query = dict(now.query)
    for name, value in now.query.items():
        is_lacking = name not in then.query and name.lower() in AMBIGUOUS_PARAMETERS
        if is_lacking and (".googleapis.com" in then.url or _may_be_a_key(str(value))):
            hidden.append(str(query.pop(name)))
    return replace(now, query=query)


def _without_oauth(then: Content) -> Content:
    """Its nonce and its time are others in each call, and today's request has neither."""
    is_form = then.kind == "form" and isinstance(then.body, dict) and "oauth_signature" in then.body
    if not is_form and OAUTH_1.isdisjoint(then.query):
        return then
    query = {name: value for name, value in then.query.items() if name not in OAUTH_1}
    body = (
        {k: value for k, value in then.body.items() if k not in OAUTH_1} if is_form else then.body
    )
    return replace(then, query=query, body=body)
