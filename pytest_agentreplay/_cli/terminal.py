"""The output of all commands. Recorded text is never markup, and never a control code."""

from __future__ import annotations

import json
import os
import stat
import sys
from collections.abc import Iterator, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any, TypeVar

from .._support.printable import printable

if TYPE_CHECKING:
    from rich.console import Console

Item = TypeVar("Item")
Piece = str | tuple[str, str]
"""Text, or text with its style."""


@cache
def _console() -> Console:
    from rich.console import Console

    class Output(Console):
        """A console that leaves a closed pipe to `main`."""

        def on_broken_pipe(self) -> None:
            raise BrokenPipeError

    return Output(highlight=False, markup=False, emoji=False, soft_wrap=True)


def _is_terminal() -> bool:
    """Rich decides, but is slow to import, so it is not asked about a plain pipe."""
    may_be = sys.stdout.isatty() or "FORCE_COLOR" in os.environ or "TTY_COMPATIBLE" in os.environ
    return may_be and _console().is_terminal


def say(*pieces: Piece) -> None:
    """Print one line, or several. Long lines are left for the terminal to wrap."""
    styled = [(piece, "") if isinstance(piece, str) else piece for piece in pieces]
    safe = [(printable(text), style) for text, style in styled]
    if _is_terminal():
        from rich.text import Text

        _console().print(Text.assemble(*safe))
    else:
        print("".join(text for text, _ in safe))


def labelled(label: str, text: str, style: str, depth: int = 0) -> None:
    """Text in a column beside its label. All its lines are indented, so none can pass for ours."""
    margin = f"{'  ' * depth}  {label:9} "
    lines = printable(text.replace("\r\n", "\n")).split("\n")
    if _is_terminal() and (width := _console().width - len(margin)) >= 30:
        from rich.text import Text

        wrapped = (Text(line).wrap(_console(), width, tab_size=4) for line in lines)
        lines = [part.plain.rstrip() for parts in wrapped for part in parts]
    body = "\n".join([lines[0], *(line and " " * len(margin) + line for line in lines[1:])])
    say((margin, style), (body, "dim" if style == "dim" else ""))


def table(head: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """Names in the first column and numbers in the rest. No name is ever cut short."""
    from rich.text import Text

    cells = [[Text(printable(cell)) for cell in row] for row in (head, *rows)]
    widths = [max(cell.cell_len for cell in column) for column in zip(*cells, strict=True)]
    for row in cells:
        for index, (cell, width) in enumerate(zip(row, widths, strict=True)):
            cell.align("right" if index else "left", width)
        say(("  ".join(cell.plain for cell in row).rstrip(), "bold" if row is cells[0] else ""))


def print_json(value: Any, indent: int | None = 2) -> None:
    """In ASCII, so that it is the same JSON in any encoding and holds no control code."""
    print(json.dumps(value, indent=indent, default=str).replace("\x7f", "\\u007f"))


def complain(*problems: BaseException | str) -> None:
    for problem in problems:
        if isinstance(problem, OSError) and problem.strerror and problem.filename:
            problem = f"{problem.filename}: {problem.strerror}"
        print(printable(f"agent-replay: {problem}"), file=sys.stderr)


def progress(items: Sequence[Item], doing: str) -> Iterator[Item]:
    """`items`, with a bar if there are many. Not beside a pipe, whose reader may be a pager."""
    if len(items) < 10 or not sys.stderr.isatty() or stat.S_ISFIFO(os.fstat(1).st_mode):
        yield from items
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    # Lines stay clear of the bar only if they go through its console.
    console = _console() if sys.stdout.isatty() else Console(stderr=True)
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    with Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
        yield from bar.track(items, description=doing)
