"""A request's shape: what is left when today's rules have taken out what may differ.

The same rules are applied to today's request and to the recorded ones, so a new rule needs no
new recording.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

from .._secrets.stand_ins import REDACTED, stand_ins_in
from .._support.generated import GeneratedIds, Ids
from .._support.model import Content, Edit, apply_edits, without_overlaps
from .._support.settings import Settings
from .._wire.canonical import canonical, content_hash, encode
from .clock import masks as time_masks
from .clock.masks import Time
from .surroundings import Normalize
from .volatile import temporary
from .volatile.ids import mentions
from .volatile.literals import in_a_models_name, spans, spellings
from .volatile.places import NUMBERED
from .volatile.renaming import DECLARED, ID, PATTERN, PLACE, SECRET, Value
from .volatile.roots import RecordedFolders
from .walk import Walker

SECRET_MASK = "<replay:secret>"
MARKER = re.compile(r"(<replay:(?:media:[\w.+/:-]+|[\w.-]+)>)")
VALUE_MASK = re.compile(r"<replay:(?:(?:id|volatile|declared|temp)-\w+|port|secret|tmp-[\w.-]*)>")
"""Each of these in a shape stands for one of its values, in their order."""
_ID_MASK = re.compile(rb"<replay:id-(\d+)d?>")
_NEVER_RENAMED = ("model", "api-version", "anthropic_version")
"""A date in one of these names a version, not a day."""


@dataclass
class Shape:
    """A request with masks in the place of its volatile values."""

    content: Content
    values: list[Value]
    """What was masked, in order."""
    time_walker: Walker[Time] | None = field(default=None, compare=False, repr=False)

    @property
    def timeless(self) -> Shape:
        """With masks for its dates and times too."""
        return self._taken_apart[0]

    @property
    def times(self) -> list[Time]:
        return self._taken_apart[1]

    @cached_property
    def _taken_apart(self) -> tuple[Shape, list[Time]]:
        walker = self.time_walker or time_masks.walker()
        masked, times = walker.content(_without_versions(self.content))
        return Shape(_with_versions(masked, self.content), []), times

    @cached_property
    def hash(self) -> str:
        return content_hash(self.content)

    @cached_property
    def has_bare_words(self) -> bool:
        """Whether it has `__REDACTED__` with no fingerprint, for which no mask stands."""
        content = self.content
        return REDACTED.encode() in encode([content.url, content.query, content.body])

    @cached_property
    def outline(self) -> object:
        """Equal for equal shapes, and quick to make. Each turn of a conversation has its own."""
        fields = self.content.body.values() if isinstance(self.content.body, dict) else ()
        return sum(len(each) for each in fields if isinstance(each, list | tuple))

    @cached_property
    def id_lengths(self) -> list[tuple[str, int]]:
        """Each id that it mentions, with the number of its characters that are spelt."""
        ids = (value for kind, value in self.values if kind == ID)
        return list(zip(ids, map(int, _ID_MASK.findall(self._text)), strict=False))

    @cached_property
    def but_for_lengths(self) -> int:
        """Equal where only the ids' lengths, and the digits that follow those, may differ."""
        text = _ID_MASK.sub(b"", self.timeless._text).replace(b"<replay:time>", b"")
        return hash(text.translate(None, b"0123456789abcdef-"))

    @property
    def _text(self) -> bytes:
        """With its masks in the order of their values."""
        content = self.content
        return canonical([content.url, content.query, content.headers, content.body])

    def is_like(self, other: Shape) -> bool:
        return self.outline == other.outline and self.hash == other.hash


