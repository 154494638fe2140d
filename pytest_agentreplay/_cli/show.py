"""Print cassettes as conversations: roles, joined streams, tool calls and usage.

History that a request repeats is folded away.
"""

from __future__ import annotations

import argparse
from collections.abc import Iterator

from .._dialects import Message
from .._matching.differences import brief
from .._matching.excerpts import shortened
from .._review import Call, Reviewed, read, words
from . import paths, records
from .terminal import add_json_option, complain, labelled, print_json, say

EXAMPLE = """
agent-replay show tests/cassettes/test_agent/test_refund.jsonl

# Let `git diff` show cassettes this way:
echo '**/cassettes/**/*.jsonl diff=cassette' >> .gitattributes
git config diff.cassette.textconv 'agent-replay show'
"""
_BODY = 600
_STYLES = {"system": "magenta", "user": "cyan", "assistant": "green", "tool": "yellow"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    paths.add_paths_argument(parser)
    parser.add_argument(
        "--full", action="store_true", help="repeat the history, and cut no body short"
    )
    add_json_option(parser)


def main(args: argparse.Namespace) -> int:
    files = paths.some(paths.cassettes(args.paths), args.paths)
    batch, listed = paths.Batch(files, "Reading", read), []
    for index, reviewed in enumerate(batch):
        for warning in reviewed.warnings:
            complain(warning)
        if args.json:
            listed.append(records.cassette(reviewed, args.full))
            continue
        # Git hands its textconv a temporary file, whose name would show in every diff.
        if files != args.paths[:1]:
            say(("\n" * bool(index) + str(reviewed.path), "bold underline"))
        _show(reviewed, args.full)
    if args.json:
        print_json(listed)
    return batch.status


def _show(reviewed: Reviewed, full: bool) -> None:
    facts = [reviewed.owner, reviewed.recorded_at and f"recorded {reviewed.recorded_at[:10]}"]
    unfinished = "" if reviewed.finished else " [unfinished]"
    say((", ".join(filter(None, facts)), "dim"), (unfinished, "red"))
    options = ""
    for call in reviewed.calls:
        say()
        heading(call)
        if call.meaning and options != (options := _options(call, full)) and options:
            labelled("options", options, "dim", call.depth)
        for label, text in _lines(call, full):
            labelled(label, text, _STYLES.get(label, "dim"), call.depth)
    say()
    say(("Total: " + words.summary(reviewed.totals), "bold"))


def heading(call: Call) -> None:
    outcome = words.outcome(call)
    say(
        "  " * call.depth,
        (f"#{call.number} ", "bold"),
        (f"{call.meaning.model}  " if call.meaning and call.meaning.model else "", "bold"),
        (words.address(call), "dim" if call.meaning else "bold"),
        (f"  {outcome}" if outcome not in ("", "200") else "", "red"),
        ("".join(f" [{mark}]" for mark in call.marks), "yellow"),
    )


def _options(call: Call, full: bool) -> str:
    settings = words.settings(call)
    if not (settings and isinstance(settings.body, dict)):
        return ""
    described = words.as_json if full else _in_brief
    return ", ".join(f"{name}={described(value)}" for name, value in sorted(settings.body.items()))


def _in_brief(value: object) -> str:
    if isinstance(value, list) and all(isinstance(item, dict) for item in value):
        return f"[{', '.join(map(brief, value))}]"
    return brief(value)


def _lines(call: Call, full: bool) -> Iterator[tuple[str, str]]:
    def body(text: str) -> str:
        return text if full else shortened(text, _BODY)

    meaning = call.meaning
    if meaning and meaning.messages:
        if call.repeated and not full:
            yield "history", words.counted(call.repeated, "earlier message")
        yield from map(_said, meaning.messages if full else call.new_messages)
    elif not meaning and (text := words.request_text(call)):
        yield "request" if call.kind == "call" else "arguments", body(text)
    if meaning and words.has_answer(call):
        if meaning.text or meaning.tool_calls:
            yield _said(Message("assistant", meaning.text, meaning.tool_calls))
        if call.usage:
            price = "" if call.cost is None else f", {words.dollars(call.cost)}"
            yield "usage", words.tokens(call.usage) + price
    elif text := words.answer_text(call):
        yield "response" if call.kind == "call" else "result", body(text)


def _said(message: Message) -> tuple[str, str]:
    tools = (f"→ {words.tool_text(tool)}" for tool in message.tool_calls)
    return message.role, "\n".join(filter(None, [message.text.rstrip(), *tools]))
