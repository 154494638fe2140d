"""The changes in what a request has beside its content: headers, cookies, a function's source.

A line has only fingerprints of these, so a change names the place and cannot show the values.
"""

from __future__ import annotations

from collections.abc import Iterator

from msgspec.structs import replace

from .._cassette.lines import Line, Unstored
from .._cassette.migration import tells_of_header
from .._matching.fingerprints import COOKIE, PORT, PROPERTIES, SESSION, STRONG, USER, WORD
from .._matching.treatment import (
    Treatment,
    counts,
    fingerprints_of,
    header_of,
    is_ignored,
    plain,
    renamed_in,
    treatment_of,
    unequal,
)
from .change import Change
from .rules import Rules

_NAMES = {
    PORT: "port",
    USER: "user name",
    WORD: "credential",
    SESSION: "login cookie",
    "mcp-arguments": "the MCP server's arguments",
    "mcp-environment": "the MCP server's environment",
}


def changes(old: Line, new: Line, rules: Rules) -> Iterator[Change]:
    old, new = (replace(each, fingerprints=fingerprints_of(each)) for each in (old, new))
    names = unequal(old.fingerprints, new.fingerprints, rules.settings)
    names = [name for name in names if _would_miss(name, old, new, rules)]
    for name in [*names, *_unpaired_credentials(old, new, rules)]:
        yield Change(_place(name), _shown(name, old), _shown(name, new))


def _would_miss(name: str, old: Line, new: Line, rules: Rules) -> bool:
    """As in a replay, but with only the new line to tell where a value came from."""
    now, treatment = new.fingerprints, treatment_of(name, rules.settings)
    if name == PROPERTIES or treatment is Treatment.CREDENTIAL:
        return False  # Schemas are compared themselves, and credentials are paired.
    if not counts(name, old, now, rules.settings):
        return False
    if name not in now:
        # The new line may be of an older release, or have a key in the place of a word.
        if name.startswith(WORD):
            return header_of(name) not in now and Unstored.HEADERS not in new.unstored
        return tells_of_header(new, name)
    pairs = renamed_in(name, old, now[name])
    return pairs is None or any(rules.refused(old, pairs[0], new, pairs[1]))


def _unpaired_credentials(old: Line, new: Line, rules: Rules) -> Iterator[str]:
    """The generated ones that do not stand for each other one to one."""
    for name, then in old.fingerprints.items():
        now = new.fingerprints.get(name, "")
        is_a_credential = treatment_of(name, rules.settings) is Treatment.CREDENTIAL
        if is_a_credential and len(then) == len(now) == STRONG:
            refused = rules.refused(old, [(name, then)], new, [(name, now)])
            if not is_ignored(name, rules.settings) and any(refused):
                yield name


def _place(name: str) -> str:
    if name.startswith(COOKIE):
        return f"cookie {name.removeprefix(COOKIE)}"
    if name in _NAMES:
        return _NAMES[name]
    header = header_of(name)
    return f"headers.{header}" if header else name.removeprefix(":")


def _shown(name: str, line: Line) -> str:
    if name in line.headers:
        return line.headers[name]
    fingerprint = plain(line.fingerprints, name)
    return f"<fingerprint {fingerprint}>" if fingerprint and name != PORT else fingerprint
