"""The stamp of a call, by which a line is known across processes and rewrites."""

from __future__ import annotations

from collections.abc import Iterable

from .lines import Line

Stamp = tuple[str, int]


def stamp(line: Line) -> Stamp:
    """Its run, and its number in that run.

    A key would not do: a renewed call has the key of the old one, and a rewrite renumbers keys.
    """
    return line.run, line.seq


def stamps(lines: Iterable[Line]) -> set[Stamp]:
    return set(map(stamp, lines))
