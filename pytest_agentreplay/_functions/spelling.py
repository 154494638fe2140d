"""The spelling of a syntax tree, which is the same on every Python and under every formatter.

`ast.dump` is not: it lists the fields that its Python has, and f-strings as that has cut them up.
"""

from __future__ import annotations

import ast
from collections.abc import Mapping
from typing import Any

_MEANINGLESS = frozenset(["ctx", "kind", "type_comment", "simple"])


def spelt(tree: Any, replaced: Mapping[ast.AST, str] = {}) -> str:
    """A text for a node or a list of nodes. `replaced` has the texts of those to be left out."""
    words: list[str] = []
    waiting = [tree]  # A prompt that is joined by `+` may be too deep for recursion.
    while waiting:
        item = waiting.pop()
        if isinstance(item, list):
            words.append(f"[{len(item)}]")
            waiting += reversed(item)
        elif not isinstance(item, ast.AST):
            words.append(hex(item) if type(item) is int else ascii(item))
        elif item in replaced:
            words.append(ascii(replaced[item]))
        else:
            node = _without_layout(item)
            fields = _fields(node)
            words.append(f"{type(node).__name__}({','.join(fields)})")
            waiting += reversed(fields.values())
    return " ".join(words)


def _fields(node: ast.AST) -> dict[str, Any]:
    """A field that a later Python adds is empty in code that an earlier one can run."""
    values = {name: getattr(node, name, None) for name in sorted(set(node._fields) - _MEANINGLESS)}
    return {name: value for name, value in values.items() if value not in (None, [])}


def _without_layout(node: ast.AST) -> ast.AST:
    match node:
        case ast.Expr(ast.Constant(str(docstring))):
            # It counts, since some libraries make a prompt of it. But formatters indent it anew.
            return ast.Expr(ast.Constant(" ".join(docstring.split())))
        case ast.Delete([ast.Tuple(targets)]):
            return ast.Delete(targets)  # A formatter puts a long line of them in brackets.
        case ast.JoinedStr(pieces):
            return _joined(pieces)
    return node


def _joined(pieces: list[ast.expr]) -> ast.expr:
    """An f-string, with exactly one text before, between and after its fields."""
    joined: list[ast.expr] = []
    text = ""
    for piece in pieces:
        if isinstance(piece, ast.Constant):
            text += str(piece.value)
        else:
            joined += [ast.Constant(text), piece]
            text = ""
    return ast.JoinedStr([*joined, ast.Constant(text)]) if joined else ast.Constant(text)
