"""The one word diff: short excerpts for messages, and whole marked texts for the report."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from typing import Any, NamedTuple

from .._support.hashing import sha256
from .._wire.media import described, type_of

# These three are slow to compile, so `re` does that when they are first used.
_UNSPACED = "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff]"
"""Scripts without spaces between their words, in which each character counts as a word."""
_LETTER = rf"[^\W{_UNSPACED[1:]}"
_WORD = rf"(?s){_LETTER}{{1,40}}(?:[-:./]{_LETTER}{{1,40}}){{0,8}}|\s{{1,40}}|."
_ENCODED = re.compile(
    r"data:([\w.+/-]{1,60});base64,|(?=[\w+/-]{256})(?=.{0,255}[A-Z])(?=.{0,255}[\d+/])", re.ASCII
)
_MEDIA = (
    r"(?a)(?:data:([\w.+/-]{1,60});base64,)?"
    r"(?:<replay:media:[\w.+/:-]{1,200}>|(?<![\w+/-])[\w+/-]{256,}={0,2})"
)
_COMPARED = 1500
"""Characters that are aligned word by word, at each place where the texts part."""
_SENTENCE = re.compile(r"[^\n.,。\uff0c]*[\n.,。\uff0c]|[^\n.,。\uff0c]+")
_MOST_SENTENCES, _MOST_MARKED = 5000, 200
"""These keep marking quick. Past them, a whole stretch counts as changed."""
MOST_EDITS = 60
"""That are told apart in one text. All that follows them counts as one more."""
_CONTEXT, _CHANGED, _MARGIN = 32, 48, 80


class Change(NamedTuple):
    """Some words and what stands in their place, with the text around them."""

    before: str
    old: str
    new: str
    after: str

    def __str__(self) -> str:
        return self.marked()

    def marked(self, *, whole: bool = False) -> str:
        """As `git diff --word-diff` marks it."""
        old = f"[-{_visible(self.old, whole)}-]" if self.old else ""
        new = f"{{+{_visible(self.new, whole)}+}}" if self.new else ""
        return f"{one_line(self.before)}{old}{new}{one_line(self.after)}"


def changes(old: str, new: str, most: int = 3) -> list[Change]:
    """The first edits."""
    return all_changes(old, new, most)[:most]


def all_changes(old: str, new: str, most: int = MOST_EDITS) -> list[Change]:
    """Edits that cover all that differs. After `most` of them, the rest is one more."""
    if is_encoded(old) and is_encoded(new):
        return [Change("", quoted(old), quoted(new), "")] if old != new else []
    found = []
    for gone, come in _changed(old, new, most):
        before = _end_of(old[: gone.start], _common_end(old[: gone.start], new[: come.start]))
        after = _start_of(old[gone.stop :], new[come.stop :])
        found.append(Change(before, old[gone], new[come], after))
    return found


def marked(old: str, new: str) -> tuple[list[str], list[str]]:
    """Each text whole, in pieces that take turns: kept, changed, kept..."""
    before: list[str] = []
    after: list[str] = []
    # Sentences are aligned first, so that the texts meet again after a long insertion.
    ours, theirs, done, kept = _SENTENCE.findall(old), _SENTENCE.findall(new), 0, ""
    for run, new_run in unequal_runs(ours, theirs, _MOST_SENTENCES**2):
        kept, done = kept + "".join(ours[done : run.start]), run.stop
        one, other = "".join(ours[i] for i in run), "".join(theirs[j] for j in new_run)
        at = 0
        for gone, come in _changed(one, other, _MOST_MARKED):
            before += kept + one[at : gone.start], one[gone]
            after += before[-2], other[come]
            at, kept = gone.stop, ""
        kept += one[at:]
    kept += "".join(ours[done:])
    return [*before, kept], [*after, kept]


def unequal_runs(old: Sequence[Any], new: Sequence[Any], most: int) -> list[tuple[range, range]]:
    """The runs that stand in each other's place. Just one, past `most` pairs of items to align."""
    start = common_start(old, new)
    end = _common_end(old[start:], new[start:])
    gone, come = range(start, len(old) - end), range(start, len(new) - end)
    if len(gone) * len(come) > most:
        return [(gone, come)]
    opcodes = SequenceMatcher(None, old[start : gone.stop], new[start : come.stop]).get_opcodes()
    return [(gone[a:b], come[c:d]) for tag, a, b, c, d in opcodes if tag != "equal"]


def unequal_parts(old: str, new: str) -> tuple[str, str]:
    """The texts without most of what they both start and end with."""
    start = max(0, common_start(old, new) - _MARGIN)
    end = max(0, _common_end(old[start:], new[start:]) - _MARGIN)
    return old[start : len(old) - end], new[start : len(new) - end]


def is_encoded(text: str) -> bool:
    return bool(_ENCODED.match(text) or described(text))


