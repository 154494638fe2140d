"""Would a request match with other settings, or in another cassette? The real matcher is asked."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from difflib import SequenceMatcher
from pathlib import Path

from .._cassette.lines import Line
from .._cassette.reading import Cassette, load
from .._engine.hooks import normalize
from .._engine.session import Session
from .._matching.content import Parsed
from .._matching.matcher import Matcher, Unmatched
from .._support.errors import AgentReplayError
from .._support.settings import Settings
from .remedies import Remedy

_OTHER_CASSETTES = 20


def under_another_name(session: Session, unmatched: Unmatched) -> Path | None:
    def likeness(path: Path) -> float:
        return SequenceMatcher(None, path.stem, session.file.path.stem).quick_ratio()

    parsed = Parsed(unmatched.stable.content, unmatched.key.content_hash)
    for path in sorted(session.advice.other_names(), key=likeness, reverse=True)[:_OTHER_CASSETTES]:
        with contextlib.suppress(AgentReplayError):
            matcher = _matcher(session, load(path), session.settings)
            if isinstance(matcher.find(parsed, unmatched.key.parent), Line):
                return path
    return None


def would_match(
    session: Session, unmatched: Unmatched, line: Line, remedies: Sequence[Remedy]
) -> bool:
    if line.type == "window":
        return False  # No rule applies to its key.
    settings, cassette = session.settings, session.file.cassette
    for remedy in remedies:
        settings = settings.updated({remedy.setting: remedy.entry}, "a suggested setting")
    matcher = _matcher(session, cassette, settings)
    matcher.used.update(each for each in cassette.calls if each is not line)
    # What the test has paired up so far would be paired up again.
    for kind, new, run, old in session.matcher.renamed():
        matcher.loose.renaming.bind(run, [(kind, old)], [(kind, new)])
    today = matcher.shape(unmatched.stable)
    return matcher.loose.find(today, unmatched.key, own_key_too=True) is line


def _matcher(session: Session, cassette: Cassette, settings: Settings) -> Matcher:
    forms, hooks = session.matcher.forms, session.hooks
    matcher = Matcher(cassette, settings, forms, lambda each: normalize(hooks, settings, each))
    matcher.declared = session.matcher.declared
    return matcher
