"""Print the journal of a run, one event a line: hits, misses, recordings and phases.

With no RUN, those of the last pytest run.
"""

from __future__ import annotations

import argparse
import sys
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from .._engine.events import CACHE_FOLDER
from .._explain.words import one_line
from .._journal.journal import Journal
from .._review.display import as_json
from .._support.errors import AgentReplayError
from .._support.settings import cache_folder, suggestion
from .terminal import complain, print_json, say

EXAMPLE = """
agent-replay events --kind miss --kind phase
agent-replay events nightly --journal state/journal --follow
"""
_POLL_SECONDS = 0.2
_STYLES = {"hit": "green", "recorded": "yellow", "miss": "red", "error": "red", "phase": "cyan"}
_BARE = ("test", "method", "url", "step", "status", "cause")
_SAID_BY = {"cause": ("message",), "step": ("name", "cycle")}
_ONLY_IN_JSON = ("key", "start_hash", "end_hash", "result_hash")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", nargs="?", help="a run id")
    parser.add_argument(
        "--journal", metavar="FOLDER", type=Path, help="default: the one in pytest's cache folder"
    )
    parser.add_argument("--offset", metavar="N", type=_count, default=0, help="start at event N")
    parser.add_argument("--limit", metavar="N", type=_count, help="stop after N events")
    parser.add_argument(
        "--kind", metavar="K", action="append", help="only events of this kind; may be repeated"
    )
    parser.add_argument("--follow", action="store_true", help="wait for more, until Ctrl-C")


def main(args: argparse.Namespace) -> int:
    journal = Journal(args.journal or cache_folder(Path.cwd()) / "d" / CACHE_FOLDER)
    if journal.folder.is_file():
        raise AgentReplayError(f"{args.journal} is a file, and --journal takes a folder")
    run = _chosen(journal, args.run, args.follow)
    events = _events(journal, run, args.offset, args.follow)
    wanted = (event for event in events if not args.kind or event["kind"] in args.kind)
    for event in islice(wanted, args.limit):
        if args.json:
            print_json(event, indent=None)
        else:
            _show(event)
    if not args.json and args.limit is None:
        sys.stdout.flush()
        for event in journal.left_executing(run):
            within = f" of {event['test']}" if event.get("test") else ""
            complain(f"step {event.get('step')}{within} was left executing")
    return 0


def _count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number, 0 or more")
    return min(int(text), sys.maxsize)


def _chosen(journal: Journal, run: str | None, follow: bool) -> str:
    while not (runs := journal.runs()) and follow and not run:
        time.sleep(_POLL_SECONDS)
    if run and (follow or run in runs):
        return run
    if not runs:
        raise AgentReplayError(
            f"no runs in {journal.folder}. Run pytest first, or name a folder with --journal."
        )
    if run:
        raise AgentReplayError(f"no run {run!r} in {journal.folder}. {suggestion(run, runs[-5:])}")
    return runs[-1]


def _events(journal: Journal, run: str, offset: int, follow: bool) -> Iterator[dict[str, Any]]:
    while True:
        events = journal.read_window(run, offset, 1000)
        yield from events
        if events:
            offset = events[-1]["offset"] + 1
        elif follow:
            sys.stdout.flush()
            time.sleep(_POLL_SECONDS)
        else:
            return


def _show(event: dict[str, Any]) -> None:
    fields = {name: value for name, value in event.items() if name not in _ONLY_IN_JSON}
    offset, kind, at = fields.pop("offset"), str(fields.pop("kind")), fields.pop("at", "")
    for name, repeats in _SAID_BY.items():
        if name in fields:
            fields = {key: value for key, value in fields.items() if key not in repeats}
    bare = [str(fields.pop(name)) for name in _BARE if fields.get(name)]
    named = [f"{name}={as_json(value)}" for name, value in fields.items() if value != ""]
    say(
        (one_line(f"{offset:>4}  {at}").rstrip() + "  ", "dim"),
        (one_line(f"{kind:8}"), _STYLES.get(kind, "bold")),
        one_line("".join(f"  {word}" for word in bare + named)),
    )
