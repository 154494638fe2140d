"""The shelf of strays, on which those that may fit a test are found without looking at all."""

from __future__ import annotations

import contextlib
import re
from collections import OrderedDict, defaultdict
from collections.abc import Collection, Iterator
from functools import cached_property
from itertools import islice
from pathlib import Path

from ..._cassette.reading import Cassette, load
from ..._explain.index import WordIndex
from ..._matching.matcher import Unmatched
from ..._support.errors import AgentReplayError
from ..._support.model import Content
from ..._wire.canonical import encode
from ..._wire.history import history_of
from .. import names
from ..prune.owners import function_of, last_name_of
from .messages import Order

_FEW = 3
"""Strays that are looked at for each thing that they have in common with a test."""
_SAMPLE = 2000
"""Bytes at the end of a request whose words are indexed."""
_WORD = re.compile(r"[^\W_]+")
_Label = tuple[str, ...]


class Shelf:
    """The strays by their names and calls. Each group has the untaken first, the oldest leading."""

    def __init__(self, order: Order) -> None:
        self._order = order
        self.cassettes: dict[str, Cassette] = {}
        for path in order.strays:
            with contextlib.suppress(AgentReplayError):
                cassette = load(Path(path))
                if cassette.calls:
                    self.cassettes[path] = cassette
        self._groups: dict[_Label, OrderedDict[str, None]] = defaultdict(OrderedDict)
        self._taken: set[str] = set()
        # Tests mostly run in the order in which they were recorded.
        for path in sorted(self.cassettes, key=lambda path: self.cassettes[path].calls[0].at):
            for label in self._labels_of(path):
                self._groups[label][path] = None

    def for_first_call(self, path: str, owner: str, call: Unmatched) -> list[str]:
        """The likeliest first, for the missing cassette at `path`."""
        folder = str(Path(path).parent)
        labels = _by_name(self._order.old_folders.get(folder, folder), owner)
        named = [each for label in labels for each in self._first(label)]
        found = [*named, *self.with_call(call), *self._first(("any", _kind(owner)))]
        found.sort(key=self._taken.__contains__)
        return self.untried(path, owner, [*self._order.leads.get(path, ()), *found])

    def with_call(self, call: Unmatched, tried: str = "") -> list[str]:
        """Those that have this call, and then those that have its rare words.

        Words that the `tried` stray has too are no clue, since the call may quote its answers.
        """
        known = set(_WORD.findall(self._texts.get(tried, "")))
        words = _WORD.findall(_latest_text(call.stored.content))
        alike = self._words.like(" ".join(word for word in words if word not in known))
        return [*self._first(("call", call.key.content_hash)), *alike[:_FEW]]

    def beginning_like(self, stray: str) -> list[str]:
        return list(self._first(("call", self.cassettes[stray].calls[0].key.content_hash)))

    def untried(self, path: str, owner: str, strays: Collection[str]) -> list[str]:
        """Those of these that are left to try. A test gets no fixture's, nor the other way."""
        tried, owners = self._order.tried.get(path, ()), self._order.strays
        left = (each for each in dict.fromkeys(strays) if each in self.cassettes)
        return [each for each in left if each not in tried and _kind(owners[each]) == _kind(owner)]

    def take(self, stray: str) -> None:
        """Note that a test has it. Another can still try it, but is offered it last."""
        self._taken.add(stray)
        for label in self._labels_of(stray):
            self._groups[label].move_to_end(stray)

    def _first(self, label: _Label) -> Iterator[str]:
        return islice(self._groups.get(label, ()), _FEW)

    def _labels_of(self, stray: str) -> set[_Label]:
        owner = self._order.strays[stray]
        calls = {("call", line.key.content_hash) for line in self.cassettes[stray].calls}
        return {*_by_name(str(Path(stray).parent), owner), *calls, ("any", _kind(owner))}

    @cached_property
    def _words(self) -> WordIndex[str]:
        return WordIndex(self._texts.items())

    @cached_property
    def _texts(self) -> dict[str, str]:
        def text(cassette: Cassette) -> str:
            return " ".join(map(_latest_text, filter(None, map(cassette.content, cassette.calls))))

        return {path: text(cassette) for path, cassette in self.cassettes.items()}


def _by_name(folder: str, owner: str) -> list[_Label]:
    """What a rename may have left as it was, the most telling first."""
    last, function = last_name_of(owner), function_of(owner)
    labels: list[_Label] = [("owner", folder, owner), ("last", folder, last)]
    labels += [("owner", owner), ("last", last), ("function", folder, function)]
    if owner != function:
        labels.append(("case", folder, owner.removeprefix(function)))
    return labels


def _kind(owner: str) -> str:
    return "fixture" if names.fixture_of(owner) else "test"


def _latest_text(content: Content) -> str:
    history = history_of(content.body)[1]
    text = encode([content.url, content.query, history[-1] if history else content.body])
    return text[-_SAMPLE:].decode(errors="ignore")
