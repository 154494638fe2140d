"""The words in which two texts differ. Time is linear in the texts, and the result is short."""

from __future__ import annotations

import re
from difflib import SequenceMatcher
from typing import NamedTuple

_WORD = re.compile(r"\w{1,40}(?:[-:./]\w{1,40}){0,8}|\s{1,40}|.", re.DOTALL)
_ENCODED = re.compile(
    r"data:([\w.+/-]{1,60});base64,|(?=[\w+/-]{256})(?=.{0,255}[A-Z])(?=.{0,255}[\d+/])", re.ASCII
)
_COMPARED = 1500
"""Characters that are aligned word by word, at each place where the texts part."""
_CONTEXT, _CHANGED, _MARGIN = 32, 48, 80


class Change(NamedTuple):
    """Some words and what stands in their place, with the text around them."""

    before: str
    old: str
    new: str
    after: str

    def __str__(self) -> str:
        old = f"[-{_visible(self.old)}-]" if self.old else ""
        new = f"{{+{_visible(self.new)}+}}" if self.new else ""
        return f"{one_line(self.before)}{old}{new}{one_line(self.after)}"


def excerpt(old: str, new: str, most: int = 3) -> list[str]:
    """A line for each of the first changes, as `git diff --word-diff` marks them."""
    return [str(change) for change in changes(old, new, most)]


def changes(old: str, new: str, most: int = 3) -> list[Change]:
    if is_encoded(old) and is_encoded(new):
        return [Change("", quoted(old), quoted(new), "")] if old != new else []
    found: list[Change] = []
    at_old = at_new = 0
    while len(found) < most and old[at_old:] != new[at_new:]:
        # A little before the first difference, so that its word is whole.
        same = max(0, _common_start(old[at_old:], new[at_new:]) - _MARGIN)
        at_old, at_new = at_old + same, at_new + same
        (start, end), (new_start, new_end) = _first_change(old[at_old:], new[at_new:])
        before, after = old[: at_old + start], old[at_old + end :]
        removed, added = (
            old[at_old + start : at_old + end],
            new[at_new + new_start : at_new + new_end],
        )
        at_old, at_new = at_old + end, at_new + new_end
        before = _end_of(before, _common_end(before, new[: at_new - len(added)]))
        found.append(Change(before, removed, added, _start_of(after, new[at_new:])))
    return found


def unequal_parts(old: str, new: str) -> tuple[str, str]:
    """The texts without most of what they both start and end with."""
    start = max(0, _common_start(old, new) - _MARGIN)
    end = max(0, _common_end(old[start:], new[start:]) - _MARGIN)
    return old[start : len(old) - end], new[start : len(new) - end]


def is_encoded(text: str) -> bool:
    return _ENCODED.match(text) is not None


def quoted(text: str, width: int = 60) -> str:
    if encoded := _ENCODED.match(text):
        return f"<{encoded[1] or 'base64'}, {(len(text) - encoded.end()) * 3 // 4:,} bytes>"
    return f'"{shortened(one_line(text[: width + 1]), width)}"'


def shortened(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 1] + "…"


def one_line(text: str) -> str:
    return text.replace("\n", "\\n").replace("\r", "\\r").replace("\t", "\\t")


def _first_change(old: str, new: str) -> tuple[tuple[int, int], tuple[int, int]]:
    """Its span in each text. Changes with only a few characters between them are one."""
    ours, theirs = _WORD.findall(old[:_COMPARED]), _WORD.findall(new[:_COMPARED])
    skipped = 0
    while ours[skipped : skipped + 1] == theirs[skipped : skipped + 1]:
        skipped += 1
    start = len("".join(ours[:skipped]))
    ours, theirs = ours[skipped:], theirs[skipped:]
    while max(len(old), len(new)) <= _COMPARED and ours and ours[-1:] == theirs[-1:]:
        del ours[-1], theirs[-1]
    for i, j, size in SequenceMatcher(str.isspace, ours, theirs, False).get_matching_blocks():
        is_the_end = size == 0 and max(len(old), len(new)) <= _COMPARED
        if is_the_end or len("".join(ours[i : i + size])) >= 8:
            return (start, start + len("".join(ours[:i]))), (
                start,
                start + len("".join(theirs[:j])),
            )
    # They do not meet again nearby, so all is changed up to the words that they end with.
    same = _common_end(old[start:], new[start:])
    if same < min(len(old), len(new)) - start and (
        word := re.match(r"\w+", old[len(old) - same :])
    ):
        same -= min(word.end(), 40)
    return (start, len(old) - same), (start, len(new) - same)


def _common_start(one: str, other: str) -> int:
    low, high = 0, min(len(one), len(other))
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if one[low:middle] == other[low:middle] else (low, middle - 1)
    return low


def _common_end(one: str, other: str) -> int:
    return _common_start(one[::-1], other[::-1])


def _end_of(text: str, shared: int) -> str:
    if len(text) <= min(shared, _CONTEXT):
        return text
    kept = text[len(text) - min(shared, _CONTEXT) :]
    return "…" + re.sub(r"^\S{0,12}\s", "", kept)


def _start_of(text: str, other: str) -> str:
    shared = _common_start(text[:_CONTEXT], other[:_CONTEXT])
    return text if shared == len(text) else re.sub(r"\s\w{0,12}\Z", "", text[:shared]) + "…"


def _visible(words: str) -> str:
    if len(words) > _CHANGED:
        words = f"{words[: _CHANGED - 18]}…{words[-12:]} ({len(words):,} characters)"
    return one_line(words.replace(" ", "·") if words.isspace() else words)
