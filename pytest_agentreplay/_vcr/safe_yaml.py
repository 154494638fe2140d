"""PyYAML's safe loader, with our limits and with the tags that other recorders write."""

from __future__ import annotations

import re
from base64 import b64decode
from itertools import chain
from typing import Any

import yaml
from yaml.composer import Composer
from yaml.constructor import SafeConstructor
from yaml.resolver import BaseResolver

from .._support.errors import LimitError
from .._support.limits import MAX_BODY, MAX_ITEMS, MAX_NESTING
from .python_tags import STATUS_CLASS, as_plain_data, unknown_tag

TOO_DEEP = f"it is nested more than {MAX_NESTING} levels deep"
_Parser = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_TAG = "tag:yaml.org,2002:"

# Only what YAML 1.1 (vcrpy) and 1.2 (cassetter) agree on is a number or a constant. Each of them
# leaves text unquoted that the other would convert: `1e3` and `09`, or `12:30` and `2020-10-01`.
_UNTAGGED = {
    "null": "|~|null|Null|NULL",
    "bool": "true|True|TRUE|false|False|FALSE",
    "int": "-?(0|[1-9][0-9]*)",
    "float": r"-?(0|[1-9][0-9]*)\.[0-9]+([eE][-+][0-9]+)?|-?\.inf|\.nan",
}
_CONSTRUCTORS: dict[str, Any] = {
    "str timestamp python/str python/unicode": SafeConstructor.construct_yaml_str,
    "bool python/bool": SafeConstructor.construct_yaml_bool,
    "float python/float": SafeConstructor.construct_yaml_float,
    # PyYAML's own would take any text for null and `010` for octal, and skip damage in base64.
    "null python/none": lambda _, node: dict.fromkeys(_UNTAGGED["null"].split("|"))[node.value],
    "int python/int python/long": lambda _, node: int(node.value),
    "binary python/bytes": lambda _, node: b64decode("".join(node.value.split()), validate=True),
    STATUS_CLASS: lambda _, node: STATUS_CLASS,
}
_SCALARS = {tag: construct for tags, construct in _CONSTRUCTORS.items() for tag in tags.split()}


def load(text: str) -> Any:
    """Raises `ValueError` with the line and the cause, and quotes none of the text."""
    try:
        return _Loader(_Parser(text)).get_single_data()
    except yaml.MarkedYAMLError as error:
        if "nesting depth" in str(error.problem):  # libyaml looks ahead, and may notice first
            raise LimitError(TOO_DEEP) from None
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        if "another document" in str(error.problem):
            raise ValueError(f"line {line}: a second YAML document starts here") from None
        raise ValueError(f"line {line} is not valid YAML: {error.problem}") from None
    except yaml.YAMLError:
        raise ValueError("it holds control characters, so it is not YAML") from None


class _Loader(Composer, SafeConstructor, BaseResolver):
    """The safe loader with PyYAML's composer in Python, which can be given limits.

    The one in C ends the process on deep nesting, and hides how much an alias stands for.
    """

    def __init__(self, parser: Any) -> None:
        for part in Composer, SafeConstructor, BaseResolver:
            part.__init__(self)
        self.check_event, self.peek_event = parser.check_event, parser.peek_event
        self.get_event = parser.get_event
        self._sizes: dict[Any, tuple[int, int, int]] = {}
        """Each node's items, characters and levels, with all of its aliases written out."""
        self._depth = self._aliased_items = self._aliased_characters = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        event = self.peek_event()
        if isinstance(event, yaml.AliasEvent):
            self._count_alias(event)
            return super().compose_node(parent, index)
        if self._depth > MAX_NESTING:
            raise LimitError(TOO_DEEP)
        self.anchors.pop(event.anchor, None)  # Files that were joined use the same names again.
        if event.tag == "!":  # Older libyaml wrote this before quoted text.
            event.implicit = False, False
        self._depth += 1
        node: Any = super().compose_node(parent, index)
        self._depth -= 1
        self._sizes[node] = self._size(node)
        try:
            self.construct_object(node, deep=True)  # Its children are built, so nothing recurses.
        except ValueError as error:
            raise ValueError(f"line {event.start_mark.line + 1}: {error}") from None
        return node

    def _size(self, node: Any) -> tuple[int, int, int]:
        if node.id == "scalar":
            return 1, len(node.value), 0
        children = node.value if node.id == "sequence" else chain.from_iterable(node.value)
        items, characters, levels = zip((1, 0, 0), *map(self._sizes.get, children), strict=True)
        if max(levels) >= MAX_NESTING:
            raise LimitError(TOO_DEEP)
        return sum(items), sum(characters), max(levels) + 1

    def _count_alias(self, alias: Any) -> None:
        if not (size := self._sizes.get(self.anchors.get(alias.anchor))):
            line = alias.start_mark.line + 1
            raise ValueError(f"line {line}: an alias refers to itself, or to no anchor")
        self._aliased_items += size[0]
        self._aliased_characters += size[1]
        if self._aliased_items > MAX_ITEMS:
            raise LimitError(f"its YAML aliases stand for more than {MAX_ITEMS:,} items")
        if self._aliased_characters > MAX_BODY:
            raise LimitError(f"its YAML aliases stand for more than {MAX_BODY:,} characters")

    def _construct(self, node: Any) -> Any:
        tag = node.tag.removeprefix(_TAG)
        if node.id == "sequence":
            return as_plain_data(tag, self.construct_sequence(node))
        if node.id == "mapping":
            if len(mapping := self.construct_mapping(node)) < len(node.value):
                raise ValueError("this mapping has the same key twice, as after a bad merge")
            return as_plain_data(tag, mapping)
        if tag not in _SCALARS:
            raise unknown_tag(tag)
        try:
            return _SCALARS[tag](self, node)
        except (LookupError, OverflowError, ValueError):  # Their messages quote the value.
            raise ValueError(f"the value is not valid for its tag !!{tag}") from None


_Loader.yaml_constructors = {None: _Loader._construct}
for _name, _pattern in _UNTAGGED.items():
    _Loader.add_implicit_resolver(_TAG + _name, re.compile(rf"({_pattern})\Z"), None)
