"""YAML as plain data: no code runs, and no document grows past the limits.

Values are built straight from the parser's events. PyYAML's own composer recurses in C, where
deep nesting ends the process, and it hides how much an alias stands for.
"""

from __future__ import annotations

import base64
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import yaml

from .._support.errors import LimitError
from .._support.limits import MAX_BODY, MAX_ITEMS, MAX_NESTING
from .python_tags import as_plain_data

_Parser = getattr(yaml, "CSafeLoader", yaml.SafeLoader)

# Only what YAML 1.1 (vcrpy) and 1.2 (cassetter) agree on is a number or a constant. Each of them
# leaves text unquoted that the other would convert: `1e3` and `09`, or `12:30` and `2020-10-01`.
_CONSTANTS = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
    **{text: float(text.replace(".", "")) for text in (".inf", "-.inf", ".nan")},
}
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]*)(\.[0-9]+(?:[eE][-+][0-9]+)?)?")
_TEXT_TAGS = {"!", "str", "timestamp", "python/str", "python/unicode"}
_CONSTANT_TAGS = {"null", "bool", "python/none", "python/bool"}
_COLLECTION_TAGS = {"", "!", "seq", "map", "python/tuple", "python/list", "python/dict"}


def load(text: str) -> Any:
    """Raises `ValueError` with the line and the cause, and quotes none of the text."""
    builder = _Builder(yaml.parse(text, Loader=_Parser))
    try:
        return builder.document()
    except yaml.MarkedYAMLError as error:
        if "nesting depth" in str(error.problem):  # libyaml looks ahead, and may notice first
            raise too_deep() from None
        line = error.problem_mark.line + 1 if error.problem_mark else builder.line
        raise ValueError(f"line {line} is not valid YAML: {error.problem}") from None
    except yaml.YAMLError:
        raise ValueError("it holds control characters, so it is not YAML") from None
    except (ValueError, OverflowError) as error:
        raise ValueError(f"line {builder.line}: {error}") from None


@dataclass(frozen=True, slots=True)
class _Anchored:
    """A value, and its size with all of its aliases written out."""

    value: Any
    items: int
    characters: int
    levels: int


class _Builder:
    def __init__(self, events: Iterator[Any]) -> None:
        self._events = events
        self._event: Any = None
        self._anchors: dict[str, _Anchored] = {}
        self._items = self._characters = 0
        self._aliased_items = self._aliased_characters = 0

    @property
    def line(self) -> int:
        return int(self._event.start_mark.line) + 1 if self._event else 1

    def document(self) -> Any:
        self._next()  # the start of the stream
        if isinstance(self._next(), yaml.StreamEndEvent):
            return None
        value, _ = self._node(self._next(), 0)
        self._next()  # the end of the document
        if not isinstance(self._next(), yaml.StreamEndEvent):
            raise ValueError("a second YAML document starts here")
        return value

    def _next(self) -> Any:
        self._event = next(self._events)
        return self._event

    def _node(self, event: Any, depth: int) -> tuple[Any, int]:
        """The value that starts with this event, and how many levels it has."""
        if isinstance(event, yaml.AliasEvent):
            return self._alias(str(event.anchor), depth)
        items, characters = self._items, self._characters
        self._items += 1
        tag = (event.tag or "").removeprefix("tag:yaml.org,2002:")
        if isinstance(event, yaml.ScalarEvent):
            self._characters += len(event.value)
            value, levels = _scalar(event.value, tag, quoted=bool(event.style)), 0
        else:
            value, levels = self._collection(event, tag, depth + 1)
        if event.anchor:
            size = self._items - items, self._characters - characters
            self._anchors[event.anchor] = _Anchored(value, *size, levels)
        return value, levels

    def _collection(self, start: Any, tag: str, depth: int) -> tuple[Any, int]:
        _check_depth(depth)
        children, levels = [], 0
        while not isinstance(event := self._next(), yaml.CollectionEndEvent):
            child, child_levels = self._node(event, depth)
            children.append(child)
            levels = max(levels, child_levels)
        self._event = start
        value = _mapping(children) if isinstance(start, yaml.MappingStartEvent) else children
        return (value if tag in _COLLECTION_TAGS else as_plain_data(tag, value)), levels + 1

    def _alias(self, name: str, depth: int) -> tuple[Any, int]:
        anchored = self._anchors.get(name)
        if anchored is None:
            raise ValueError("an alias refers to itself, or to no anchor")
        _check_depth(depth + anchored.levels)
        self._items += anchored.items
        self._characters += anchored.characters
        self._aliased_items += anchored.items
        self._aliased_characters += anchored.characters
        if self._aliased_items > MAX_ITEMS:
            raise LimitError(f"its YAML aliases stand for more than {MAX_ITEMS:,} items")
        if self._aliased_characters > MAX_BODY:
            raise LimitError(f"its YAML aliases stand for more than {MAX_BODY:,} characters")
        return anchored.value, anchored.levels


def too_deep() -> LimitError:
    return LimitError(f"it is nested more than {MAX_NESTING} levels deep")


def _check_depth(depth: int) -> None:
    if depth > MAX_NESTING:
        raise too_deep()


def _scalar(text: str, tag: str, quoted: bool) -> Any:
    if tag in _TEXT_TAGS or (quoted and not tag):
        return text
    if not tag:
        if number := _NUMBER.fullmatch(text):
            return float(text) if number[1] else int(text)
        return _CONSTANTS.get(text, text)
    try:
        if tag in ("binary", "python/bytes"):
            return base64.b64decode("".join(text.split()), validate=True)
        if tag in ("int", "python/int", "python/long"):
            return int(text)
        if tag in ("float", "python/float"):
            return float(text)
        if tag in _CONSTANT_TAGS:
            return _CONSTANTS[text]
    except (KeyError, ValueError):
        raise ValueError(f"the value is not valid for its tag !!{tag}") from None
    raise ValueError(f"the tag {'!!' + tag!r} is not one that is known to hold plain data")


def _mapping(children: list[Any]) -> dict[Any, Any]:
    keys = children[::2]
    if any(isinstance(key, list | dict) for key in keys):
        raise ValueError("a key of this mapping is a list or a mapping")
    mapping = dict(zip(keys, children[1::2], strict=True))
    if len(mapping) < len(keys):
        raise ValueError("this mapping has the same key twice, as after a bad merge")
    return mapping