class Masks:
    """Today's rules, which turn a stored form into a shape."""

    def __init__(
        self,
        settings: Settings,
        normalize: Normalize,
        generated: GeneratedIds,
        recorded_ids: Ids,
        recorded_folders: RecordedFolders,
        numbers: Collection[str],
        recorded_names: Mapping[str, str],
        *,
        masks_all: bool = False,
    ) -> None:
        """Ids and temporary names are masked only if the recording has any, or with `masks_all`."""
        self._masks_all = masks_all
        self._normalize = partial(normalize, settings)
        self._ignored = [rule for rule in settings.ignore if isinstance(rule, re.Pattern)]
        # Of two that start together the longer wins, so a datetime goes before its date.
        self._patterns = settings.volatile
        self._generated = generated
        self._recorded_ids = recorded_ids
        self._recorded_folders = recorded_folders
        self._recorded_names = recorded_names
        self._numbers = numbers
        """The stand-ins that are digits."""
        self._walkers: dict[tuple[tuple[int, str], ...], Walker[Value]] = {}
        self._time_walker = time_masks.walker()

    def shape(self, content: Content, declared: Mapping[int, str]) -> Shape:
        content = replace(content)
        self._normalize(content)
        key = tuple(declared.items())
        if key not in self._walkers:
            if len(self._walkers) > 8:
                self._walkers.clear()
            self._walkers[key] = Walker(lambda text, found: self._masked(text, found, key))
        masked, values = self._walkers[key].content(_without_versions(content))
        return Shape(_with_versions(masked, content), values, self._time_walker)

    def text(self, text: str, declared: Sequence[str]) -> tuple[str, list[Value]]:
        """The shape of one text of today's, such as a header, with the values that it masks."""
        values: list[Value] = []
        return self._masked(text, values, tuple(enumerate(declared))), values

    def _masked(self, text: str, found: list[Value], declared: Sequence[tuple[int, str]]) -> str:
        if self._recorded_names:
            text = temporary.with_marker(text, self._recorded_names)
        text = self._recorded_folders.with_markers(text)
        for pattern in self._ignored:
            text = _without(pattern, text)
        masks = dict(self._masks(text, declared))
        edits = without_overlaps(list(masks))
        found += filter(None, map(masks.get, edits))
        return apply_edits(text, edits)

    def _masks(
        self, text: str, declared: Sequence[tuple[int, str]]
    ) -> Iterator[tuple[Edit, Value | None]]:
        if "<replay:" in text:
            for match in MARKER.finditer(text):
                if numbered := NUMBERED.fullmatch(match[0]):
                    yield Edit(*match.span(), f"<replay:{numbered[1]}>"), (PLACE, match[0])
                else:
                    yield Edit(*match.span(), match[0]), None
        for index, value in declared:
            for spelling in spellings(value):
                for start, end in spans(text, spelling) if spelling in text else ():
                    yield Edit(start, end, declared_mask(index)), (DECLARED, value)
        for match in stand_ins_in(text):
            yield Edit(*match.span(), SECRET_MASK), (SECRET, match[0])
        for number in self._numbers:
            yield from ((Edit(*at, SECRET_MASK), (SECRET, number)) for at in spans(text, number))
        for index, pattern in enumerate(self._patterns):
            for match in pattern.finditer(text):
                if match[0] and not in_a_models_name(text, match.start()):
                    yield Edit(*match.span(), f"<replay:volatile-{index}>"), (PATTERN, match[0])
        if (self._masks_all or self._recorded_ids.all) and len(text) >= 8:
            for each in mentions(text, [self._recorded_ids, *self._generated.generations]):
                yield Edit(each.start, each.end, f"<replay:id-{each.form}>"), (ID, each.digits)
        if (self._masks_all or self._recorded_names) and len(text) >= 8:
            yield from temporary.masks(text, {**self._recorded_names, **self._generated.temporary})


def _without(pattern: re.Pattern[str], text: str) -> str:
    """A match may cover whole markers, but one that would cut a marker is spared."""
    inside = {at for match in MARKER.finditer(text) for at in range(match.start() + 1, match.end())}
    return pattern.sub(lambda match: "" if inside.isdisjoint(match.span()) else match[0], text)


def declared_mask(index: int) -> str:
    return f"<replay:declared-{index}>"


def names_a_version(header: str) -> bool:
    """Whether a date in this header is no day, as in `anthropic-version`."""
    return header.endswith(("version", "beta"))


def _without_versions(content: Content) -> Content:
    def less(fields: object) -> object:
        if not isinstance(fields, dict):
            return fields
        return {key: None if key in _NEVER_RENAMED else value for key, value in fields.items()}

    headers = {k: v for k, v in content.headers.items() if not names_a_version(k)}
    return replace(content, headers=headers, query=less(content.query), body=less(content.body))  # type: ignore[arg-type]


def _with_versions(masked: Content, original: Content) -> Content:
    for fields, source in (masked.query, original.query), (masked.body, original.body):
        if isinstance(fields, dict):
            fields.update({key: source[key] for key in _NEVER_RENAMED if key in source})
    masked.headers = original.headers | masked.headers
    return masked
