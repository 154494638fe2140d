"""The hooks as the engine calls them, under pytest and without it."""

from __future__ import annotations

from functools import lru_cache
from pathlib import Path
from typing import Any

import pluggy

from .._matching import rules
from .._providers import dialects
from .._support import disk, hookspecs
from .._support.errors import AgentReplayError
from .._support.model import Content
from .._support.settings import Settings
from .._wire.canonical import decode, encode

_PACKAGE = __name__.partition(".")[0]


def register_built_ins(manager: pluggy.PluginManager) -> None:
    for module in rules, dialects:
        if not manager.is_registered(module):
            manager.register(module)


def normalize(hooks: Any, settings: Settings, content: Content) -> None:
    hook = hooks.pytest_agent_replay_normalize
    if len(hook.get_hookimpls()) > 1:
        # Requests share their history. Ours copies what it changes, but the user's need not.
        fields = decode(encode([content.query, content.headers, content.body]))
        content.query, content.headers, content.body = fields
    hook(request=content, _settings=settings)


class _Manager(pluggy.PluginManager):
    """A plugin manager for use without pytest."""

    def parse_hookimpl_opts(self, plugin: object, name: str) -> Any:
        """As in pytest, the name is enough."""
        if not name.startswith(hookspecs.PREFIX):
            return None
        return super().parse_hookimpl_opts(plugin, name) or {}


@lru_cache
def installed_hooks() -> Any:
    """Without pytest: ours, and those of the installed pytest plugins that have any."""
    from importlib.metadata import entry_points

    manager = _Manager("pytest")
    manager.add_hookspecs(hookspecs)
    register_built_ins(manager)
    for entry in entry_points(group="pytest11"):
        if not entry.module.startswith(_PACKAGE + ".") and _mentions_our_hooks(entry.module):
            try:
                manager.register(entry.load(), entry.name)
            except Exception as error:
                raise AgentReplayError(f"Cannot load the plugin {entry.name}: {error}") from error
    return manager.hook


def _mentions_our_hooks(module: str) -> bool:
    """By its source, since importing every plugin would be slow and could do anything."""
    from importlib.util import find_spec

    package, *rest = module.split(".")
    spec = find_spec(package)
    if spec is None:
        return False
    paths = [Path(spec.origin)] if spec.origin and not rest else []
    for folder in spec.submodule_search_locations or ():
        base = Path(folder, *rest)
        paths += [base / "__init__.py", base.with_name(base.name + ".py")]
    return any(hookspecs.PREFIX.encode() in disk.read(path) for path in filter(disk.is_file, paths))