def without_media(text: str) -> str:
    """With the type, the size and a short hash in the place of each image or other encoded file."""

    def description(match: re.Match[str]) -> str:
        data = match[0].rpartition(",")[2]
        if not (match[1] or is_encoded(data)):
            return match[0]
        size = len(data.rstrip("=")) * 3 // 4
        kind, size = described(data) or (match[1] or type_of(data) or "base64", size)
        return f"<{kind}, {size:,} bytes, {short_hash(match[0].encode())}>"

    return re.sub(_MEDIA, description, text) if len(text) > 80 else text


def short_hash(data: bytes) -> str:
    """It tells apart two things that are too large to show."""
    return sha256(data).hexdigest()[:8]


def quoted(text: str, width: int = 60) -> str:
    if media := described(text):
        return "<{}, {:,} bytes>".format(*media)
    if encoded := _ENCODED.match(text):
        return f"<{encoded[1] or 'base64'}, {(len(text) - encoded.end()) * 3 // 4:,} bytes>"
    return f'"{shortened(one_line(text[: width + 1]), width)}"'


def shortened(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 1] + "…"


def one_line(text: str) -> str:
    return text.replace("\n", "\\n").replace("\r", "\\r").replace("\t", "\\t")


def _changed(old: str, new: str, most: int) -> Iterator[tuple[slice, slice]]:
    """The place of each change in both texts. All after the first `most` count as one."""
    at_old = at_new = 0
    for _ in range(most):
        if old[at_old:] == new[at_new:]:
            return
        # A little before the first difference, so that its word is whole.
        same = max(0, common_start(old[at_old:], new[at_new:]) - _MARGIN)
        at_old, at_new = at_old + same, at_new + same
        start, old_end, new_end = _first_change(old[at_old:], new[at_new:])
        yield slice(at_old + start, at_old + old_end), slice(at_new + start, at_new + new_end)
        at_old, at_new = at_old + old_end, at_new + new_end
    if old[at_old:] != new[at_new:]:
        end = _common_end(old[at_old:], new[at_new:])
        yield slice(at_old, len(old) - end), slice(at_new, len(new) - end)


def _first_change(old: str, new: str) -> tuple[int, int, int]:
    """Its start, and its end in each text. Changes that lie a few characters apart are one."""
    ours, theirs = re.findall(_WORD, old[:_COMPARED]), re.findall(_WORD, new[:_COMPARED])
    skipped = 0
    while ours[skipped : skipped + 1] == theirs[skipped : skipped + 1]:
        skipped += 1
    start = len("".join(ours[:skipped]))
    ours, theirs = ours[skipped:], theirs[skipped:]
    if len(ours) > 12 and ours[1:13] == theirs[1:13]:  # One word for another needs no aligning.
        return start, start + len(ours[0]), start + len(theirs[0])
    # Nor does a column of numbers, which would be slow to align, since its other words repeat.
    is_a_column = len(ours) > 100 and ours[1:3] == theirs[1:3]
    if is_a_column and sum(map(str.__eq__, ours[:100], theirs[:100])) >= 70:
        return start, start + len(ours[0]), start + len(theirs[0])
    while max(len(old), len(new)) <= _COMPARED and ours and ours[-1:] == theirs[-1:]:
        del ours[-1], theirs[-1]
    for i, j, size in SequenceMatcher(str.isspace, ours, theirs, False).get_matching_blocks():
        is_the_end = size == 0 and max(len(old), len(new)) <= _COMPARED
        kept = "".join(ours[i : i + size])
        if is_the_end or len(kept) >= 8 or (2 * size >= max(i, j) and re.search(_UNSPACED, kept)):
            return start, start + len("".join(ours[:i])), start + len("".join(theirs[:j]))
    # They do not meet again nearby, so all is changed up to the words that they end with.
    same = _common_end(old[start:], new[start:])
    if same < min(len(old), len(new)) - start and (
        word := re.match(f"{_LETTER}+", old[len(old) - same :])
    ):
        same -= min(word.end(), 40)
    return start, len(old) - same, len(new) - same


def common_start(one: Sequence[Any], other: Sequence[Any]) -> int:
    low, high = 0, min(len(one), len(other))
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if one[low:middle] == other[low:middle] else (low, middle - 1)
    return low


def _common_end(one: Sequence[Any], other: Sequence[Any]) -> int:
    return common_start(one[::-1], other[::-1])


def _end_of(text: str, shared: int) -> str:
    if len(text) <= min(shared, _CONTEXT):
        return text
    kept = text[len(text) - min(shared, _CONTEXT) :]
    return "…" + re.sub(r"^\S{0,12}\s", "", kept)


def _start_of(text: str, other: str) -> str:
    shared = common_start(text[:_CONTEXT], other[:_CONTEXT])
    return text if shared == len(text) else re.sub(r"\s\w{0,12}\Z", "", text[:shared]) + "…"


def _visible(words: str, whole: bool) -> str:
    if len(words) > _CHANGED and not whole:
        words = f"{words[: _CHANGED - 18]}…{words[-12:]} ({len(words):,} characters)"
    return one_line(words.replace(" ", "·") if words.isspace() else words)
