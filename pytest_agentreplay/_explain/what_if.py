"""Whether a request would match with other settings, or in another cassette."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from pathlib import Path

from .._cassette.lines import Line
from .._cassette.reading import load
from .._matching.matcher import Matcher, Unmatched
from .._support.errors import AgentReplayError
from .._support.model import CallKind
from .remedies import Remedy


def under_another_name(matcher: Matcher, unmatched: Unmatched, others: list[Path]) -> Path | None:
    for path in others:
        with contextlib.suppress(AgentReplayError):
            other = matcher.afresh(load(path), matcher.settings)
            if isinstance(other.find(unmatched.sent.parsed, unmatched.key.parent), Line):
                return path
    return None


def would_match(
    real: Matcher, unmatched: Unmatched, line: Line, remedies: Sequence[Remedy]
) -> bool:
    if unmatched.kind is CallKind.WINDOW:
        return False  # No rule applies to its key.
    settings, cassette = real.settings, real.cassette
    for remedy in remedies:
        settings = settings.updated({remedy.setting: remedy.entry}, "a suggested setting")
    matcher = real.afresh(cassette, settings)
    matcher.mark_used(each for each in cassette.calls if each is not line)
    # What the test has paired up so far would be paired up again.
    for kind, new, run, old in real.renamed():
        matcher.loose.renaming.bind(run, [(kind, old)], [(kind, new)])
    today = matcher.shape(unmatched)
    return line in matcher.loose.candidates(today, unmatched.key.parent)
