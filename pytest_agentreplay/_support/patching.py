"""Changes to other modules, made when they are imported and undone together."""

from __future__ import annotations

import importlib.util
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_INHERITED = object()


class Patches:
    """A set of changes to other modules. While it waits for an import, it is a finder."""

    def __init__(self) -> None:
        self._made: list[tuple[Any, str, Any, Any]] = []
        self._waiting: dict[str, list[Callable[[ModuleType], None]]] = {}
        self._finding: set[str] = set()

    def set(self, owner: Any, name: str, value: Any) -> None:
        inherited = isinstance(owner, type) and name not in vars(owner)
        before = vars(owner).get(name) if isinstance(owner, type) else getattr(owner, name)
        self._made.append((owner, name, _INHERITED if inherited else before, value))
        setattr(owner, name, value)

    def on_import(self, name: str, patch: Callable[[ModuleType], None]) -> None:
        """Call `patch` with the module: now, or once somebody else has imported it."""
        if sys.modules.get(name) is not None:
            patch(importlib.import_module(name))
        self._waiting.setdefault(name, []).append(patch)
        if self not in sys.meta_path:
            sys.meta_path.insert(0, self)

    def undo(self) -> None:
        self._waiting.clear()
        if self in sys.meta_path:
            sys.meta_path.remove(self)
        while self._made:
            owner, name, before, ours = self._made.pop()
            now = vars(owner).get(name) if isinstance(owner, type) else getattr(owner, name, None)
            # Another library's patch on top of ours stays. Ours does nothing from here on.
            if now is not ours:
                continue
            if before is _INHERITED:
                delattr(owner, name)
            else:
                setattr(owner, name, before)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name not in self._waiting or name in self._finding:
            return None
        self._finding.add(name)
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._finding.discard(name)
        if spec is None or not hasattr(spec.loader, "exec_module"):
            return None
        spec.loader = _PatchingLoader(spec, self._waiting[name])  # type: ignore[assignment]
        return spec


class _PatchingLoader:
    """A module's own loader, with our patches after it."""

    def __init__(self, spec: ModuleSpec, patches: list[Callable[[ModuleType], None]]) -> None:
        self._spec = spec
        self._loader: Any = spec.loader
        self._patches = patches

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        module.__loader__ = self._spec.loader = self._loader
        self._loader.exec_module(module)
        for patch in self._patches:
            patch(module)
