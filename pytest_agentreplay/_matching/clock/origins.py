"""Where a date in today's request came from, as far as the project's own text tells.

A date that is today's by chance cannot be told from the clock by its value. But it is written
somewhere, and the clock's is not. Only the place that makes this very sentence counts, since a
project may name a day anywhere.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator
from datetime import date
from functools import cached_property, lru_cache
from typing import NamedTuple

from ..._support.clock import is_set
from ..._support.project_texts import ProjectTexts
from .masks import AROUND, Time
from .spellings import read

_PHRASE = re.compile(r"""(?:(?!%[A-Za-z(-]|\$[\w{])[^"'`{}\\\r\n])*""")
"""Text that goes into a prompt as it stands: up to a quote, a hole, an escape or its line's end."""
_BEFORE_A_PHRASE = re.compile(r"""["'`{}\r\n]|\\.|%[A-Za-z]|\$\w+""")
_YAML_KEY = re.compile(r"\A\s*(?:- )?(?:[\w-]+: )?")
_HOLE = re.compile(r"""\$?\{+([^{}\n]*)\}+|[$%]\(?(\w+)|["'](?=\s*[+,)\r\n])(?=(.*))""")
_DEF = re.compile(r"^[ \t]*(?:async )?def (\w+)", re.MULTILINE)
_READS_A_CLOCK = re.compile(r"(?:now|today|\btime|localtime|gmtime)\w*\(")
_READS_THE_LOCAL_CLOCK = re.compile(r"\bdate(?:time)?\.(?:today|now)\(\)")
_NAMES_A_ZONE = re.compile(r"(?i)utc|gmt|zone|tz|now\([^)]")


class _Place(NamedTuple):
    """Any hole in a template, with the words on either side."""

    lead: str
    tail: str
    found: re.Match[str]


class _Hole(NamedTuple):
    """The place in a template at which a time stands."""

    code: str
    """What fills it, with the values that its function and its module give to the names in that."""
    is_given: bool
    """Whether it is only handed on, so that the test may have chosen it."""


class Origins:
    """The origins of one test's times. `has` tells whether a text is anywhere in its cassette."""

    def __init__(self, texts: ProjectTexts, has: Callable[[str], bool]) -> None:
        self._texts = texts
        self._has = has
        self._places: dict[str, list[_Place]] = {}

    def is_written(self, time: Time, day: date, old: str) -> bool:
        """Whether a literal gave this time, which spells `day`. The recording has `old` there."""
        as_numbers = f"({day.year}, {day.month}, {day.day}"
        files = self._texts.holding(time.text)
        if not (files or self._texts.holding(as_numbers)):
            return False
        holes, test = list(self._holes(time)), self._test
        if not holes and any(_phrases(time, *each) for each in files):
            return True
        # Beside a template, the same words may be an example, or what another test expects.
        if any(not self._has(phrase) for phrase in _phrases(time, "", test)):
            return True

        def is_chosen_in(code: str) -> bool:
            is_there = _is_quoted(time.text, code) or as_numbers in code
            return is_there and not _is_quoted(old, code)  # A table of days has both.

        if any(_READS_A_CLOCK.search(hole.code) for hole in holes):
            return False
        if holes and all(is_chosen_in(hole.code) for hole in holes):
            return True
        is_given = not (time.before or time.after) or any(hole.is_given for hole in holes)
        may_set_the_clock = is_set() and (read(time.text).names_a_day or as_numbers in test)
        # A value that the recording has too, such as a deadline, has its own place in the test.
        is_new = not (may_set_the_clock or self._has(time.text))
        return is_given and is_new and is_chosen_in(test)

    def is_local(self, time: Time) -> bool:
        """Whether it comes from the local clock, so that it is no reading of that in UTC."""
        codes = [hole.code for hole in self._holes(time)]
        is_placed = codes or not (time.before or time.after)
        if is_placed and not any(map(_READS_A_CLOCK.search, codes)):
            test = self._test
            codes = [test] if "delta(" in test else []
        return bool(codes) and all(
            _READS_THE_LOCAL_CLOCK.search(code) and not _NAMES_A_ZONE.search(code) for code in codes
        )

    def _holes(self, time: Time) -> Iterator[_Hole]:
        for lead, tail, found in self._places_beside(time):
            # A date may fill several holes, so what follows the first need not follow it.
            if _fits(time, lead, tail) or _fits(time, lead, ""):
                filling = "".join(filter(None, found.groups()))
                code = _with_values(filling, found.string, found.start())
                yield _Hole(code, is_given=not re.search(r"\w[(\[]", code))

    def _places_beside(self, time: Time) -> list[_Place]:
        """The holes after the same word, or else before it. A table has that word in each row."""
        lead = re.search(r"\w+\W{0,8}\Z", _lead(time.before, len(time.before)))
        tail = re.match(r"\W{0,8}\w+", _tail(time.after, 0))
        if lead:
            word, pattern = lead[0], re.escape(lead[0])
        elif tail:
            word, pattern = "}" + tail[0], r"(?<!\{)(?=\{)"
        else:
            return []
        if word not in self._places:
            self._places[word] = [
                _Place(_lead(text, found.start(), path), _tail(text, found.end()), found)
                for path, text in self._texts.holding(word)
                for start in re.finditer(pattern, text)
                if (found := _HOLE.match(text, start.end()))
            ]
        return self._places[word]

    @cached_property
    def _test(self) -> str:
        """The source of the running test, with the values of its module that it names."""
        path, _, name = os.environ.get("PYTEST_CURRENT_TEST", "").partition("::")
        name = re.split(r"[\[ ]", name)[0].rpartition("::")[2]
        text = self._texts.of(path)
        starts = [found.end() for found in _DEF.finditer(text) if found[1] == name]
        return "\n".join(_with_values(_function_at(text, at), text, at) for at in starts)


def _phrases(time: Time, path: str, text: str) -> list[str]:
    """Those of the text that have the time among the same words as the request."""
    around = _words_around(time.text, path, text)
    return [lead + time.text + tail for lead, tail in around if _fits(time, lead, tail)]


@lru_cache(maxsize=256)
def _words_around(value: str, path: str, text: str) -> set[tuple[str, str]]:
    matches = re.finditer(re.escape(value), text)
    return {(_lead(text, each.start(), path), _tail(text, each.end())) for each in matches}


def _lead(text: str, end: int, path: str = "") -> str:
    lead = _BEFORE_A_PHRASE.split(text[max(0, end - AROUND) : end])[-1]
    return (_YAML_KEY.sub("", lead) if path.endswith((".yaml", ".yml")) else lead).lstrip()


def _tail(text: str, start: int) -> str:
    found = _PHRASE.match(text, start, start + AROUND)
    return found[0].rstrip() if found else ""


def _fits(time: Time, lead: str, tail: str) -> bool:
    """One word, as in `on Monday`, is too little, unless the request's line begins with it."""
    if not (time.before.endswith(lead) and time.after.startswith(tail)):
        return False
    words = len(re.findall(r"\w+", f"{lead} {tail}"))
    return words > 1 or (words == 1 and lead == _lead(time.before, len(time.before)))


def _is_quoted(value: str, code: str) -> bool:
    return f'"{value}"' in code or f"'{value}'" in code


def _function_at(text: str, position: int) -> str:
    """The innermost one that has begun by then, which ends where its lines are indented no more."""
    starts = [found.start() for found in _DEF.finditer(text, 0, position)]
    body = r"([ \t]*).*\n?(?:\1[ \t)].*\n?|[ \t\r]*\n)*"
    found = re.compile(body).match(text, starts[-1]) if starts else None
    return found[0] if found else ""


def _with_values(code: str, text: str, position: int) -> str:
    """The code, with what its names are assigned in the function there, or else at the top."""
    function = _function_at(text, position)
    pieces = [code]
    seen: set[str] = set()
    for piece in pieces:
        for name in set(re.findall(r"[^\W\d]\w*", piece)) - seen:
            seen.add(name)
            assigned = rf"{name}[ \t]*(?::[^=,\n]+)?=(?!=)(.*(?:\n[ \t]+[\"'].*)*)"
            at_the_top = re.findall(rf"(?m)^{assigned}", text) if name in text else []
            pieces += re.findall(rf"\b{assigned}", function) or at_the_top
    return "\n".join(pieces)
