"""The parts of the plugin that hang on a run's `on_open` and `on_close`."""

from __future__ import annotations

import importlib
from collections.abc import Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .run import Run


def plugins(run: Run) -> Iterator[object]:
    option = run.config.option
    wanted = {
        "vcr.takeover": option.agent_replay_from_vcr or run.coverage.project.vcr,
        "drift": option.agent_replay_accept_drift,
        "prune.removal": option.agent_replay_prune,
        "journal": True,
        "spending": True,
        "colour": True,
    }
    for name in filter(wanted.get, wanted):
        yield from importlib.import_module(f".{name}", __package__).plugins(run)
