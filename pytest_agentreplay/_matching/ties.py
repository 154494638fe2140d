"""The choice among lines whose requests are equal, by the fingerprints of what is not hashed.

Most fingerprints only break ties. Some can also rule a line out: a header that the user has named,
a fixed port, a plain word, and a credential that would stand for two or is of another login.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from .._cassette.lines import Line, Unstored
from .._cassette.reading import Cassette
from .._secrets.looks import is_a_dummy
from .._secrets.names import is_secret_header
from .._secrets.spellings import credentials_in
from .._secrets.stand_ins import REDACTED, has_stand_in, is_jwt
from .._support.jsonpath import Wildcard
from .fingerprints import (
    CREDENTIAL,
    PORT,
    PROPERTIES,
    SESSION,
    SETTINGS,
    STRONG,
    WORD,
    Sent,
    of_credential,
)
from .headers import MCP_ARGUMENTS, MCP_ENVIRONMENT

_PLACES = {CREDENTIAL: "the query or the body", SESSION: "a cookie"}
_MOST_RIVALS = 200


class Obstacle(NamedTuple):
    """Why a line with an equal request is no answer."""

    line: Line
    what: str
    rule: str


class Ties:
    """One test's fingerprints, set against those of a cassette."""

    def __init__(self, cassette: Cassette) -> None:
        self.notices: set[str] = set()
        self._cassette = cassette
        self._paired: dict[tuple[object, ...], str] = {}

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

    def _has_rival(self, names: list[str], sent: Sent) -> bool:
        return any((name, sent.fingerprints.get(name, "")) in self._recorded for name in names)

    def _differences(self, line: Line, sent: Sent) -> list[str]:
        recorded = line.fingerprints
        if recorded == sent.fingerprints or Unstored.HEADERS in line.unstored:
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
        for name in names:
            if name in sent.parsed.marks and name in line.fingerprints:
                return Obstacle(line, f"another {name[1:]}", "That can change what it gives.")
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
            for line in reversed(self._cassette.calls)
            if line.volatile
            for stand_in in line.volatile.stand_ins
        }

    def _pairs(self, line: Line, sent: Sent) -> Iterator[tuple[tuple[object, ...], str]]:
        """A dummy stands for any key, and so does a JWT that the code may have made just now."""
        for name, old in line.fingerprints.items():
            if len(old) == STRONG and len(new := sent.fingerprints.get(name, "")) == STRONG:
                if old != new and name not in self._differences(line, sent):
                    continue
                if name == SESSION and line.overlaps is not None:
                    continue  # A server may renew it while the next call is being sent.
                token = _credential(name, sent)
                if not token.startswith("eyJ") or REDACTED in token or not is_jwt(token):
                    place = name, line.run, *sent.parsed.content.url.split("/", 3)[2:3]
                    yield from [((*place, "recorded", old), new), ((*place, "today", new), old)]

    @cached_property
    def _recorded(self) -> set[tuple[str, str]]:
        """Each fingerprint that some line has. An empty one stands for a line that lacks it."""
        distinct = {tuple(line.fingerprints.items()) for line in self._cassette.calls}
        names = list(islice({name for each in distinct for name, _ in each}, _MOST_RIVALS))
        return {(name, each.get(name, "")) for each in map(dict, distinct) for name in names}


def _credential(name: str, sent: Sent) -> str:
    return sent.others.get(name) or sent.parsed.headers[name].rpartition(" ")[2]


def _is_a_credential(name: str, value: str | None) -> bool:
    """`x-routing-key: orders` is none."""
    if not is_secret_header(name):
        return False
    return not value or name == "cookie" or is_a_dummy(value) or bool(credentials_in(name, value))


def _is_ignored(name: str, headers: set[Wildcard | str]) -> bool:
    name = "cookie" if name in (SESSION, SETTINGS) else name
    return name[0] != ":" and not headers.isdisjoint([name, Wildcard.ONE])
