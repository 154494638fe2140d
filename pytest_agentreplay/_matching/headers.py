"""The volatile values in a header or a cookie, of which a line has only a fingerprint.

Where a header has such values, two things follow its plain fingerprint: that of its shape, and the
values. So `job <uuid>` is renamed like any text of the body, and the rest of it is never written.
"""

from __future__ import annotations

import re
from urllib.parse import quote

from .._cassette.lines import Line
from .._secrets.stand_ins import STAND_IN
from .._support.generated import Ids
from .._support.settings import Settings
from .fingerprints import of_value
from .shapes import VALUE_MASK, Masks, names_a_version
from .surroundings import Surroundings
from .treatment import plain, renamed_in
from .volatile.renaming import Pairs, Value
from .volatile.roots import RecordedFolders


class VolatileHeaders:
    """Today's rules, as they apply to headers and cookies."""

    def __init__(self, settings: Settings, around: Surroundings) -> None:
        self.settings = settings
        self._around = around
        generated, numbers = around.machine.generated, around.secrets.numbers
        self._masks = Masks(
            settings,
            around.normalize,
            generated,
            Ids(),
            RecordedFolders(),
            numbers,
            {},
            masks_all=True,
        )

    def fingerprint(self, name: str, value: str) -> tuple[str, list[Value]]:
        """What a new line has for the header, and the volatile values in that."""
        shape, values = self._shape(name, value)
        if shape == value:
            return of_value(value), []
        spelt = (f"{kind}:{quote(each, errors='replace')}" for kind, each in values)
        return " ".join([of_value(value), of_value(shape), *spelt]), values

    def pairs(self, line: Line, name: str, value: str) -> Pairs | None:
        """`None` unless today's header differs from the line's in nothing but volatile values."""
        # The line may have been written before anything showed that the value is a secret.
        if stand_in := STAND_IN.fullmatch(value):
            mark = stand_in[1] or stand_in[2]
            if mark[:6] == plain(line.fingerprints, name)[: len(mark)]:
                return [], []
        return renamed_in(name, line, self.fingerprint(name, value)[0])

    def _shape(self, name: str, value: str) -> tuple[str, list[Value]]:
        if names_a_version(name):
            return value, []
        forms = self._around.forms
        declared = list(map(forms.text, self._around.declared))
        shape, values = self._masks.text(forms.text(value), declared)
        return VALUE_MASK.sub(_kind_of_mask, shape), values


def _kind_of_mask(mask: re.Match[str]) -> str:
    """Without the number of its rule, which changes when another rule is added before it."""
    return re.sub(r"(?<=volatile)-\d+", "", mask[0])
