"""`check --prompt-cache`, which tells the breaks of the prompt cache once for each cause."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from pathlib import Path

from .._explain.prompt_cache.breaks import CacheBreak, cache_breaks, saving_of
from .._providers.totals import unread_among
from .._review.findings import Finding
from .._review.reading import read
from .._secrets.secrets import Secrets
from .._support.figures import counted

_MOST_NAMED = 3


def breaks_in(path: Path, secrets: Secrets) -> tuple[list[CacheBreak], list[Finding]]:
    """The breaks of a cassette, and a finding if it has calls that may hide more."""
    calls = read(path, secrets).calls
    seen = [call._seen for call in calls]
    breaks = cache_breaks(seen, (call.content and call.content.body for call in calls))
    if unread := unread_among(seen):
        return breaks, [Finding(path, None, "unread", f"its use of the prompt cache {unread}")]
    return breaks, []


def by_cause(cassettes: Iterable[tuple[Path, list[CacheBreak]]]) -> list[Finding]:
    """The costliest first. Each is told by its first case."""
    causes: dict[Hashable, list[tuple[Path, CacheBreak]]] = {}
    for path, breaks in cassettes:
        for each in breaks:
            causes.setdefault(each.cause, []).append((path, each))
    ranked = sorted(causes.values(), key=lambda cases: -sum(each.tokens for _, each in cases))
    return [Finding(cases[0][0], None, "prompt-cache", _told(cases)) for cases in ranked]


def _told(cases: list[tuple[Path, CacheBreak]]) -> str:
    lines = [repr(cases[0][1])]
    if cases[1:]:
        paths = list(dict.fromkeys(path for path, _ in cases))
        extent = f"{counted(len(cases), 'call')} in {counted(len(paths), 'cassette')}"
        lines.append(f"  {extent} do so. {saving_of([each for _, each in cases])}")
        lines += [f"    {path}" for path in paths[1 : 1 + _MOST_NAMED]]
        if more := paths[1 + _MOST_NAMED :]:
            lines.append(f"    and {len(more)} more")
    return "\n".join(lines)
