"""The watch on the UUID generators and `tempfile`. Only what was made here is ever renamed.

It is started before collection in every pytest run, so it imports next to nothing.
"""

from __future__ import annotations

import functools
import os
import sys
import types
import uuid
from collections.abc import Callable
from typing import Any

from .patching import Patches

_STANDARD = ("uuid1", "uuid4", "uuid6", "uuid7")
_NATIVE = ("uuid_utils", "uuid_utils.compat", "fastuuid", "uuid6")
# These take a native generator by name when they are imported, which may be before we start.
_BORROWERS = ("langchain_core.utils.uuid", "langsmith._internal._uuid", "litellm._uuid")
_GENERATION, _NAMES = 20_000, 500


class Ids:
    """UUIDs as 32 hex digits, which can also be found by their first 8."""

    def __init__(self) -> None:
        self.all: set[str] = set()
        self.by_start: dict[str, str] = {}

    def add(self, digits: str) -> None:
        self.all.add(digits)
        self.by_start[digits[:8]] = digits


class GeneratedIds:
    """The UUIDs that a process has made: its first, for module-level ids, and its latest."""

    def __init__(self) -> None:
        self.generations = [Ids()]
        self.untold: list[str] | None = None
        """In a child process: those that its parent has yet to hear of."""
        self.temporary: dict[str, str] = {}
        """The first and the latest names of `tempfile`, each with the system's folder for them."""

    def note_name(self, name: str, folder: str) -> str:
        names = self.temporary
        if len(names) >= 2 * _NAMES:
            entries = list(names.items())
            self.temporary = names = dict(entries[: _NAMES // 2] + entries[-_NAMES:])
        names[name] = folder
        return name

    def note(self, value: Any) -> Any:
        self.add(value.hex)
        return value

    def add(self, digits: str) -> None:
        generations = self.generations
        if len(generations[-1].all) >= _GENERATION:
            generations[1:] = [*generations[1:][-1:], Ids()]
        generations[-1].add(digits)
        if self.untold is not None:
            self.untold.append(digits)
            if len(self.untold) > 3 * _GENERATION:
                del self.untold[_GENERATION : 2 * _GENERATION]


class _Watched:
    """A generator in disguise: libraries read its signature, and classes hold it unbound."""

    def __init__(
        self, generate: Callable[..., Any], module: types.ModuleType, ids: GeneratedIds
    ) -> None:
        functools.update_wrapper(self, generate)
        self.__module__ = module.__name__  # Where pickle finds it.
        self._generate, self._ids = generate, ids

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        return self._ids.note(self._generate(*args, **keywords))

    def __reduce__(self) -> str:
        return self._generate.__name__


def _detour(*args: Any, _watched: Any, **keywords: Any) -> Any:
    return _watched(*args, **keywords)


def watch(ids: GeneratedIds, patches: Patches) -> None:
    for name in _STANDARD:
        function = getattr(uuid, name, None)
        if not isinstance(function, types.FunctionType) or function.__module__ != "uuid":
            continue
        if function.__closure__ or function.__code__ is _detour.__code__:
            continue
        # The function's code is swapped, so that `from uuid import uuid4` is watched too.
        original = types.FunctionType(function.__code__, vars(uuid), name, function.__defaults__)
        original.__kwdefaults__ = function.__kwdefaults__
        patches.set(function, "__kwdefaults__", {"_watched": _Watched(original, uuid, ids)})
        patches.set(function, "__dict__", {**vars(function), "__wrapped__": original})
        patches.set(function, "__code__", _detour.__code__)

    def watch_native(module: types.ModuleType) -> None:
        for name in _STANDARD:
            generate = vars(module).get(name)
            if callable(generate) and not isinstance(generate, _Watched):
                watched = _Watched(generate, module, ids)
                for holder in filter(None, [module, *map(sys.modules.get, _BORROWERS)]):
                    for alias in [key for key, value in vars(holder).items() if value is generate]:
                        patches.set(holder, alias, watched)

    def watch_tempfile(module: Any) -> None:
        # Its functions are often imported by name, and all of them draw from this class.
        if sequence := getattr(module, "_RandomNameSequence", None):
            draw = sequence.__next__

            def __next__(self: Any) -> str:
                folder = os.path.join(os.fsdecode(module.tempdir or ""), "")
                return ids.note_name(draw(self), folder)

            patches.set(sequence, "__next__", __next__)

    patches.on_import("tempfile", watch_tempfile)
    for name in _NATIVE:
        patches.on_import(name, watch_native)
