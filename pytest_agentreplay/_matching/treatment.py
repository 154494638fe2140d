"""The comparison of a line's fingerprints with another request's. A replay and a review share it.

It goes by fingerprints alone. A replay has the values too, and `leeway.py` adds what those tell.
"""

from __future__ import annotations

import enum
from collections.abc import Mapping
from urllib.parse import unquote

from .._cassette.lines import Line, Unstored
from .._support.jsonpath import Wildcard
from .._support.settings import Settings
from .fingerprints import (
    COOKIE,
    CREDENTIAL,
    SESSION,
    STRONG,
    USER,
    WORD,
    holds_a_credential,
    is_noise,
    of_value,
)
from .marks import SOURCE, VERSION
from .volatile.renaming import Pairs, Value


class Treatment(enum.Enum):
    """When two fingerprints of one name may differ."""

    OWN = enum.auto()
    """It is of no header, but of a port or a function's source, say, and has a rule of its own."""
    CREDENTIAL = enum.auto()
    """It may be another in each run, but only one to one."""
    NOISE = enum.auto()
    VALUE = enum.auto()
    """It is matched, with its volatile values renamed."""


def treatment_of(name: str, settings: Settings) -> Treatment:
    if name.startswith(":"):
        return Treatment.CREDENTIAL if name in (CREDENTIAL, SESSION) else Treatment.OWN
    if name in settings.match_headers or name.startswith(COOKIE):
        return Treatment.VALUE
    if holds_a_credential(name):
        return Treatment.CREDENTIAL
    return Treatment.NOISE if is_noise(name) else Treatment.VALUE


def unequal(then: Mapping[str, str], now: Mapping[str, str], settings: Settings) -> list[str]:
    """The names of the fingerprints that differ, less those that the settings ignore."""
    if then == now:
        return []
    names = (name for name in {**then, **now} if plain(then, name) != plain(now, name))
    return [name for name in names if not is_ignored(name, settings)]


def counts(name: str, line: Line, now: Mapping[str, str], settings: Settings) -> bool:
    """Whether it matters that this fingerprint differs, unless its value explains that."""
    from .._cassette.migration import tells_of_header

    then = line.fingerprints.get(name, "")
    if name == SOURCE and now.get(name, "").startswith(VERSION):
        return True  # Also where the line has none: the user has said that the function is another.
    if not then and Unstored.HEADERS in line.unstored and not tells_of_header(line, name):
        return False
    if name.startswith(f"{WORD} "):
        # A word stands for a key that this machine lacks, unless the recorded call had none.
        return bool(then) or header_of(name) not in line.fingerprints
    match treatment_of(name, settings):
        case Treatment.OWN:
            return bool(then) and name in now
        case Treatment.CREDENTIAL:
            return len(then) == STRONG
        case Treatment.VALUE:
            return bool(then) or tells_of_header(line, name)
    return False  # It was not known to be noise when the line was written.


def renamed_in(name: str, line: Line, now: str) -> Pairs | None:
    """The volatile values of a header, then and `now`. `None` if it differs in more than those."""
    old, new = line.fingerprints.get(name, "").split(" ")[1:], now.split(" ")[1:]
    if not (name in line.fingerprints and new):
        return None
    if not old:  # An older line does not tell whether its header had such values.
        return ([], []) if Unstored.SOME_HEADERS in line.unstored else None
    return (_values(old[1:]), _values(new[1:])) if old[0] == new[0] else None


def fingerprints_of(line: Line) -> dict[str, str]:
    """Also for the headers that an older release spelt out."""
    spelt_out = {name: of_value(it) for name, it in line.headers.items() if name != "content-type"}
    return spelt_out | line.fingerprints


def plain(fingerprints: Mapping[str, str], name: str) -> str:
    """One of them, without the volatile values that may follow it."""
    return fingerprints.get(name, "").partition(" ")[0]


def header_of(name: str) -> str:
    """The header that a fingerprint stands for, or for a part of. Empty if there is none."""
    if name == SESSION or name.startswith(COOKIE):
        return "cookie"
    if name == USER:
        return "authorization"
    name = name.removeprefix(f"{WORD} ")
    return "" if name.startswith(":") else name


def is_ignored(name: str, settings: Settings) -> bool:
    for path in settings.ignore:
        if isinstance(path, tuple) and len(path) > 1 and path[0] == "headers":
            header = header_of(name)
            if header and (
                path[1] is Wildcard.ONE or str(path[1]).lower() in (header, name.lower())
            ):
                return True
    return False


def _values(spelt: list[str]) -> list[Value]:
    parts = (each.partition(":") for each in spelt)
    return [(kind, unquote(value)) for kind, _, value in parts]
