"""Matching by shape, for a request that no line matches exactly."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence, Set
from itertools import islice

from .._cassette.lines import Line
from .._cassette.reading import Cassette
from .._secrets.looks import is_a_dummy
from .._secrets.secrets import Certainty, is_in_a_secrets_variable
from .._secrets.stand_ins import REDACTED, STAND_IN, stand_in_for, stand_ins_in
from .._support.generated import Ids
from .._support.model import Content
from .._support.settings import Settings
from .._wire.canonical import canonical, canonical_head
from . import unknowns
from .clock.pairing import TimePairing
from .clock.spellings import times
from .shapes import SECRET_MASK, Masks, Shape, declared_mask
from .surroundings import Surroundings
from .volatile.ids import mentions
from .volatile.locations import Locations
from .volatile.places import other_port
from .volatile.renaming import ID, PATTERN, PLACE, SECRET, Renaming, Value
from .volatile.roots import RecordedFolders

_MOST_CUT = 12
"""Lines that a request with a shortened id is compared with. Calls mostly keep their order."""


class LooseMatcher:
    """The shapes of a cassette's lines, and the renaming under which they are today's."""

    def __init__(self, cassette: Cassette, around: Surroundings, used: Set[Line]) -> None:
        self.cassette = cassette
        self._secrets = around.secrets
        self._machine = machine = around.machine
        self._forms = around.forms
        self._normalize = around.normalize
        self._used = used
        self.ids = Ids()
        self.ids_of: defaultdict[str, list[str]] = defaultdict(list)
        """Those that each run generated, in the order in which it sent them."""
        self.declared: dict[str, dict[int, str]] = {}
        """The values that each run declared, by their order."""
        self._may_differ: set[str] = set()
        """The recorded stand-ins whose secrets may be others today."""
        self._spellings: dict[str, str] = {}
        """By the stand-in that a text such as base64 would have, that of the secret in it."""
        self.folders = RecordedFolders()
        self.temporary: dict[str, str] = {}
        self.locations = Locations(machine.aws_profile)
        self.renaming = Renaming()
        self.times = TimePairing(cassette, around)
        self._settings: Settings | None = None
        self._state: object = None
        self._masks: Masks
        self._shapes: dict[Line, Shape | None] = {}
        self.lost: list[Line] = []
        """The lines whose requests cannot be put together."""
        self._with_secrets: list[Line] = []
        self._unhashed: dict[tuple[str, object], list[Line]] = {}
        """By their outlines. Hashing every turn of a long conversation would take long."""
        self._by_shape: dict[tuple[str, str, int | None], deque[Line]] = {}
        """By parent and timeless hash. Each is there once more, with a hash of its times."""
        self.take_in(cassette.lines)

    def take_in(self, lines: Iterable[Line]) -> None:
        """Read the volatile values that the recording runs wrote down."""
        self._settings = None
        for line in lines:
            if line.volatile:
                self._may_differ.update(line.volatile.secrets)
                self._spellings.update(line.volatile.spellings)
                for digits in line.volatile.ids:
                    if digits not in self.ids.all:
                        self.ids_of[line.run].append(digits)
                    self.ids.add(digits)
                self.declared.setdefault(line.run, {}).update(line.volatile.declared)
                self.folders.take_in(line.volatile.places)
                self.temporary |= line.volatile.temporary
                self.locations.take_in(line.volatile.env)
                self.renaming.tie(line.run, line.volatile.renamed)

    def prepare(self, settings: Settings, exact_hits: deque[Line]) -> None:
        """Bring the recorded shapes up to today's rules, and note what exact hits have fixed."""
        if settings is not self._settings:
            self._settings, self._state = settings, None
            self._masks = Masks(
                settings,
                self._normalize,
                self._machine.generated,
                self.ids,
                self.folders,
                self._secrets.numbers,
                self.temporary,
            )
        if self._state != self._forms.state:
            self._shapes, self._unhashed, self._by_shape = {}, {}, {}
            self.lost, self._with_secrets = [], []
            for line in self.cassette.calls:
                if line in self._used:
                    continue
                if shape := self.recorded(line):
                    self._unhashed.setdefault((line.key.parent, shape.outline), []).append(line)
                    if SECRET in dict(shape.values):
                        self._with_secrets.append(line)
                else:
                    self.lost.append(line)
            self._state = self._forms.state
        while exact_hits:
            line = exact_hits.popleft()
            if shape := self.recorded(line):
                self.bind(line, shape.values, shape.values)
                self.bind_times(line, shape)

    def today(self, content: Content, declared: Sequence[str]) -> Shape:
        if self.folders.learn(self._forms.places.seen):
            self._mask_anew()
        if self.locations.learn(content) and self._settings:
            self._state = None
            self.prepare(self._settings, deque())
        return self._masks.shape(self.locations.today(content), dict(enumerate(declared)))

    def _mask_anew(self) -> None:
        settings, self._settings = self._settings, None
        if settings:
            self.prepare(settings, deque())

    def recorded(self, line: Line) -> Shape | None:
        if line not in self._shapes:
            content = self.cassette.content(line)
            self._shapes[line] = self.as_recorded(content, line.run) if content else None
        return self._shapes[line]

    def mend(self, line: Line, content: Content) -> Shape:
        """Take `content` for the request of a line that has lost its own."""
        self.cassette.recovered[line] = content
        shape = self._shapes[line] = self.as_recorded(content, line.run)
        return shape

    def as_recorded(self, content: Content, run: str) -> Shape:
        """The shape of a request of that run. What is a secret today is taken out of it too."""
        content = self.locations.recorded(self._forms.of(content).content)
        return self._masks.shape(content, self.declared.get(run, {}))

    def candidates(self, shape: Shape, parent: str) -> Iterator[Line]:
        """The unused lines of this shape whose values can be today's, in the order sent.

        Those with today's very times come first, since a fixed date is "now" on one day.
        """
        for line in self._unhashed.pop((parent, shape.outline), ()):
            if recorded := self._shapes[line]:
                for key in _keys(parent, recorded):
                    self._by_shape.setdefault(key, deque()).append(line)
        seen = set()
        for key in _keys(parent, shape):
            lines = self._by_shape.get(key, deque())
            while lines and lines[0] in self._used:
                lines.popleft()
            for line in lines:
                recorded = None if line in self._used or line in seen else self._shapes[line]
                seen.add(line)
                is_alike = recorded and self.is_alike(line, recorded, shape)
                if recorded and is_alike and not self.conflict(line, recorded.values, shape.values):
                    yield line

    def is_alike(self, line: Line, recorded: Shape, today: Shape) -> bool:
        """Whether the two differ in nothing but the clock."""
        if recorded.outline != today.outline or recorded.timeless.hash != today.timeless.hash:
            return False
        return self.times.agree(line, recorded.times, today.times)

    def bind_times(self, line: Line, today: Shape) -> None:
        if recorded := self.recorded(line):
            then, now = recorded.times, today.times
            if self.times.agree(line, then, now):
                self.times.bind(line, then, now)

    def bind(self, line: Line, recorded: Sequence[Value], today: Sequence[Value]) -> None:
        self.renaming.bind(line.run, *self._to_pair(recorded, today))

    def conflict(
        self, line: Line, recorded: Sequence[Value], today: Sequence[Value]
    ) -> tuple[str, str] | None:
        for (kind, old), (_, new) in zip(recorded, today, strict=False):
            if kind == PLACE and (
                ports := other_port(line, old, new, self._forms.places, self._machine.ports)
            ):
                return ports
            if old == new:
                continue
            # Only an id that was generated then may stand for one that was generated today.
            if kind == ID and (old not in self.ids.all or new in self.ids.all):
                return old, new
            # A guessed secret may name what is asked for, and a replayed one is what it was.
            certainty = self._secrets.certainty_of(new) if kind == SECRET else Certainty.OWN
            if kind == SECRET and is_in_a_secrets_variable(self._secrets.secret_of(old) or "\0"):
                return old, new  # The recorded one is at hand, so the test chose another.
            if certainty is not Certainty.OWN and not (certainty and old in self._may_differ):
                return old, new
        recorded, today = self._to_pair(recorded, today)
        if PATTERN in dict(today):  # A rule for dates does not make the clock's own pair up.
            pairs = [it for it in zip(recorded, today, strict=False) if not self._is_now(line, *it)]
            recorded, today = [old for old, _ in pairs], [new for _, new in pairs]
        return self.renaming.conflict(line.run, recorded, today)

    def _is_now(self, line: Line, old: Value, new: Value) -> bool:
        are_times = old[0] == PATTERN and times().fullmatch(old[1]) and times().fullmatch(new[1])
        return bool(are_times and self.times.move(line, old[1], new[1]))

    def _to_pair(
        self, recorded: Sequence[Value], today: Sequence[Value]
    ) -> tuple[Sequence[Value], Sequence[Value]]:
        """Not a stand-in that an answer gave and the code sent on: its secret may be here too."""
        if SECRET not in dict(today):
            return recorded, today
        pairs = [
            (old, new)
            for old, new in zip(recorded, today, strict=False)
            if new[0] != SECRET or self._secrets.secret_of(new[1])
        ]
        return [old for old, _ in pairs], [new for _, new in pairs]

    def differs_only_in_secrets(self, line: Line, recorded: Content, today: Content) -> bool:
        """For a window, to which no other rule applies."""
        texts = [(canonical_head(e) + canonical(e.body)).decode() for e in (recorded, today)]
        if len({STAND_IN.sub(REDACTED, text) for text in texts}) > 1:
            return False
        old, new = ([(SECRET, match[0]) for match in stand_ins_in(text)] for text in texts)
        if self.conflict(line, old, new):
            return False
        self.bind(line, old, new)
        return True

    def infer(self, shape: Shape, declared: Sequence[str], lines: Iterable[Line]) -> bool:
        """Learn a value that one side lacks. True if matching should be tried again."""
        if self._infer_cuts(shape):
            return True
        for line in lines if declared else reversed(self._with_secrets):
            if line not in self._used and (recorded := self.recorded(line)):
                if self._infer_secrets(recorded, shape):
                    return True
                if declared and self._infer_declared(line, recorded, shape, declared):
                    return True
        return False

    def _infer_cuts(self, today: Shape) -> bool:
        """The digits after an id that was cut short may go on as that id does, by chance."""
        if ID not in dict(today.values) or not any(length < 32 for _, length in today.id_lengths):
            return False
        waiting = (line for line in self.cassette.calls if line not in self._used)
        alike = (it for it in map(self.recorded, waiting) if it and it.outline == today.outline)
        for recorded in islice(alike, _MOST_CUT):
            if recorded.but_for_lengths != today.but_for_lengths:
                continue
            cuts = {}
            for old, new in zip(recorded.id_lengths, today.id_lengths, strict=False):
                shorter, longer = sorted([old, new], key=lambda mention: mention[1])
                if shorter[1] < longer[1] < 32 and longer not in self.ids.cuts:
                    cuts[longer] = shorter[1]
            if cuts:
                self.ids.cuts |= cuts
                self._mask_anew()
                return True
        return False

    def _infer_secrets(self, recorded: Shape, today: Shape) -> bool:
        """The recording machine knew a secret that is plain text here, or a dummy."""
        stand_ins = [value for kind, value in recorded.values if kind == SECRET]
        filled = stand_ins and _filled(recorded, SECRET_MASK, today)
        if not filled or len(filled) != len(stand_ins):
            return False
        unknown = [
            (old, new)
            for old, (_, new) in zip(stand_ins, filled, strict=True)
            if new != SECRET_MASK
        ]
        for old, new in unknown:
            is_generated = any(mentions(new, self._machine.generated.generations))
            is_known = is_generated or is_in_a_secrets_variable(new) or is_a_dummy(new)
            own = stand_in_for(new)
            is_the_same = old in (own, self._spellings.get(own))
            if not is_the_same and not (is_known and old in self._may_differ):
                return False
        version = self._secrets.version
        for old, new in unknown:
            (self._secrets.declare if old in self._may_differ else self._secrets.guess)(new)
        return self._secrets.version != version

    def _infer_declared(
        self, line: Line, recorded: Shape, today: Shape, declared: Sequence[str]
    ) -> bool:
        """The line was recorded before the test declared this value."""
        known = self.declared.setdefault(line.run, {})
        missing = {
            declared_mask(index): index for index in range(len(declared)) if index not in known
        }
        if not missing:
            return False
        filled = _filled(today, "|".join(missing), recorded)
        if not filled or not all(
            unknowns.same_build(old, declared[missing[mask]]) for mask, old in filled
        ):
            return False
        known.update({missing[mask]: old for mask, old in filled})
        self._state = None
        return True


def _keys(parent: str, shape: Shape) -> Iterator[tuple[str, str, int | None]]:
    if shape.times:
        yield parent, shape.timeless.hash, hash(tuple(shape.times))
    yield parent, shape.timeless.hash, None


def _filled(template: Shape, hole: str, other: Shape) -> list[tuple[str, str]] | None:
    """Their times may differ too. The search that follows judges those."""
    filled = unknowns.fill(template.content, hole, other.content)
    return filled or unknowns.fill(template.timeless.content, hole, other.timeless.content)
