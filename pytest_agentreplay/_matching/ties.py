"""The choice among lines whose requests are equal, by the fingerprints of what is not hashed.

The line that agrees best answers. A credential may be another than the recorded one, but only one
to one. Whether any other fingerprint may differ is for `leeway.py` to say. Of lines that agree
equally well, a pool's job gets the one that the same job recorded.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from .._cassette.lines import Line
from .._cassette.reading import Cassette
from .._providers.variables import PLACEHOLDER
from .._secrets.stand_ins import REDACTED, has_stand_in, is_jwt
from .._support.jobs import Job, this_job
from .fingerprints import COOKIE, CREDENTIAL, SESSION, STRONG, WORD, Sent, of_credential
from .treatment import plain, unequal

_MOST_RIVALS = 200


class Obstacle(NamedTuple):
    """Why a line with an equal request is no answer."""

    line: Line
    what: str
    rule: str
    ignore: str = ""
    """The entry of `agent_replay_ignore` that would let it pass, if there is one."""
    is_of_source: bool = False
    """Whether it is the line of a recorded function that has been edited since."""


Judge = Callable[[Line, list[str], Sent], Obstacle | None]
"""Tells whether a line is ruled out, given the names of its fingerprints that differ."""


class Ties:
    """One test's fingerprints, set against those of a cassette."""

    def __init__(self, cassette: Cassette) -> None:
        self._cassette = cassette
        self._paired: dict[tuple[object, ...], str] = {}

    def choose(self, lines: Iterable[Line], sent: Sent, judge: Judge) -> Line | Obstacle | None:
        """The first of the lines that agree best, or else what is in the way of the first."""
        best: Line | Obstacle | None = None
        fewest, rivals = (0, False), 0
        job = this_job()
        for line in lines:
            different = _differences(line, sent)
            doubtful = in_doubt(different, sent)
            obstacle = self._obstacle(line, different, sent)
            if doubtful and not obstacle:
                obstacle = judge(line, doubtful, sent)
            if obstacle:
                best = best or obstacle
                continue
            is_anothers = job is not None and self._is_of_another_job(line, job)
            if not isinstance(best, Line) or (len(different), is_anothers) < fewest:
                best, fewest = line, (len(different), is_anothers)
            rivals += 1
            if rivals > _MOST_RIVALS or not (is_anothers or self._has_rival(different, sent)):
                break
        return best

    def take(self, line: Line, sent: Sent) -> None:
        self._paired.update(self._pairs(line, sent))

    def _is_of_another_job(self, line: Line, job: Job) -> bool:
        """One that has ended will not come for its line, so the jobs are numbered otherwise now."""
        is_anothers = line.job not in ("", job.name) and job.name in self._jobs
        return is_anothers and not job.has_outlived(line.job)

    @cached_property
    def _jobs(self) -> set[str]:
        return {line.job for line in self._cassette.calls}

    def _has_rival(self, names: list[str], sent: Sent) -> bool:
        return any((name, sent.fingerprints.get(name, "")) in self._recorded for name in names)

    def _obstacle(self, line: Line, names: list[str], sent: Sent) -> Obstacle | None:
        """A credential that would stand for two, or for that of another login."""
        for side, other in self._pairs(line, sent):
            name = str(side[0])
            if self._paired.get(side, other) != other:
                rule = "Credentials may differ between runs, but only one to one."
            elif name in names and self._is_of_another_login(line, name, sent):
                rule = "Both came in answers of this cassette, so one cannot stand for the other."
            else:
                continue
            return Obstacle(line, f"another credential in {place_of(name)}", rule)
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
            if (
                name in sent.credentials
                and len(old) == STRONG
                and len(new := sent.fingerprints.get(name, "")) == STRONG
            ):
                if old != new and name not in _differences(line, sent):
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
        return {(name, plain(each, name)) for each in map(dict, distinct) for name in names}


def in_doubt(different: list[str], sent: Sent) -> list[str]:
    """Those of the differing fingerprints that must be judged. A placeholder stands for any key."""
    return [name for name in different if PLACEHOLDER not in _credential(name, sent)]


def place_of(name: str) -> str:
    """Where in a request the value of that fingerprint stands, as a report says it."""
    if name.startswith(COOKIE):
        return f"the cookie {name.removeprefix(COOKIE)}"
    places = {
        CREDENTIAL: "the query or the body",
        SESSION: "a cookie",
        "mcp-arguments": "the MCP server's arguments",
        "mcp-environment": "the MCP server's environment",
    }
    return places.get(name, f"the header {name}")


def _differences(line: Line, sent: Sent) -> list[str]:
    return unequal(line.fingerprints, sent.fingerprints, sent.settings)


def _credential(name: str, sent: Sent) -> str:
    return sent.credentials.get(name.removeprefix(f"{WORD} "), "")
