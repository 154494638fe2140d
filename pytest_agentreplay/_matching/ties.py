"""The choice among lines whose requests are equal, by the fingerprints of what is not hashed.

Most fingerprints only break ties. Some can also rule a line out: a header that the user has named,
a fixed port, a plain word, and a credential that would stand for two or is of another login.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, lru_cache
from itertools import islice
from typing import Any, NamedTuple

from .._cassette.lines import Line
from .._cassette.reading import Cassette
from .._providers.endpoints import is_model_path
from .._secrets.looks import is_a_dummy, is_credential
from .._secrets.names import is_secret_header
from .._secrets.secrets import is_in_a_secrets_variable
from .._secrets.spellings import credentials_in
from .._secrets.stand_ins import REDACTED, digest, fingerprint, has_stand_in, is_jwt
from .._support.jsonpath import Wildcard
from .._support.settings import Settings
from .._wire.canonical import encode
from .content import Parsed
from .headers import (
    MCP_ARGUMENTS,
    MCP_ENVIRONMENT,
    STRONG,
    fingerprint_of,
    in_cookies,
    of_credential,
    user_in,
    with_fingerprints,
)

PORT, PROPERTIES, CREDENTIAL = ":port", ":properties", ":credential"
SESSION, SETTINGS, USER, WORD = ":session", ":cookies", ":user", ":word"
_PLACES = {CREDENTIAL: "the query or the body", SESSION: "a cookie"}
_WITH_SCHEMAS = frozenset(
    """tools functions response_format text format generationConfig toolConfig output_config
    output_format""".split()
)
_MOST_RIVALS = 200


class Sent(NamedTuple):
    """A request of today, with its fingerprints and the settings that it is sent under."""

    parsed: Parsed
    fingerprints: dict[str, str]
    settings: Settings
    others: dict[str, str]
    """The credentials that are not a whole header, by the names of their fingerprints."""


class Obstacle(NamedTuple):
    """Why a line with an equal request is no answer."""

    line: Line
    what: str
    rule: str


class Ties:
    """One test's fingerprints, set against those of a cassette."""

    def __init__(self, cassette: Cassette, is_fixed: Callable[[int], bool]) -> None:
        self.notices: set[str] = set()
        self._cassette = cassette
        self._is_fixed = is_fixed
        self._paired: dict[tuple[object, ...], str] = {}
        self._last_agreement: object = None
        """Most calls have the fingerprints of the one before, which need no second look."""

    def of(self, parsed: Parsed, settings: Settings) -> Sent:
        headers, body = parsed.headers, parsed.content.body
        found = {
            name: mark
            for name in with_fingerprints(tuple(headers), settings.match_headers)
            if (mark := fingerprint_of(name, headers[name]))
        }
        if parsed.credentials and (credential := max(parsed.credentials, key=len)):
            found[CREDENTIAL] = of_credential(credential)[:2]  # So short, it only breaks ties.
        others = {CREDENTIAL: parsed.key} if parsed.key else {}
        if parsed.key and _is_a_word(parsed.key):
            found[WORD] = fingerprint(parsed.key)
        if user := user_in(parsed.headers.get("authorization", "")):
            found[USER] = user
        if "cookie" in parsed.headers and _goes_by_cookies(parsed):
            session, chosen = in_cookies(parsed.headers["cookie"])
            others |= {SESSION: session} if session else {}
            found |= {SETTINGS: chosen} if chosen else {}
        for name, value in others.items():
            found[name] = of_credential(value)
        if parsed.port and self._is_fixed(parsed.port):
            found[PORT] = str(parsed.port)
        if type(body) is dict and not parsed.kind.is_code and not _WITH_SCHEMAS.isdisjoint(body):
            fields = [body[name] for name in sorted(_WITH_SCHEMAS.intersection(body))]
            if order := _order_of_properties(encode(fields)):
                found[PROPERTIES] = order
        return Sent(parsed, found, settings, others)

    def is_best(self, line: Line, sent: Sent) -> bool:
        """Whether the line may answer, and no other could agree better."""
        if self._is_as_before(line, sent):
            return True
        different = self._differences(line, sent)
        return not (self._obstacle(line, different, sent) or self._has_rival(different, sent))

    def choose(self, lines: Iterable[Line], sent: Sent) -> Line | Obstacle | None:
        """The first of the lines that agree best, or else what is in the way of the first."""
        best: Line | Obstacle | None = None
        fewest, rivals = 0, 0
        for line in lines:
            different = self._differences(line, sent)
            if obstacle := self._obstacle(line, different, sent):
                best = best or obstacle
                continue
            if not isinstance(best, Line) or len(different) < fewest:
                best, fewest = line, len(different)
            if not self._has_rival(different, sent) or (rivals := rivals + 1) > _MOST_RIVALS:
                break
        return best

    def take(self, line: Line, sent: Sent) -> None:
        if self._is_as_before(line, sent):
            return
        if line.fingerprints == sent.fingerprints:
            self._last_agreement = _agreement(line, sent)
        self._paired.update(self._pairs(line, sent))
        for name in self._differences(line, sent):
            if name == PROPERTIES and name in sent.fingerprints and name in line.fingerprints:
                self.notices.add(
                    "the properties of a schema are in another order than when they were recorded. "
                    "Models follow that order, so consider recording again"
                )
            elif name in (MCP_ARGUMENTS, MCP_ENVIRONMENT):
                what = "other arguments" if name == MCP_ARGUMENTS else "another environment"
                self.notices.add(
                    f"an MCP server was started with {what} than in the recording. If that can "
                    f"change its answers, add {name} to agent_replay_match_headers"
                )
            elif name == SETTINGS and name in sent.fingerprints and name in line.fingerprints:
                self.notices.add(
                    "a cookie differs from the recording. If it can change the answer, add cookie "
                    "to agent_replay_match_headers"
                )
            elif name[0] != ":" and not _is_a_credential(name, sent.parsed.headers.get(name)):
                self.notices.add(
                    f"the header {name} differs from the recording. If it can change the answer, "
                    "add it to agent_replay_match_headers"
                )

    def _is_as_before(self, line: Line, sent: Sent) -> bool:
        return line.fingerprints == sent.fingerprints and (
            not line.fingerprints or _agreement(line, sent) == self._last_agreement
        )

    def _has_rival(self, names: list[str], sent: Sent) -> bool:
        return any((name, sent.fingerprints.get(name, "")) in self._recorded for name in names)

    def _differences(self, line: Line, sent: Sent) -> list[str]:
        recorded = line.fingerprints
        if recorded == sent.fingerprints or line.v == 1:
            return []
        ignored = {
            path[1] if isinstance(path[1], Wildcard) else str(path[1]).lower()
            for path in sent.settings.ignore
            if isinstance(path, tuple) and len(path) > 1 and path[0] == "headers"
        }
        return [
            name
            for name in recorded | sent.fingerprints
            if recorded.get(name) != sent.fingerprints.get(name) and not _is_ignored(name, ignored)
        ]

    def _obstacle(self, line: Line, names: list[str], sent: Sent) -> Obstacle | None:
        for name in names:
            if name in sent.settings.match_headers:
                rule = "That header is matched, since agent_replay_match_headers names it."
                return Obstacle(line, f"another value of the header {name}", rule)
        if PORT in names and PORT in sent.fingerprints and PORT in line.fingerprints:
            rule = "Only a port that the system handed out, or that this process bound, may differ."
            return Obstacle(
                line,
                f"port {sent.fingerprints[PORT]} in the place of {line.fingerprints[PORT]}",
                rule,
            )
        if WORD in names and WORD in sent.fingerprints and WORD in line.fingerprints:
            rule = "A plain word is no credential, whatever its field is called."
            return Obstacle(line, "another word where a credential would stand", rule)
        for side, other in self._pairs(line, sent):
            name = str(side[0])
            if self._paired.get(side, other) != other:
                rule = "Credentials may differ between runs, but only one to one."
            elif name in names and self._is_of_another_login(line, name, sent):
                rule = "Both came in answers of this cassette, so one cannot stand for the other."
            else:
                continue
            place = _PLACES.get(name, f"the header {name}")
            return Obstacle(line, f"another credential in {place}", rule)
        return None

    def _is_of_another_login(self, line: Line, name: str, sent: Sent) -> bool:
        """Equal logins that race in threads may get each other's tokens, so those may swap."""
        if not has_stand_in(_credential(name, sent)):
            return False
        old, new = (self._logins.get((line.run, each.fingerprints[name])) for each in (line, sent))
        return None not in (old, new) and old != new

    @cached_property
    def _logins(self) -> dict[tuple[str, str], object]:
        """By its run and fingerprint, the request whose answer first gave a stand-in."""
        return {
            (line.run, of_credential(stand_in)): (line.key.content_hash, line.fingerprints)
            for line in self._cassette.calls
            if line.key and line.volatile
            for stand_in in line.volatile.stand_ins
        }

    def _pairs(self, line: Line, sent: Sent) -> Iterator[tuple[tuple[object, ...], str]]:
        """A dummy stands for any key, and so does a JWT that the code may have made just now."""
        for name, old in line.fingerprints.items():
            if len(old) == STRONG and len(new := sent.fingerprints.get(name, "")) == STRONG:
                if old != new and name not in self._differences(line, sent):
                    continue
                token = _credential(name, sent)
                if name == SESSION and line.overlaps is not None:
                    continue  # A server may renew it while the next call is being sent.
                if REDACTED in token or not is_jwt(token):
                    place = name, line.run, *sent.parsed.content.url.split("/", 3)[2:3]
                    yield from [((*place, "recorded", old), new), ((*place, "today", new), old)]

    @cached_property
    def _recorded(self) -> set[tuple[str, str]]:
        """Each fingerprint that some line has. An empty one stands for a line that lacks it."""
        distinct = {tuple(line.fingerprints.items()) for line in self._cassette.calls}
        names = list(islice({name for each in distinct for name, _ in each}, _MOST_RIVALS))
        return {(name, each.get(name, "")) for each in map(dict, distinct) for name in names}


