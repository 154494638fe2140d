"""Say what changed between two recordings: prompts, answers, tools, tokens and cost.

One cassette is compared with its .new recording, or with a git revision of itself. Ids and
timestamps do not count. The exit status is 1 if anything changed.
"""

from __future__ import annotations

import argparse
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

from .._engine.file import new_path
from .._explain.words import changes, one_line, shortened
from .._review import display, revisions
from .._review.comparison import Change, Comparison, Pair, compare
from .._review.digest import Digest
from .._review.reading import read, review
from .._review.recorded import ReviewedCassette
from .._secrets.secrets import Secrets
from .._support.errors import AgentReplayError
from .._support.figures import counted
from . import json_output, markdown, paths
from .secrets import secrets_by_file
from .terminal import Piece, complain, print_json, say

EXAMPLE = """
agent-replay diff                        # every cassette that has a .new recording
agent-replay diff old.jsonl new.jsonl    # two cassettes, or two folders
agent-replay diff tests --rev main       # against a git revision
agent-replay diff --rev HEAD --markdown  # a short review, for a pull request
"""
_EXCERPTS, _WHOLE = 3, 300
_Olds = dict[Path, Callable[[Secrets], ReviewedCassette]]
"""For each new recording, how to read the old one."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "old", metavar="OLD", type=Path, nargs="?", default=Path(), help="a cassette or a folder"
    )
    parser.add_argument("new", metavar="NEW", type=Path, nargs="?", help="the one to compare with")
    parser.add_argument("--rev", help="compare OLD with itself at this git revision")
    parser.add_argument("--full", action="store_true", help="print whole texts, not excerpts")
    parser.add_argument(
        "--markdown", action="store_true", help="write a review of under 8 kB for a pull request"
    )


def main(args: argparse.Namespace) -> int:
    if args.rev is not None and args.new:
        raise AgentReplayError("--rev compares one path with its own past, so it takes no NEW")
    if args.markdown and args.json:
        raise AgentReplayError("--markdown and --json are two forms of the output. Choose one")
    if args.rev is not None:
        olds = _in_revision(args.old, args.rev)
    else:
        olds = _in_other(args.old, args.new) if args.new else _beside_new(args.old)
    secrets_of = secrets_by_file()

    def with_old(new: Path) -> Comparison:
        secrets = secrets_of(new)
        return compare(olds[new](secrets), _any(new, secrets))

    batch = paths.Batch(list(olds), "Comparing", with_old)
    compared, differing, listed, digest = 0, 0, [], Digest()
    for comparison in batch:
        complain(*comparison.old.warnings, *comparison.new.warnings)
        compared, differing = compared + 1, differing + comparison.differs
        if args.json:
            listed.append(json_output.comparison(comparison))
        elif args.markdown:
            digest.add(comparison)
        elif comparison.differs:
            _show(comparison, args.full)
        elif comparison.is_left_unfinished:
            say(f"{comparison.new.path} is unfinished. Its calls so far are the same.")
    if args.json:
        print_json(listed)
    elif args.markdown:
        limits = markdown.LONG if args.full else markdown.SHORT
        sys.stdout.buffer.write(markdown.review(digest, batch.failed, limits).encode())
    elif compared:
        say(f"{differing or 'None'} of {counted(compared, 'cassette')} changed.")
    elif not batch.failed:
        say("Nothing to compare." if args.new or args.rev else "No cassette has a .new recording.")
    # Here 1 means that they differ, which a script must be able to tell from trouble.
    return 2 if batch.failed else int(differing > 0)


def _beside_new(path: Path) -> _Olds:
    if path.is_dir():
        files = paths.cassettes([path], paths.NEW_CASSETTES)
    else:
        files = [path if path.suffix == ".new" else new_path(path)]
        if not files[0].exists():
            paths.cassettes([path])
            raise AgentReplayError(
                f"{path} has no .new recording. Name another cassette, or use --rev HEAD."
            )
    return {new: partial(_any, new.with_suffix("")) for new in files}


def _in_other(old: Path, new: Path) -> _Olds:
    olds, news = paths.cassettes([old]), paths.cassettes([new])
    if old.is_dir() != new.is_dir():
        raise AgentReplayError("OLD and NEW must be two cassettes or two folders")
    if not old.is_dir():
        return {new: partial(_any, old)}
    names = {each.relative_to(old) for each in olds} | {each.relative_to(new) for each in news}
    return {new / name: partial(_any, old / name) for name in sorted(names)}


def _in_revision(path: Path, revision: str) -> _Olds:
    present = paths.cassettes([path])
    past = set(revisions.files_at(revision, path))
    gone = [each for each in past if each.suffix == ".jsonl" and not each.exists()]
    gone = [each for each in gone if paths.has_our_lines(revisions.bytes_at(revision, each))]

    def old(file: Path, secrets: Secrets) -> ReviewedCassette:
        data = revisions.bytes_at(revision, file) if file in past else b""
        return review(data, Path(f"{file}@{revision}"), secrets)

    return {file: partial(old, file) for file in sorted([*present, *gone])}


def _any(path: Path, secrets: Secrets) -> ReviewedCassette:
    """A cassette that one side lacks has no calls there."""
    return read(path, secrets) if path.exists() else review(b"", path)


def _show(comparison: Comparison, full: bool) -> None:
    old, new = comparison.old, comparison.new
    for sign, each, style in ("---", old, "bold red"), ("+++", new, "bold green"):
        state = " [unfinished]" if each.totals.size else " [absent]"
        say((f"{sign} {each.path}{'' if each.cassette.finished else state}", style))
    for pair in comparison.pairs:
        if pair.state != "same":
            _heading(pair)
            for change in pair.changes:
                _change(change, full)
    say()
    olds, news = (
        {"tools": ", ".join(each.tool_names) or "none", **display.figures(each.totals)}
        for each in (old, new)
    )
    for name, before in olds.items():
        after = news[name]
        if before != after:
            say((f"  {name:11}", "bold"), (before, "red"), " → ", (after, "green"))
        elif before not in ("none", "0", "-"):
            say((f"  {name:11}{before}", "dim"))
    say()


def _heading(pair: Pair) -> None:
    call = pair.new or pair.old
    assert call
    moved = pair.old and pair.new and pair.old.number != pair.new.number
    was = f" (was #{pair.old.number})" if pair.old and moved else ""
    say()
    say((f"#{call.number}{was} {pair.state}", "bold"), (f"  {call.model or call.address}", "dim"))


def _change(change: Change, full: bool) -> None:
    old, new = change.old, change.new
    say((f"  {change.where}", "cyan"))
    is_whole = full or max(len(old), len(new)) <= 80 or change.where == "url"
    # Whole lines would not show a change that lies in the white space alone.
    if not (old and new) or (is_whole and old.split() != new.split()):
        for sign, text, style in ("-", old, "red"), ("+", new, "green"):
            for line in (text if full else shortened(text, _WHOLE)).splitlines():
                say((f"    {sign} {line}", style))
        return
    found = changes(old, new, _EXCERPTS + 1)
    for each in found[:_EXCERPTS]:
        marked: list[Piece] = [
            (f"{opening}{display.spelt_out(shortened(text, _WHOLE))}{closing}", style)
            for opening, text, closing, style in [
                ("[-", each.old, "-]", "red"),
                ("{+", each.new, "+}", "green"),
            ]
            if text
        ]
        say("    ", one_line(each.before), *marked, one_line(each.after))
    if len(found) > _EXCERPTS:
        say(("    and more, which --full shows", "dim"))
