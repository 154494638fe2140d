"""The choice of the updating features that a run needs."""

from __future__ import annotations

import sys
from collections.abc import Iterator

import pytest

from ..._support.model import Mode
from ..coverage import Coverage
from ..fixtures.fresh import FreshFixtures
from ..report import COUNTS, Report


def update_features(
    config: pytest.Config, coverage: Coverage, fresh: FreshFixtures, report: Report
) -> Iterator[object]:
    option, worker, since = config.option, getattr(config, "workerinput", None), ""
    if option.agent_replay_estimate:
        from .cassettes import UpdateCassettes
        from .estimate import Estimate

        yield (cassettes := UpdateCassettes(fresh))
        yield Estimate(config, cassettes, report)
        return
    if coverage.mode is Mode.FRESH:
        from .budget import StoppedFresh

        yield (stopped := StoppedFresh(config, report))
        since = stopped.since
    has_terminal = config.pluginmanager.has_plugin("terminal") and sys.stdout.isatty()
    shows = has_terminal and not worker and coverage.mode.may_record
    if shows or coverage.project.budget is not None or (worker and worker.get(COUNTS)):
        from .budget import RunBudget
        from .progress import Progress

        # The budget is told of a call before the line that shows it.
        run = RunBudget(config, report)
        yield from [Progress(config, run.budget)] if shows else []
        yield run
    if option.agent_replay_update or since:
        from .cassettes import UpdateCassettes
        from .evidence import UpdateEvidence
        from .settlement import UpdateSettlement

        yield (cassettes := UpdateCassettes(fresh, since))
        yield UpdateEvidence(cassettes, report)
        if not worker:
            yield UpdateSettlement(config, report)
