"""A module that builds a client as it loads, in a run that has no keys and no mode.

Such a run sets placeholders only around covered tests, which is too late for that client. So a
module that has failed for want of a key is loaded once more, with placeholders. A run in which
every import passes never loads this file.
"""

from __future__ import annotations

import contextlib
import os
import re
import sys
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from types import FrameType
from typing import Any

import pytest

from ..._functions.ownership import is_own_module
from ..._providers.variables import Placeholders, placeholders, set_placeholders
from ..._support.patching import Patches
from .. import modules, names, options

_OF_A_KEY = re.compile(r"(?i)api[ _]?key|credential|specify a region")
"""What SDKs say where they do not name the variable."""
_LOOK_UPS = frozenset(["os", "collections.abc", "_collections_abc", __name__])
"""The modules that a question to the environment passes through."""


def second_chance(
    collector: pytest.Collector, report: pytest.CollectReport, *, may_retry: bool
) -> pytest.CollectReport:
    """The report of another try, if that passes. Otherwise this one, with the step to take.

    There is no other try where the imports have a cassette, since it would make its calls live.
    """
    config = collector.config
    failure = getattr(getattr(report, "call", None), "excinfo", None)
    missing = _missing_keys(config, failure.value) if failure else {}
    if not (failure and missing):
        return report
    loading = _modules_loading(failure.value)
    if may_retry and loading and _is_needed(collector, loading[-1]):
        sys.modules.pop(loading[0]["__name__"], None)  # `--import-mode=importlib` keeps its half.
        with _for_clients_only(missing):
            again = _collected_again(collector)
        if not again.failed:
            config.stash[options.LENT_PLACEHOLDERS] = True
            return again
    report.sections.append(("agent-replay", _step(config)))
    return report


def explain(config: pytest.Config, error: Exception) -> None:
    """Add the step to the error of one of the first conftest.py files, which ends the run."""
    cause: Any = error.__cause__
    if cause and _missing_keys(config, error):
        cause.__notes__ = [*getattr(cause, "__notes__", ()), _step(config)]


def _step(config: pytest.Config) -> str:
    return (
        "If this only lacks an API key, the cassettes need none. To set placeholders before "
        f"anything is imported: pytest {options.flag_for(config, 'replay')}"
    )


def _missing_keys(config: pytest.Config, error: BaseException) -> dict[str, str]:
    """The placeholders for what is unset, if the error speaks of that and there are cassettes."""
    missing = placeholders(may_record=False, root=config.rootpath)
    text = f"{error} {error.__cause__}"
    if not (_OF_A_KEY.search(text) or any(name in text.upper() for name in missing)):
        return {}
    settings = options.settings(config, config.known_args_namespace)
    return missing if settings.placeholders and _has_cassettes(config, settings.dir) else {}


def _has_cassettes(config: pytest.Config, setting: str) -> bool:
    if setting:
        return any((config.rootpath / Path(setting).expanduser()).rglob("*.jsonl"))
    folders = (folder for folder, _ in modules.walk(config, [config.rootpath]))
    return any(any(folder.glob("cassettes/*/*.jsonl")) for folder in folders)


def _modules_loading(error: BaseException) -> list[dict[str, Any]]:
    """The globals of each module whose import the error has ended, the outermost first."""
    frames = (frame for frame, _ in traceback.walk_tb(error.__traceback__))
    ended = [frame for frame in frames if frame.f_code.co_name == "<module>"]
    return [frame.f_globals for frame in ended if "__file__" in frame.f_globals]


def _is_needed(collector: pytest.Collector, failed: dict[str, Any]) -> bool:
    """Whether it is a test module that has cassettes, or that has failed within another module.

    A unit test may be the first to import the app, and its error would stop the whole run.
    """
    if not isinstance(collector, pytest.Module):
        return False
    config, path = collector.config, collector.path
    folder = names.folder_for(path, config.rootpath, options.settings(config).dir)
    return folder.exists() or Path(failed["__file__"]) != path


def _collected_again(module: pytest.Collector) -> pytest.CollectReport:
    """By pytest's own implementation, since the wrappers of the hook are still under way."""
    runner: Any = module.config.pluginmanager.get_plugin("runner")
    report: pytest.CollectReport = runner.pytest_make_collect_report(module)
    return report


@contextlib.contextmanager
def _for_clients_only(values: dict[str, str]) -> Iterator[None]:
    """Set placeholders, but tell the project's own code that asks for one that it is unset.

    So `skipif(not os.getenv(KEY))` still skips. `os.environ[KEY]` is no question, and gets it.
    """
    environment, ours, patches = type(os.environ), Placeholders(values), Patches()
    ours.set()
    hidden = set_placeholders()

    def is_hidden(mapping: Any, key: str, *args: object, **keywords: object) -> bool:
        if key not in hidden or not _is_the_project_asking():
            return False
        with contextlib.suppress(KeyError):
            return bool(mapping[key] == hidden[key])
        return False

    def get(mapping: Any, key: str, default: object = None) -> object:
        return default

    def contains(mapping: Any, key: str) -> bool:
        return False

    def setdefault(mapping: Any, key: str, default: str) -> str:
        mapping[key] = default
        return default

    answers: dict[str, Callable[..., object]]
    answers = {"get": get, "__contains__": contains, "setdefault": setdefault}
    for name, answer in answers.items():
        patches.set(environment, name, answer, is_hidden)
    try:
        yield
    finally:
        patches.undo()
        ours.unset()


def _is_the_project_asking() -> bool:
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_globals.get("__name__") in (*_LOOK_UPS, Patches.__module__):
        frame = frame.f_back
    return frame is not None and is_own_module(
        frame.f_globals.get("__name__", ""), frame.f_code.co_filename
    )
