"""The `agent-replay` command. Exit 0 is success, 1 a finding, 2 wrong usage.

Each command is a module of this package, imported only when it is chosen. It has a docstring
for `--help`, an `EXAMPLE`, `add_arguments(parser)` and `main(args) -> int`.
"""

from __future__ import annotations

import gc
import importlib
import os
import sys
import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING

from .._support.errors import AgentReplayError
from .._support.spelling_out import spell_out

if TYPE_CHECKING:
    import argparse

COMMANDS = {
    "show": "print cassettes as conversations",
    "diff": "say what changed between two recordings",
    "accept": "replace cassettes with their .new recordings",
    "stats": "sum up calls, tokens, cost, size and age",
    "check": "find damage and secrets in cassettes",
    "scrub": "take secrets out of cassettes",
    "import": "convert vcrpy cassettes to ours",
    "export": "convert cassettes to vcrpy's YAML",
    "report": "write an HTML page to browse cassettes",
    "textconv": "print a cassette for git diff",
    "events": "print the journal of a run",
    "run": "run a program with its calls recorded or replayed",
}
_PROGRAM = "agent-replay"


def main(argv: Sequence[str] | None = None) -> int:
    for stream in sys.stdout, sys.stderr:
        spell_out(stream)
    try:
        status = _run(list(sys.argv[1:] if argv is None else argv))
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader has seen enough. Python flushes once more as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        return 130
    except (AgentReplayError, OSError) as error:
        from .terminal import complain

        complain(error)
        return 2
    return status


def _run(argv: list[str]) -> int:
    name = argv[0] if argv else "--help"
    if name in ("-h", "--help"):
        print(_overview(), file=sys.stdout if argv else sys.stderr)
        return 0 if argv else 2
    if name == "--version":
        from importlib.metadata import version

        print(_PROGRAM, version("pytest-agent-replay"))
        return 0
    if name not in COMMANDS:
        from .._support.settings import suggestion

        raise AgentReplayError(f"unknown command {name!r}. {suggestion(name, list(COMMANDS))}")
    if name == "textconv" and len(argv) == 2 and not argv[1].startswith("-"):
        return _for_git(argv[1])
    try:
        args = parser_of(name).parse_args(argv[1:])
    except SystemExit as stop:
        return int(stop.code or 0)
    from .terminal import complain

    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: complain(f"warning: {message}")
        return int(args.main(args))


def _for_git(file: str) -> int:
    """Git starts `textconv` many times. So this builds no parser and collects no garbage."""
    gc.disable()
    try:
        from .textconv import convert

        return convert(file)
    finally:
        gc.freeze()
        gc.enable()


def parser_of(name: str) -> argparse.ArgumentParser:
    import argparse
    import textwrap

    command = importlib.import_module(f"{__name__}.{'import_' if name == 'import' else name}")
    parser = argparse.ArgumentParser(
        prog=f"{_PROGRAM} {name}",
        description=command.__doc__,
        epilog="examples:\n" + textwrap.indent(textwrap.dedent(command.EXAMPLE).strip(), "  "),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.set_defaults(main=command.main)
    command.add_arguments(parser)
    if name not in ("run", "textconv"):  # Their output belongs to another program.
        parser.add_argument("--json", action="store_true", help="print JSON, for programs")
    return parser


def _overview() -> str:
    commands = "\n".join(f"  {name:10}{purpose}" for name, purpose in COMMANDS.items())
    return (
        f"usage: {_PROGRAM} COMMAND [options]\n\n"
        f"Work with the cassettes of pytest-agent-replay.\n\ncommands:\n{commands}\n\n"
        f"`{_PROGRAM} COMMAND --help` gives options and examples.\n"
        "The exit status is 0 for success, 1 for a finding and 2 for wrong usage."
    )
