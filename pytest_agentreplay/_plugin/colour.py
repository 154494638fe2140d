"""Colours a miss report while the terminal prints it, so every other reader gets plain text."""

from __future__ import annotations

import re
from collections.abc import Callable, Generator, Iterator
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from .run import Run

_MARKED = re.compile(
    r"(?P<red>\[-.+?-\]|(?:\"[^\"]*\"|<[^<]*>|\S+)(?= → ))"
    r"|(?P<green>\{\+.+?\+\}|(?<= → ).+)"
    r"|(?P<bold>(?<=: )pytest --.+|^agent_replay_.+)"
)


def plugins(run: Run) -> Iterator[object]:
    yield _Colour()


class _Colour:
    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_terminal_summary(
        self, terminalreporter: Any, config: pytest.Config
    ) -> Generator[None]:
        writer = config.get_terminal_writer()
        plain = {entry: entry.lines for entry in _misses(terminalreporter) if writer.hasmarkup}
        for entry, lines in plain.items():
            entry.lines = _coloured(lines, writer.markup)
        try:
            return (yield)
        finally:
            for entry, lines in plain.items():
                entry.lines = lines


def _misses(reporter: Any) -> Iterator[Any]:
    for report in [*reporter.getreports("failed"), *reporter.getreports("error")]:
        from .._engine.miss import HEADLINE

        traceback = getattr(report.longrepr, "reprtraceback", None)
        for entry in getattr(traceback, "reprentries", ()):
            if entry.lines and entry.lines[0].startswith(HEADLINE):
                yield entry


def _coloured(lines: list[str], markup: Callable[..., str]) -> list[str]:
    def paint(match: re.Match[str]) -> str:
        return markup(match[0], **{str(match.lastgroup): True})

    return [
        markup(lines[0], red=True, bold=True),
        *(_MARKED.sub(paint, each) for each in lines[1:]),
    ]
