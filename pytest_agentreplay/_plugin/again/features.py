"""The choice of the features that a process needs in order that tests can be run again."""

from __future__ import annotations

import time
from collections.abc import Iterator
from pathlib import Path

from ..._support.clock import date
from ..cassettes import Cassettes
from ..options import ENVIRONMENT
from ..report import Report
from ..round_messages import BEGAN, ORDERS, Orders, orders_for
from .attempts import Attempting


def again_features(cassettes: Cassettes, report: Report) -> Iterator[object]:
    config = cassettes.config
    worker, orders = getattr(config, "workerinput", None), orders_for(config)
    config.stash.get(ENVIRONMENT, {}).pop(ORDERS, None)  # They are not for a round's own reruns.
    if orders or config.option.agent_replay_rerun:
        yield Attempting(cassettes, report, orders or Orders(date(time.time())), holds_back=False)
        if orders and not worker:
            from .results import ReportWriter

            yield ReportWriter(config, Path(orders.reports))
    elif worker:
        orders = Orders(worker.get(BEGAN) or date(time.time()))
        yield Attempting(cassettes, report, orders, holds_back=BEGAN in worker)
    else:
        from .rounds import Rounds

        began = date(time.time())
        yield Attempting(cassettes, report, Orders(began), holds_back=True)
        rounds = Rounds(config, report, Orders(began))
        yield from (rounds, rounds.results)
