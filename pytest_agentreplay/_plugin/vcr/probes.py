"""Probes: calls that a test module makes as it is imported, to learn whether to skip itself."""

from __future__ import annotations

from collections.abc import Generator

import pytest

from ..._engine.runtime import runtime
from ..report import Report


class Probes:
    """The feature that lets those fail as they would offline, where a miss would end the run."""

    def __init__(self, report: Report) -> None:
        self._report = report

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        def note() -> None:
            # What such a module defines, and what its tests do, may depend on the answer.
            self._report.evidence.probing.add(str(collector.path))
            self._report.probes.add(collector.nodeid or ".")

        outside = runtime.outside
        assert outside
        outer, outside.on_probe = outside.on_probe, note
        try:
            return (yield)
        finally:
            outside.on_probe = outer
