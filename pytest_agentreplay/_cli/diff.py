"""Say what changed between two recordings: prompts, answers, tools, tokens and cost.

One cassette is compared with its .new recording, or with a git revision of itself. Ids and
timestamps do not count. The exit status is 1 if anything changed.
"""

from __future__ import annotations

import argparse
from collections.abc import Callable
from pathlib import Path

from .._engine.file import new_path
from .._explain.words import changes, one_line, shortened
from .._review import Change, Comparison, Pair, Reviewed, compare, read, review, revisions, words
from .._secrets.secrets import Secrets
from .._support.errors import AgentReplayError
from .._support.figures import counted
from . import paths, records
from .secrets import secrets_by_file
from .terminal import Piece, add_json_option, complain, print_json, say

EXAMPLE = """
agent-replay diff                        # every cassette that has a .new recording
agent-replay diff old.jsonl new.jsonl    # two cassettes, or two folders
agent-replay diff tests --rev main       # against a git revision
"""
_EXCERPTS, _WHOLE = 3, 300
_SecretsOf = Callable[[Path], Secrets]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "old", metavar="OLD", type=Path, nargs="?", default=Path(), help="a cassette or a folder"
    )
    parser.add_argument("new", metavar="NEW", type=Path, nargs="?", help="the one to compare with")
    parser.add_argument("--rev", help="compare OLD with itself at this git revision")
    parser.add_argument("--full", action="store_true", help="print whole texts, not excerpts")
    add_json_option(parser)


def main(args: argparse.Namespace) -> int:
    if args.rev is not None and args.new:
        raise AgentReplayError("--rev compares one path with its own past, so it takes no NEW")
    secrets_of = secrets_by_file([])
    if args.rev is not None:
        batch = _against_revision(args.old, args.rev, secrets_of)
    elif args.new:
        batch = _against_other(args.old, args.new, secrets_of)
    else:
        batch = _against_new(args.old, secrets_of)
    compared, differing, listed = 0, 0, []
    for comparison in batch:
        for warning in (*comparison.old.warnings, *comparison.new.warnings):
            complain(warning)
        compared, differing = compared + 1, differing + comparison.differs
        if args.json:
            listed.append(records.comparison(comparison))
        elif comparison.differs:
            _show(comparison, args.full)
    if args.json:
        print_json(listed)
    elif compared:
        say(f"{differing or 'None'} of {counted(compared, 'cassette')} changed.")
    elif not batch.failed:
        say("Nothing to compare." if args.new or args.rev else "No cassette has a .new recording.")
    # Here 1 means that they differ, which a script must be able to tell from trouble.
    return 2 if batch.failed else int(differing > 0)


def _against_new(path: Path, secrets_of: _SecretsOf) -> paths.Batch[Comparison]:
    if path.is_dir():
        files = paths.cassettes([path], paths.NEW_CASSETTES)
    else:
        files = [path if path.suffix == ".new" else new_path(path)]
        if not files[0].exists():
            paths.cassettes([path])
            raise AgentReplayError(
                f"{path} has no .new recording. Name another cassette, or use --rev HEAD."
            )
    return paths.Batch(
        files, "Comparing", lambda new: _compared(new.with_suffix(""), new, secrets_of(new))
    )


def _against_other(old: Path, new: Path, secrets_of: _SecretsOf) -> paths.Batch[Comparison]:
    olds, news = paths.cassettes([old]), paths.cassettes([new])
    if old.is_dir() != new.is_dir():
        raise AgentReplayError("OLD and NEW must be two cassettes or two folders")
    if not old.is_dir():
        return paths.Batch([old], "Comparing", lambda _: _compared(old, new, secrets_of(new)))
    names = {each.relative_to(old) for each in olds} | {each.relative_to(new) for each in news}
    return paths.Batch(
        sorted(names),
        "Comparing",
        lambda name: _compared(old / name, new / name, secrets_of(new / name)),
    )


def _against_revision(path: Path, revision: str, secrets_of: _SecretsOf) -> paths.Batch[Comparison]:
    present = paths.cassettes([path])
    past = set(revisions.files_at(revision, path))
    gone = [each for each in past if each.suffix == ".jsonl" and not each.exists()]
    gone = [each for each in gone if paths.has_our_lines(revisions.bytes_at(revision, each))]

    def compared(file: Path) -> Comparison:
        data = revisions.bytes_at(revision, file) if file in past else b""
        secrets = secrets_of(file)
        return compare(review(data, Path(f"{file}@{revision}"), secrets), _any(file, secrets))

    return paths.Batch(sorted([*present, *gone]), "Comparing", compared)


def _compared(old: Path, new: Path, secrets: Secrets) -> Comparison:
    return compare(_any(old, secrets), _any(new, secrets))


def _any(path: Path, secrets: Secrets) -> Reviewed:
    """A cassette that one side lacks has no calls there."""
    return read(path, secrets) if path.exists() else review(b"", path)


def _show(comparison: Comparison, full: bool) -> None:
    old, new = comparison.old, comparison.new
    for sign, each, style in ("---", old, "bold red"), ("+++", new, "bold green"):
        state = "" if each.finished else " [unfinished]" if each.size else " [absent]"
        say((f"{sign} {each.path}{state}", style))
    for pair in comparison.pairs:
        if pair.state != "same":
            _heading(pair)
            for change in pair.changes:
                _change(change, full)
    say()
    figures = {
        "tools": [", ".join(each.tool_names) or "none" for each in (old, new)],
        "calls": [f"{each.totals.calls:,}" for each in (old, new)],
        "tokens in": [f"{each.totals.usage.input_tokens:,}" for each in (old, new)],
        "tokens out": [f"{each.totals.usage.output_tokens:,}" for each in (old, new)],
        "cost": [words.cost_of(each.totals) for each in (old, new)],
    }
    for name, (before, after) in figures.items():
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
    name = (call.meaning and call.meaning.model) or words.address(call)
    say()
    say((f"#{call.number}{was} {pair.state}", "bold"), (f"  {name}", "dim"))


def _change(change: Change, full: bool) -> None:
    old, new = change.old, change.new
    say((f"  {change.where}", "cyan"))
    if full or not (old and new) or max(len(old), len(new)) <= 80 or change.where == "url":
        for sign, text, style in ("-", old, "red"), ("+", new, "green"):
            for line in (text if full else shortened(text, _WHOLE)).splitlines():
                say((f"    {sign} {line}", style))
        return
    found = changes(old, new, _EXCERPTS + 1)
    for each in found[:_EXCERPTS]:
        marked: list[Piece] = [
            (f"{opening}{shortened(one_line(text), _WHOLE)}{closing}", style)
            for opening, text, closing, style in [
                ("[-", each.old, "-]", "red"),
                ("{+", each.new, "+}", "green"),
            ]
            if text
        ]
        say("    ", one_line(each.before), *marked, one_line(each.after))
    if len(found) > _EXCERPTS:
        say(("    and more, which --full shows", "dim"))
