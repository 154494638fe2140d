"""A source file, and the place in it of a function that has been loaded from it."""

from __future__ import annotations

import ast
import functools
import linecache
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from types import CodeType
from typing import Any, NamedTuple

from .._support import disk
from .names import Code

Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
Block = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef

_STARTED = time.time() - 2  # Some file systems round their times.
_NAME = "<agent-replay>"
_FAR = 10**7
"""A line that no file has."""


class Place(NamedTuple):
    """A function or a class, with those around it from the outermost inwards."""

    node: Function | Block
    around: tuple[Block, ...]

    @property
    def name(self) -> str:
        return getattr(self.node, "name", "<lambda>")

    @property
    def line(self) -> int:
        """Compiled code starts at its first decorator."""
        return min(each.lineno for each in [self.node, *getattr(self.node, "decorator_list", ())])

    @property
    def qualified_name(self) -> str:
        """Without the `<locals>` that Python puts after a function."""
        return ".".join([*(each.name for each in self.around), self.name])


class File:
    """The syntax tree of a file, with its functions and classes."""

    def __init__(self, text: bytes | str) -> None:
        self._text = text
        self.tree: ast.Module = _compiled(text, ast.PyCF_ONLY_AST)
        self.places: list[Place] = []
        self.variables: set[str] = set()
        """The names that code may assign as it runs, by `global` or as an attribute."""
        waiting: list[tuple[ast.AST, tuple[Block, ...]]] = [(self.tree, ())]
        for node, around in waiting:
            if isinstance(node, Function | Block):
                self.places.append(Place(node, around))
            elif isinstance(node, ast.Global):
                self.variables.update(node.names)
            elif isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
                self.variables.add(node.attr)
            within = (*around, node) if isinstance(node, Block) else around
            waiting += [(child, within) for child in ast.iter_child_nodes(node)]

    def place_of(self, code: CodeType, *, may_be_edited: bool) -> Place | None:
        """`None` if the file no longer has the function that was loaded."""
        named = [
            place
            for place in self.places
            if place.name == code.co_name and isinstance(place.node, Function)
        ]
        on_its_line = [place for place in named if place.line == code.co_firstlineno]
        if len(on_its_line) == 1 and not may_be_edited:
            return on_its_line[0]
        # Only their code tells two lambdas on one line apart, or a function from its next version.
        compiled = self._lambdas if code.co_name == "<lambda>" else self._functions
        for place in on_its_line + named:
            if place.node in compiled and _is_same(place.node, compiled[place.node], code):
                return place
        return None

    @functools.cached_property
    def _functions(self) -> dict[ast.AST, CodeType]:
        found = {
            (code.co_name, code.co_firstlineno): code for code in _within(_compiled(self.tree))
        }
        places = [place for place in self.places if (place.name, place.line) in found]
        return {place.node: found[place.name, place.line] for place in places}

    @functools.cached_property
    def _lambdas(self) -> dict[ast.AST, CodeType]:
        """In a copy of the tree each gets a line of its own, by which its code is known."""
        copy = _compiled(self._text, ast.PyCF_ONLY_AST)
        by_line: dict[int, ast.AST] = {}
        for node, its_copy in zip(ast.walk(self.tree), ast.walk(copy), strict=True):
            if isinstance(its_copy, ast.Lambda):
                line = _FAR + len(by_line)
                by_line[line] = node
                its_copy.lineno = its_copy.end_lineno = line
                its_copy.col_offset = its_copy.end_col_offset = 0
        codes = [code for code in _within(_compiled(copy)) if code.co_firstlineno in by_line]
        return {by_line[code.co_firstlineno]: code for code in codes}


def read(path: str, namespace: dict[str, Any]) -> File | None:
    """The file of the module that has this namespace, if its source is to be had."""
    try:
        text: bytes | str = disk.read(path)
    except (OSError, ValueError):  # It may be in a zip file, or be the cell of a notebook.
        text = "".join(linecache.getlines(path, namespace))
    try:
        return _parsed(text) if text else None
    except (SyntaxError, ValueError, RecursionError):
        return None


def find(code: CodeType, namespace: dict[str, Any]) -> tuple[File, Place | None] | None:
    """The file of a function, with its place there unless it has been edited since its import."""
    path = str(namespace.get("__file__") or "")
    # Code from a cache names the folder that it was compiled in, which may be another checkout.
    if Path(path).name != Path(code.co_filename).name:
        path = code.co_filename
    file = read(path, namespace)
    if file is None:
        return None
    try:
        return file, file.place_of(code, may_be_edited=_is_new(path))
    except (SyntaxError, ValueError, RecursionError):  # It parses, but does not compile.
        return file, None


def bytecode(code: CodeType) -> str:
    """A text for compiled code, without its line numbers. It differs from Python to Python."""
    constants = [_spelt_constant(each) for each in code.co_consts]
    return ascii([code.co_code, code.co_names, code.co_varnames, code.co_freevars, constants])


_parsed = functools.lru_cache(maxsize=32)(File)


def _compiled(source: Any, flags: int = 0) -> Any:
    # The import has warned of bad escapes already, and `-W error` would make these errors.
    warnings.filterwarnings("ignore", module=_NAME)
    return compile(source, _NAME, "exec", flags, dont_inherit=True)


def _is_new(path: str) -> bool:
    status = disk.found_at(path)
    return status is not None and status.st_mtime > _STARTED


def _is_same(node: ast.AST, compiled: CodeType, loaded: CodeType) -> bool:
    if not Code.of(loaded).is_rewritten:
        return bytecode(compiled) == bytecode(loaded)
    # pytest has rewritten its assertions, so all that can be compared is the texts in it.
    written = {each.value for each in ast.walk(node) if isinstance(each, ast.Constant)}
    return written.intersection(_texts(compiled)) <= set(_texts(loaded))


def _within(code: CodeType) -> Iterator[CodeType]:
    for each in code.co_consts:
        if isinstance(each, CodeType):
            yield each
            yield from _within(each)


def _texts(constant: object) -> Iterator[str]:
    if isinstance(constant, str):
        yield constant
    elif isinstance(constant, CodeType):
        yield from _texts(constant.co_consts)
    elif isinstance(constant, tuple | frozenset):
        for each in constant:
            yield from _texts(each)


def _spelt_constant(constant: object) -> str:
    if isinstance(constant, frozenset):
        return str(sorted(map(ascii, constant)))
    return bytecode(constant) if isinstance(constant, CodeType) else ascii(constant)
