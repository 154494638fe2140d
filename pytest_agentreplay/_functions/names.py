"""Names that stay the same wherever the project lies, and however its files are imported."""

from __future__ import annotations

import contextlib
import functools
import inspect
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from types import CodeType
from typing import Any

from .._support import disk

_PROJECT_FILES = ("pyproject.toml", "setup.py", "setup.cfg", "pytest.ini", "tox.ini", ".git")
_PACKAGE = "pytest_agentreplay."
# Keys and results name our own classes by where the first release had them, wherever they are now.
_RELEASED_IN = {
    name: module
    for module, names in {
        "_agents.ledger": "AgentReport AgentTurn",
        "_api.calls": "Call",
        "_dialects.meaning": "Meaning Message ToolCall Usage",
        "_errors": "AgentReplayError AgentReplayWarning LimitError",
        "_journal": "Journal",
        "_model": "Content Request Response",
        "_proxy": "Proxy",
        "_steps.phases": "Step",
        "_steps.windows": "Window",
    }.items()
    for name in names.split()
}


def function_name(function: Any) -> str:
    """`package.module.Class.function`."""
    function = innermost(function)
    code = getattr(function, "__code__", None)
    if code is None:
        owner = getattr(function, "__module__", None) or ""
        return f"{_module_name(owner)}.{function.__qualname__}".lstrip(".")
    file = function.__globals__.get("__file__")
    name = f"{_dotted(file) if file else '__main__'}.{function.__qualname__}"
    if code.co_name == "<lambda>":
        # It has no name of its own, so it goes by what it mentions.
        name += f"({', '.join(sorted({*code.co_freevars, *global_names(code)}))})"
    return name


def class_name(kind: type) -> str:
    if kind.__module__.startswith(_PACKAGE) and kind.__qualname__ in _RELEASED_IN:
        return f"{_PACKAGE}{_RELEASED_IN[kind.__qualname__]}.{kind.__qualname__}"
    if kind.__module__ == "builtins":
        return kind.__qualname__
    return f"{_module_name(str(kind.__module__))}.{kind.__qualname__}"


def innermost(function: Any) -> Any:
    """What is really run, under any decorators, partials and bindings."""
    while True:
        function = inspect.unwrap(function)
        if isinstance(function, functools.partial):
            function = function.func
        elif inspect.ismethod(function):
            function = function.__func__
        elif hasattr(function, "__qualname__"):
            return function
        else:
            return type(function).__call__


def closure(function: Any) -> dict[str, Any]:
    found = {}
    for index, cell in enumerate(getattr(function, "__closure__", None) or ()):
        with contextlib.suppress(ValueError):  # Not assigned yet.
            found[function.__code__.co_freevars[index]] = cell.cell_contents
    return found


def global_names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from global_names(constant)


def essence(code: CodeType) -> tuple[object, ...]:
    """Without line numbers: the same lambda, written twice, is one function."""
    constants = [essence(each) if isinstance(each, CodeType) else each for each in code.co_consts]
    return code.co_code, code.co_names, constants


@dataclass(eq=False)
class Code:
    """What a function does. pytest rewrites its assertions here, and not in a spawned child."""

    essence: tuple[object, ...]
    place: tuple[str, int]
    is_rewritten: bool

    @classmethod
    def of(cls, code: CodeType) -> Code:
        place = code.co_filename, code.co_firstlineno
        return cls(essence(code), place, "@pytest_ar" in global_names(code))

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Code) and self.is_rewritten != other.is_rewritten:
            return self.place == other.place
        return isinstance(other, Code) and self.essence == other.essence


def is_a_project(folder: Path) -> bool:
    return any(disk.exists(folder / name) for name in _PROJECT_FILES)


def _module_name(module: str) -> str:
    file = getattr(sys.modules.get(module), "__file__", None)
    if module.partition(".")[0] in sys.stdlib_module_names:
        return module.partition(".")[0]  # Its inner modules move between versions of Python.
    return _dotted(file) if isinstance(file, str) and file.endswith(".py") else module


@functools.cache
def _dotted(file: str) -> str:
    """By the packages that the file lies in. The project's own folder may have any name."""
    path = Path(file).absolute()
    pieces = [] if path.stem == "__init__" else [path.stem]
    for folder in path.parents:
        if is_a_project(folder) or not disk.is_file(folder / "__init__.py"):
            break
        pieces.insert(0, folder.name)
    return ".".join(pieces) or "__init__"
