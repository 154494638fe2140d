"""The patches that send each child of a covered test to the proxy, by its environment.

`os.environ` is never changed, so the clients of this process see none of it. `multiprocessing`
starts its children in other ways, and they ask their parent's session themselves.
"""

from __future__ import annotations

import contextlib
import functools
import os
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextvars import ContextVar
from typing import Any

from ..._engine import context, proxies
from ..._engine.proof import is_a_proof
from ..._engine.runtime import runtime
from ..._engine.session import files_are_real
from ..._support.locks import native_lock
from ..._support.model import Mode
from ..._support.patching import Patches

Env = Mapping[Any, Any]

_ENV_OF_POPEN = 11
"""Its place among the arguments, with `self`."""
_ASKING_THE_SYSTEM = "platform", "ctypes.util", "uuid"
"""These modules of Python's run `uname` or `ldconfig`, as when an SDK is first used."""
_RUNNING_TESTS = "execnet.gateway_io", "pytest_agentreplay._plugin.reruns"
"""These start xdist's workers and our own reruns, which keep their calls in themselves."""
_is_starting: ContextVar[bool] = ContextVar("agent_replay_is_starting", default=False)
"""One way to start a child may use another."""
_exports: list[Mapping[str, str]] = []
_exporting = native_lock()


def patch(patches: Patches) -> None:
    patches.on_import("subprocess", functools.partial(_patch_subprocess, patches))
    patches.on_import("uvloop", functools.partial(_patch_uvloop, patches))
    for name in "posix_spawn", "posix_spawnp", "execve":
        if hasattr(os, name):
            patches.set(os, name, _with_env(getattr(os, name), 2))
    for name in "system", "execv":
        patches.set(os, name, _inheriting(getattr(os, name)))


@contextlib.contextmanager
def exported(changes: Mapping[str, str]) -> Iterator[None]:
    """Within, native code and the children that it starts see these. `os.environ` does not."""
    try:
        with _exporting:
            _exports.append(changes)
            _export(changes)
        yield
    finally:
        with _exporting:
            _exports.remove(changes)
            _export(changes)


def _export(names: Iterable[str]) -> None:
    """Blocks overlap in threads and tasks, and the latest that is still running counts."""
    for name in names:
        values = (each[name] for each in reversed(_exports) if name in each)
        value = next(values, os.environ.get(name))
        if value is None:
            os.unsetenv(name)
        else:
            os.putenv(name, value)


def _patch_subprocess(patches: Patches, module: Any) -> None:
    if isinstance(vars(module)["Popen"], type):  # A test may have put a mock there.
        patches.set(module.Popen, "__init__", _with_env(module.Popen.__init__, _ENV_OF_POPEN))


def _patch_uvloop(patches: Patches, module: Any) -> None:
    def with_env(start: Callable[..., Any]) -> Callable[..., Any]:
        def start_with_env(*args: Any, env: Env | None = None, **keywords: Any) -> Any:
            return start(*args, env=_environment(env), **keywords)

        return start_with_env

    for name in "subprocess_exec", "subprocess_shell":
        patches.set(module.Loop, name, with_env(getattr(module.Loop, name)))


def _with_env(start: Callable[..., Any], place: int) -> Callable[..., Any]:
    def start_with_env(*args: Any, **keywords: Any) -> Any:
        __tracebackhide__ = True
        if len(args) > place:
            args = (*args[:place], _environment(args[place]), *args[place + 1 :])
        elif (env := _environment(keywords.get("env"))) is not None:
            keywords["env"] = env
        with context.holding(_is_starting, True):
            return start(*args, **keywords)

    return start_with_env


def _inheriting(start: Callable[..., Any]) -> Callable[..., Any]:
    def start_inheriting(*args: Any, **keywords: Any) -> Any:
        changes = _changes(os.environ)
        with exported(changes) if changes else contextlib.nullcontext():
            return start(*args, **keywords)

    return start_inheriting


def _environment(given: Env | None) -> Env | None:
    try:
        items = (os.environ if given is None else given).items()
        env = {os.fsdecode(name): os.fsdecode(value) for name, value in items}
    except (AttributeError, TypeError):
        return given  # Python has its own words for that.
    changes = _changes(env)
    return env | changes if changes else given


def _starter() -> str:
    """The module whose code is starting a child."""
    for frame, _ in traceback.walk_stack(sys._getframe()):
        module: str = frame.f_globals.get("__name__", "")
        if module not in (__name__, "subprocess", Patches.__module__):
            return module
    return ""


def _is_of_a_replays_hook() -> bool:
    outside = runtime.outside
    return outside is not None and outside.refuses_models and _starter() not in _RUNNING_TESTS


def _changes(env: Mapping[str, str]) -> dict[str, str]:
    if _is_starting.get() or not files_are_real():
        return {}
    session = runtime.current()
    is_covered = session is not None and session.mode is not Mode.OFF
    is_held = is_a_proof() or _is_of_a_replays_hook()
    is_banned = runtime.is_under_a_ban()
    if not (is_covered or proxies.ports or is_held or is_banned):
        return {}
    if _starter() in _ASKING_THE_SYSTEM:
        return {}
    with context.holding(_is_starting, True):  # What we import may start a child itself.
        from . import gateway
        from .route import Route
        from .variables import changes_for

        own = {name: value for name, value in env.items() if os.environ.get(name) != value}
        caller = gateway.Caller(Route.of(env), own, is_a_child=True)
        entry = gateway.admit_by_url(env, caller)
        if entry is None and session and is_covered:
            entry = gateway.admit(session, caller)
        if entry is None and is_held:
            entry = gateway.admit_outside(caller)
        if entry is None and is_banned:
            entry = gateway.admit_under_a_ban(caller)
    return changes_for(env, entry) if entry else {}
