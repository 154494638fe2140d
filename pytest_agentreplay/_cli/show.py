"""Print cassettes as conversations: roles, joined streams, tool calls and usage.

History that a request repeats is folded away.
"""

from __future__ import annotations

import argparse
from collections.abc import Iterator

from .._explain.words import shortened
from .._providers.meaning import Message
from .._review import display
from .._review.reading import read
from .._review.recorded import RecordedCall, ReviewedCassette
from .._support.figures import counted, dollars
from . import json_output, paths
from .secrets import secrets_by_file
from .terminal import complain, labelled, print_json, say

EXAMPLE = """
agent-replay show tests/cassettes/test_agent/test_refund.jsonl

# Let `git diff` show cassettes this way:
echo '**/cassettes/**/*.jsonl diff=cassette' >> .gitattributes
git config diff.cassette.textconv 'f() { agent-replay show "$1" || cat "$1"; }; f'
"""
_BODY = 600
_STYLES = {"system": "magenta", "user": "cyan", "assistant": "green", "tool": "yellow"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    paths.add_paths_argument(parser)
    parser.add_argument(
        "--full", action="store_true", help="repeat the history, and cut no body short"
    )


def main(args: argparse.Namespace) -> int:
    files = paths.some(paths.cassettes(args.paths), args.paths)
    secrets_of = secrets_by_file()
    batch, listed = paths.Batch(files, "Reading", lambda path: read(path, secrets_of(path))), []
    for index, reviewed in enumerate(batch):
        complain(*reviewed.warnings)
        if args.json:
            listed.append(json_output.cassette(reviewed, args.full))
            continue
        # Git hands its textconv a temporary file, whose name would show in every diff.
        if files != args.paths[:1]:
            say(("\n" * bool(index) + str(reviewed.path), "bold underline"))
        _show(reviewed, args.full)
    if args.json:
        print_json(listed)
    return batch.status


def _show(reviewed: ReviewedCassette, full: bool) -> None:
    facts = [reviewed.owner, f"recorded {reviewed.totals.recorded_at[:10] or 'on an unknown date'}"]
    unfinished = "" if reviewed.cassette.finished else " [unfinished]"
    say((", ".join(filter(None, facts)), "dim"), (unfinished, "red"))
    options = ""
    for call in reviewed.calls:
        say()
        _heading(call)
        if call.meaning and options != (options := _options(call, full)):
            labelled("options", options or "none", "dim", call.depth)
        for label, text in _lines(call, full):
            labelled(label, text, _STYLES.get(label, "dim"), call.depth)
    say()
    say(("Total: " + display.summary(reviewed.totals), "bold"))


def _heading(call: RecordedCall) -> None:
    outcome = display.outcome(call)
    say(
        "  " * call.depth,
        (f"#{call.number} ", "bold"),
        (f"{call.model}  " if call.model else "", "bold"),
        (call.address, "dim" if call.meaning else "bold"),
        (f"  {outcome}" if outcome not in ("", "200") else "", "red"),
        (f"  in {call.phase}" if call.phase else "", "cyan"),
        ("".join(f" [{mark}]" for mark in call.marks), "yellow"),
    )


def _options(call: RecordedCall, full: bool) -> str:
    settings = call.settings
    if not (settings and isinstance(settings.body, dict)):
        return ""
    options = []
    for name, value in sorted(settings.body.items()):
        text = display.as_json(value)
        if not full and name.startswith(("tools", "toolConfig")) and (tools := [*_names(value)]):
            text = f"[{', '.join(tools)}]"
        options.append(f"{name}={text if full or name == 'tools' else shortened(text, 80)}")
    return ", ".join(options)


def _names(tools: object) -> Iterator[str]:
    """Providers nest the declarations of tools to different depths."""
    if isinstance(tools, dict) and isinstance(name := tools.get("name"), str):
        yield name
    elif isinstance(tools, dict):
        nested = [name for each in tools.values() for name in _names(each)]
        yield from nested or ([str(tools["type"])] if "type" in tools else [])
    elif isinstance(tools, list):
        yield from (name for each in tools for name in _names(each))


def _lines(call: RecordedCall, full: bool) -> Iterator[tuple[str, str]]:
    def bodies(texts: dict[str, str]) -> Iterator[tuple[str, str]]:
        for label, text in texts.items():
            pieces = text.split("\n") if call.is_socket else [text]
            if text:
                yield label, text if full else "\n".join(shortened(p, _BODY) for p in pieces)

    if call.repeated and not full:
        yield "history", counted(call.repeated, "earlier message")
    yield from map(_said, call.messages if full else call.new_messages)
    if not call.meaning:
        yield from bodies(display.labelled_request(call))
    if call.text or call.tool_calls:
        yield _said(Message("assistant", call.text, tuple(call.tool_calls)))
    if call.usage:
        price = "" if call.cost is None else f", {dollars(call.cost)}"
        yield "usage", display.tokens(call.usage) + price
    if not call.has_answer:
        yield from bodies(display.labelled_answer(call))


def _said(message: Message) -> tuple[str, str]:
    tools = (f"→ {display.tool_text(tool)}" for tool in message.tool_calls)
    return message.role, "\n".join(filter(None, [message.text.rstrip(), *tools]))
