"""The leeway of a fingerprint: whether today's may differ from a line's, and if not, why not.

A value may differ only where we know where it came from, or where an older line cannot tell.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import replace

from msgspec import structs

from .._cassette.lines import Line
from .._secrets.looks import is_a_dummy
from .._secrets.names import cookies_in, is_named_as_secret
from .._support.settings import Settings
from .fingerprints import (
    COOKIE,
    PORT,
    PROPERTIES,
    USER,
    WORD,
    Sent,
    has_a_known_origin,
    holds_a_credential,
    of_credential,
    order_of_properties,
)
from .headers import VolatileHeaders
from .marks import SOURCE, VERSION
from .shapes import Shape
from .surroundings import Surroundings
from .ties import Obstacle, place_of
from .treatment import Treatment, counts, header_of, treatment_of
from .volatile.renaming import ID, Pairs

_Verdict = tuple[str, str] | None
"""What the request has, and the rule that this breaks. `None` lets it pass."""
_OF_WORDS = "A credential that the code spells out is matched, and so is a user's name."


class Leeway:
    """The judge of the fingerprints in which a line and today's request differ."""

    def __init__(
        self, around: Surroundings, shapes: Callable[[Line, Sent], tuple[Shape | None, Shape]]
    ) -> None:
        """`shapes` gives those of a line and of today's request."""
        self._around = around
        self._shapes = shapes
        self._volatile: VolatileHeaders | None = None

    def as_stored(self, sent: Sent) -> tuple[Sent, list[str]]:
        """With the fingerprints that a new line has, and the generated ids that those name."""
        fingerprints, ids = dict(sent.fingerprints), []
        for name, value in sent.values.items():
            fingerprints[name], values = self._headers(sent.settings).fingerprint(name, value)
            ids += [each for kind, each in values if kind == ID]
        return structs.replace(sent, fingerprints=fingerprints), ids

    def judge(self, line: Line, names: list[str], sent: Sent) -> Obstacle | Pairs:
        """What rules the line out, or else the volatile values that its headers would rename."""
        self._around.secrets.up_to_date()
        renamed: Pairs = [], []
        for name in names:
            verdict = self._verdict(line, name, sent, renamed)
            if verdict and not self._is_dropped_by_a_hook(header_of(name), sent):
                ignore = name if name.startswith(COOKIE) else header_of(name)
                return Obstacle(line, *verdict, _path_of(ignore), name.startswith(SOURCE))
        return renamed

    def _verdict(self, line: Line, name: str, sent: Sent, renamed: Pairs) -> _Verdict:
        if name == PROPERTIES:
            return self._of_properties(line, sent)
        if not counts(name, line, sent.fingerprints, sent.settings):
            return None
        if name.startswith(f"{WORD} "):
            return self._of_a_word(line, name, sent)
        treatment = treatment_of(name, sent.settings)
        if treatment is Treatment.VALUE:
            return self._of_a_value(line, name, sent, renamed)
        if treatment is Treatment.CREDENTIAL:
            return _of_a_credential(line.fingerprints[name], name)
        return _in_words(name, line.fingerprints.get(name, ""), sent.fingerprints[name])

    def _of_a_value(self, line: Line, name: str, sent: Sent, renamed: Pairs) -> _Verdict:
        place, value = place_of(name), sent.values.get(name)
        rule = "Every header and cookie is matched, unless it is known to be noise."
        if name.startswith("mcp-"):
            rule = "They can change what the server answers."
        if name not in line.fingerprints:
            return f"{place}, which that call had not", rule
        if name.startswith(COOKIE):  # Also one that an answer has set today.
            value = dict(cookies_in(sent.parsed.headers.get("cookie", ""))).get(name[len(COOKIE) :])
        if value is None:
            return f"nothing in the place of {place}", rule
        if pairs := self._headers(sent.settings).pairs(line, name, value):
            renamed[0].extend(pairs[0])
            renamed[1].extend(pairs[1])
            return None
        if name.startswith((COOKIE, "mcp-")) or holds_a_credential(name):
            return f"another value of {place}", rule
        return f"another value of {place}: {self._around.secrets.redact(value)!r:.80}", rule

    def _of_a_word(self, line: Line, name: str, sent: Sent) -> _Verdict:
        """For a credential in a header that the code spells out, then or today."""
        then, header, rule = line.fingerprints.get(name), header_of(name), _OF_WORDS
        value = sent.credentials.get(header, "")
        if not then:
            verdict = f"{place_of(header)}, which that call had not", rule
            return None if is_a_dummy(value) else verdict
        is_a_password = len(then) == 2
        if has_a_known_origin(value or "\0", self._around.machine.replayed):
            return None
        if is_a_password and is_a_dummy(value):
            return None
        return f"another credential in {place_of(header)}", rule

    def _of_properties(self, line: Line, sent: Sent) -> _Verdict:
        """The requests themselves are compared, since a rule may have left a schema out."""
        recorded, today = self._shapes(line, sent)
        then = order_of_properties(recorded.content.body) if recorded else None
        if then == order_of_properties(today.content.body):
            return None
        return "the properties of a schema in another order", "Models follow that order."

    def _is_dropped_by_a_hook(self, header: str, sent: Sent) -> bool:
        if not header:
            return False
        content = replace(sent.parsed.content, headers={header: "", **sent.parsed.headers})
        self._around.normalize(sent.settings, content)
        return header not in content.headers

    def _headers(self, settings: Settings) -> VolatileHeaders:
        if self._volatile is None or self._volatile.settings is not settings:
            self._volatile = VolatileHeaders(settings, self._around)
        return self._volatile


def _in_words(name: str, then: str, now: str) -> _Verdict:
    """For a fingerprint that is of no header, and that no value can explain."""
    if name == SOURCE and now.startswith(VERSION):
        return "another version", "The function's version has changed"
    if name.startswith(SOURCE):
        part = name.removeprefix(f"{SOURCE} of ")
        where = "" if part == name else f" in {part}"
        return "a function's source changed", f"The function's source has changed{where}"
    if name == PORT:
        rule = "A port may differ only if this process or one of its children has bound it."
        return f"port {now} in the place of {then}", rule
    if name == USER:
        return "another user's name", _OF_WORDS
    if name == WORD:
        return "another word where a credential would stand", _OF_WORDS
    return f"another {name[1:]}", "That can change what it gives."


def _of_a_credential(recorded: str, name: str) -> _Verdict:
    """A generated one may be another today, unless this machine has the recorded one at hand."""
    for variable, value in os.environ.items():
        if is_named_as_secret(variable) and of_credential(value.strip()) == recorded:
            rule = f"{variable} holds the recorded one, so no other stands for it."
            return f"another credential in {place_of(name)}, or none", rule
    return None


def _path_of(header: str) -> str:
    """The entry of `agent_replay_ignore` that leaves it out."""
    if not header:
        return ""
    return f'headers["{header}"]' if header.startswith(COOKIE) else f"headers.{header}"
