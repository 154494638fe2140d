"""What a run without keys lacks, and what a borrowed answer therefore keeps from its old line.

Replay lets an endpoint, a region, a cloud project and a credential be unset. That is no drift, so
the new line must still answer on a machine that has them.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from msgspec import structs

from .._cassette.lines import Line, Volatile
from .._matching.fingerprints import CREDENTIAL, PORT, WORD, Sent
from .._matching.matcher import Matcher, Unmatched
from .._matching.treatment import Treatment, treatment_of
from .._providers.variables import users_value
from .._secrets.looks import is_a_dummy
from .._support.model import Content
from .._wire.canonical import content_hash, encode


def completed(
    call: Unmatched, line: Line, matcher: Matcher, *, with_credentials: bool
) -> tuple[Unmatched, Volatile]:
    """The call as the machine that recorded `line` would send it, and that machine's values."""
    today, recorded = call.stored.content, matcher.cassette.content(line)
    assert recorded
    then, fingerprints = line.volatile or Volatile(), dict(call.sent.fingerprints)
    content = matcher.loose.locations.restored(today, recorded)
    kept = Volatile(port=call.sent.parsed.port, stand_ins=list(then.stand_ins))
    kept.env = {name: value for name, value in then.env.items() if not users_value(name)}
    if content.url != today.url:
        kept.port = then.port
        _copy([PORT], line, fingerprints)
    kept.parameters = _lacking_parameters(call, then)
    content = replace(content, query=content.query | kept.parameters)
    kept.secrets = [each for each in then.secrets if _is_in_the_address(each, content)]
    if with_credentials:
        _copy(_lacking_credentials(call.sent, line, matcher), line, fingerprints)

    key = call.key
    if content != today:
        key = matcher.key_instead(key, content_hash(content))
    stored = structs.replace(call.stored, content=content)
    sent = structs.replace(call.sent, fingerprints=fingerprints)
    return structs.replace(call, key=key, stored=stored, sent=sent), kept


def _copy(names: Iterable[str], line: Line, fingerprints: dict[str, str]) -> None:
    """Make these fingerprints the line's. One that the line does not have is removed."""
    for name in names:
        if name in line.fingerprints:
            fingerprints[name] = line.fingerprints[name]
        else:
            fingerprints.pop(name, None)


def _lacking_parameters(call: Unmatched, then: Volatile) -> dict[str, str]:
    """The recorded keys of the query, where today's has none or only a dummy."""
    query = call.sent.parsed.content.query
    return {
        name: stand_in
        for name, stand_in in then.parameters.items()
        if is_a_dummy(str(query.get(name) or ""))
    }


def _lacking_credentials(sent: Sent, line: Line, matcher: Matcher) -> Iterable[str]:
    """The fingerprints of each credential that is absent or a dummy, where replay allows that."""
    for name in {**line.fingerprints, **sent.fingerprints}:
        is_a_credential = treatment_of(name, sent.settings) is Treatment.CREDENTIAL
        has_a_dummy = name in sent.credentials and is_a_dummy(sent.credentials[name])
        if is_a_credential and (has_a_dummy or name not in sent.fingerprints):
            names = [name, WORD if name == CREDENTIAL else f"{WORD} {name}"]
            if matcher.lets_differ(line, names, sent):
                yield from names


def _is_in_the_address(stand_in: str, content: Content) -> bool:
    return stand_in.encode() in encode([content.url, content.query])
