"""The search for what a long text has in common with earlier ones.

It costs a few passes at the speed of C, and beyond that only as much as the text has that is new.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from .._support.hashing import sha256

_PROBE = 48
_PROBES = 24
_WORTH_COPYING = 80
_WORTH_A_PART = 240
_LONGEST_WORD = 200
_LONG_LINE = re.compile(rf"(?m)^.{{{_PROBE}}}")
_BREAK = re.compile(r"\s")


@dataclass(slots=True, eq=False)
class Known:
    """A text that the file holds. One that grows is remembered only as it last was."""

    name: str
    text: str


class Overlap(NamedTuple):
    """The stretch `[start:stop]` of a new text, which `source` has from `offset` on."""

    start: int
    stop: int
    source: Known
    offset: int


class Texts:
    """The long texts of a cassette's parts."""

    def __init__(self) -> None:
        self._names: dict[bytes, str] = {}
        self._by_place: dict[str, Known] = {}
        self._by_probe: dict[int, Known] = {}
        self._latest: Known | None = None

    def name_of(self, text: str) -> str | None:
        return self._names.get(_digest(text))

    def remember(self, name: str, text: str, place: str, overlaps: list[Overlap]) -> None:
        self._names[_digest(text)] = name
        known = Known(name, text)
        for source in {each.source: None for each in overlaps}:
            copied = sum(each.stop - each.start for each in overlaps if each.source is source)
            if copied * 2 > max(len(source.text), len(text) // 2):
                known, source.name, source.text = source, name, text
                break
        probes = [text[:_PROBE], text[-_PROBE:]]
        for start, stop in _gaps(overlaps, len(text)):
            probes += _LONG_LINE.findall(text, start, stop)
        self._by_probe.update(dict.fromkeys(map(hash, probes), known))
        self._by_place[place] = self._latest = known

    def overlaps(self, text: str, place: str) -> list[Overlap]:
        """In order. There are none unless they are worth a part."""
        ends = (self._by_probe.get(hash(end)) for end in (text[:_PROBE], text[-_PROBE:]))
        found: list[Overlap] = []
        for source in dict.fromkeys(filter(None, (self._by_place.get(place, self._latest), *ends))):
            _probe(text, source, found)
        for start, stop in list(_gaps(found, len(text))):
            found += self._by_lines(text, start, stop)
        is_worth_it = sum(each.stop - each.start for each in found) >= _WORTH_A_PART
        return sorted(found, key=_start) if is_worth_it else []

    def _by_lines(self, text: str, start: int, stop: int) -> Iterator[Overlap]:
        position = start
        while line := _LONG_LINE.search(text, position, stop):
            position = line.end()
            source = self._by_probe.get(hash(line[0]))
            if source and (offset := source.text.find(line[0])) >= 0:
                overlap = _widened(text, line.start(), source, offset, start, stop)
                if overlap:
                    yield overlap
                    position = start = overlap.stop


def _probe(text: str, source: Known, found: list[Overlap]) -> None:
    """Look for the ends and the middle of `source`, and then for those of what is left of it."""
    left = [(0, len(source.text))]
    for _ in range(_PROBES // 3):
        if not left:
            return
        low, high = left.pop(0)
        if high - low < _WORTH_COPYING:
            continue
        for offset in low, high - _PROBE, (low + high - _PROBE) // 2:
            if overlap := _find(text, source, offset, found):
                found.append(overlap)
                end = overlap.offset + overlap.stop - overlap.start
                left += (low, overlap.offset), (end, high)
                break


def _find(text: str, source: Known, offset: int, found: list[Overlap]) -> Overlap | None:
    probe = source.text[offset : offset + _PROBE]
    for start, stop in _gaps(found, len(text)):
        at = text.find(probe, start, stop)
        if at >= 0 and (overlap := _widened(text, at, source, offset, start, stop)):
            return overlap
    return None


def _widened(text: str, at: int, source: Known, offset: int, low: int, high: int) -> Overlap | None:
    """All that is equal around `at`, in whole words, so that a search finds every word."""
    theirs = source.text
    stop = at + _equal(text, at, theirs, offset, min(high - at, len(theirs) - offset), 1)
    start = at - _equal(text, at, theirs, offset, min(at - low, offset), -1)
    if stop < len(text):
        stop -= _to_a_break(text[max(stop - _LONGEST_WORD, start) : stop + 1][::-1])
    if start > 0:
        start += _to_a_break(text[start - 1 : min(start + _LONGEST_WORD, stop)])
    is_worth_it = stop - start >= _WORTH_COPYING
    return Overlap(start, stop, source, offset + start - at) if is_worth_it else None


def _to_a_break(text: str) -> int:
    """`text` begins with the character beyond an overlap, and goes on into it."""
    found = _BREAK.search(text)
    return max(found.start() - 1, 0) if found else 0


def _equal(ours: str, at: int, theirs: str, offset: int, most: int, direction: int) -> int:
    """How many characters are equal from these two positions on, forwards or backwards."""
    done, step = 0, 64
    while step and done < most:
        step = min(step, most - done)
        shift = done if direction > 0 else -done - step
        if theirs.startswith(ours[at + shift : at + shift + step], offset + shift):
            done, step = done + step, step * 2
        else:
            most, step = done + step - 1, step // 2
    return done


def _gaps(overlaps: list[Overlap], length: int) -> Iterator[tuple[int, int]]:
    done = 0
    for overlap in sorted(overlaps, key=_start):
        if overlap.start > done:
            yield done, overlap.start
        done = overlap.stop
    if done < length:
        yield done, length


def _start(overlap: Overlap) -> int:
    return overlap.start


def _digest(text: str) -> bytes:
    return sha256(text.encode()).digest()
