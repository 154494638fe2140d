"""Whether a request would match with other settings or another root, or in another cassette."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath

from msgspec import structs

from .._cassette.lines import Line
from .._cassette.reading import load
from .._matching.matcher import Matcher, Unmatched
from .._matching.volatile.places import ROOT
from .._matching.volatile.roots import under_root
from .._support.errors import AgentReplayError
from .._support.model import CallKind
from .._wire.canonical import content_hash
from .remedies import Remedy


def under_another_name(matcher: Matcher, unmatched: Unmatched, others: list[Path]) -> Path | None:
    for path in others:
        with contextlib.suppress(AgentReplayError):
            other = matcher.afresh(load(path), matcher.settings)
            if isinstance(other.find(unmatched.sent.parsed, unmatched.key.parent), Line):
                return path
    return None


def under_another_root(matcher: Matcher, unmatched: Unmatched, line: Line) -> Path | None:
    """The folder that was the root on the machine that recorded the line, if today's is another."""
    recorded = line.volatile.places.get(ROOT) if line.volatile else None
    if not recorded:
        return None
    name = PureWindowsPath(recorded[0]).name  # It takes either separator.
    root, parsed = Path(matcher.around.machine.folders().root), unmatched.sent.parsed
    for folder in matcher.cassette.path.parents if name != root.name else ():
        # A checkout may have any name, but a folder within it has the same on every machine.
        if folder.name != name and folder not in root.parents:
            continue
        content = under_root(parsed.content, str(folder))
        moved = structs.replace(parsed, content=content, hash=content_hash(content))
        if content is not parsed.content and matcher.would_find([line], moved, line.key.parent):
            return folder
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
