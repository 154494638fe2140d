"""Sum up calls, tokens, cost, size and age, by model and by file.

Costs are today's list prices. A + after one says that some calls have no known price.
"""

from __future__ import annotations

import argparse
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import date, datetime, timezone
from typing import Any

from .._cassette.lines import encode_line
from .._review import Call, Reviewed, Totals, read, words
from .._support.figures import counted
from . import paths, records
from .terminal import add_json_option, complain, print_json, say, table

EXAMPLE = """
agent-replay stats tests
agent-replay stats --json | jq .total.cost
"""


@dataclass(frozen=True, slots=True)
class _Figures:
    totals: Totals = field(default_factory=Totals)
    size: int = 0
    oldest: str = ""

    def __add__(self, other: _Figures) -> _Figures:
        oldest = _oldest([self.oldest, other.oldest])
        return _Figures(self.totals + other.totals, self.size + other.size, oldest)

    @property
    def days(self) -> int | None:
        try:
            return (datetime.now(timezone.utc).date() - date.fromisoformat(self.oldest[:10])).days
        except ValueError:
            return None

    def record(self) -> dict[str, Any]:
        ages = {"recorded_at": self.oldest or None, "age_days": self.days}
        return records.totals(self.totals) | {"bytes": self.size} | ages


def add_arguments(parser: argparse.ArgumentParser) -> None:
    paths.add_paths_argument(parser)
    add_json_option(parser)


def main(args: argparse.Namespace) -> int:
    batch = paths.Batch(paths.some(paths.cassettes(args.paths), args.paths), "Reading", read)
    files: dict[str, _Figures] = {}
    models: dict[str, _Figures] = {}
    for reviewed in batch:
        for warning in reviewed.warnings:
            complain(warning)
        files[str(reviewed.path)] = _Figures(reviewed.totals, reviewed.size, reviewed.recorded_at)
        for model, calls in reviewed.calls_by_model.items():
            models[model] = models.get(model, _Figures()) + _figures(reviewed, calls)
    models = dict(sorted(models.items(), key=lambda item: (not item[0], item[0])))
    total = sum(files.values(), _Figures())
    if args.json:
        print_json(
            {
                "files": [{"path": path} | each.record() for path, each in files.items()],
                "models": [{"model": name or None} | e.record() for name, e in models.items()],
                "total": total.record(),
            }
        )
    elif files:
        _table("file", files, total)
        _table("model", {name or "(no model)": each for name, each in models.items()}, total)
        extent = f"{counted(len(files), 'cassette')}, {words.size(total.size)}"
        say((f"Total: {extent}, {words.summary(total.totals)}", "bold"))
    return batch.status


def _figures(reviewed: Reviewed, calls: list[Call]) -> _Figures:
    """A part that two models share counts for both."""
    cassette, lines = reviewed.cassette, [call.line for call in calls]
    lines += [cassette.parts[n] for n in cassette.reader.in_use(lines) & cassette.parts.keys()]
    size = sum(len(encode_line(line)) for line in lines)
    return _Figures(Totals.of(calls), size, _oldest(call.at for call in calls))


def _oldest(times: Iterable[str]) -> str:
    return min(filter(None, times), default="")


def _table(title: str, groups: Mapping[str, _Figures], total: _Figures) -> None:
    head = [title, "calls", "tokens in", "tokens out", "cost", "size", "age", "drifted"]
    rows = [
        [
            name,
            f"{each.totals.calls:,}",
            f"{each.totals.usage.input_tokens:,}",
            f"{each.totals.usage.output_tokens:,}",
            words.cost_of(each.totals),
            words.size(each.size),
            "-" if each.days is None else f"{each.days:,} d",
            f"{each.totals.drifted or ''}",
        ]
        for name, each in groups.items()
    ]
    shown = slice(None if total.totals.drifted else -1)
    table(head[shown], [row[shown] for row in rows])
    say()