def _agreement(line: Line, sent: Sent) -> object:
    """All that decides how equal fingerprints pair up."""
    return line.fingerprints, line.run, line.overlaps is None, sent.parsed.content.url


def _credential(name: str, sent: Sent) -> str:
    return sent.others.get(name) or sent.parsed.headers[name].rpartition(" ")[2]


def _is_a_credential(name: str, value: str | None) -> bool:
    """`x-routing-key: orders` is none."""
    if not is_secret_header(name):
        return False
    return not value or name == "cookie" or is_a_dummy(value) or bool(credentials_in(name, value))


def _is_a_word(value: str) -> bool:
    return not (
        is_credential(value)
        or is_a_dummy(value)
        or has_stand_in(value)
        or is_in_a_secrets_variable(value)
    )


def _goes_by_cookies(parsed: Parsed) -> bool:
    """An API that is called with a key sets cookies too."""
    if is_model_path(parsed.content.url):
        return False
    return not any(is_secret_header(name) and name != "cookie" for name in parsed.headers)


def _is_ignored(name: str, headers: set[Wildcard | str]) -> bool:
    name = "cookie" if name in (SESSION, SETTINGS) else name
    return name[0] != ":" and not headers.isdisjoint([name, Wildcard.ONE])


@lru_cache(maxsize=32)
def _order_of_properties(fields: bytes) -> str:
    orders: list[list[str]] = []

    def note(found: dict[str, Any]) -> dict[str, Any]:
        if isinstance(properties := found.get("properties"), dict) and len(properties) > 1:
            orders.append(list(properties))
        return found

    if b'"properties"' in fields:
        json.loads(fields, object_hook=note, parse_int=str)
    return digest(repr(sorted(orders)))[:6] if orders else ""
