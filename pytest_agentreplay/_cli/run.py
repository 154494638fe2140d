"""Run a coding agent, or any command, with its model calls recorded or replayed.

The program keeps the terminal, and its exit status is ours. A miss makes that non-zero.
Its tools really run on replay: replay only cassettes that you trust.
"""

from __future__ import annotations

import argparse
import shlex
import time
from secrets import token_hex
from typing import Any

from .._agents.process import adopting_orphans, caught_signals
from .._agents.registry import agent_named, agents
from .._agents.running import AgentRun, Launch
from .._api.block import Block
from .._engine.hooks import installed_hooks
from .._engine.session import Session
from .._explain.advice import Advice
from .._support.errors import AgentReplayError, CassetteMiss
from .._support.figures import counted
from .._support.printable import shown
from .terminal import complain, say

EXAMPLE = """
    agent-replay run claude --cassette fix.jsonl --record -- -p "Fix the typo in README.md"
    agent-replay run claude --cassette fix.jsonl -- -p "Fix the typo in README.md"
    agent-replay run exec --cassette app.jsonl --record -- node app.js
"""
_MODES = {
    "replay": "replay, and fail on any other call (the default)",
    "record": "replay what is recorded, and record the rest",
    "fresh": "record everything again",
}


class _ListAgents(argparse.Action):
    """The `--list` flag."""

    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        say("\n".join(agents(installed_hooks())))
        parser.exit()


class _Failed(Exception):
    """A run that failed finishes no cassette, and replaces none."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s NAME --cassette FILE [options] -- ARGS"
    add = parser.add_argument
    add("name", metavar="NAME", help="claude, codex, opencode, or exec for any command")
    add("args", metavar="ARGS", nargs=argparse.PARSER, help="for the program").required = False
    add("--cassette", metavar="FILE", required=True, help="the cassette to use")
    modes = parser.add_mutually_exclusive_group()
    for mode, purpose in _MODES.items():
        modes.add_argument(f"--{mode}", dest="mode", action="store_const", const=mode, help=purpose)
    add("--tag", metavar="KEY=VALUE", type=_tag, action="append", help="stamp the conversation")
    add("--journal", metavar="FOLDER", help="write calls, stamps and turns to a journal there")
    add("--home", metavar="FOLDER", help="the agent's home, in place of a new empty one")
    add("--list", action=_ListAgents, nargs=0, help="list the agents, and exit")


def main(args: argparse.Namespace) -> int:
    words = args.args or []
    words = words[1:] if words[:1] == ["--"] else words
    agent = agent_named(installed_hooks(), args.name)
    wants_events = args.journal or args.tag
    run_id = f"{time.strftime('%Y%m%d-%H%M%S')}-{token_hex(3)}" if wants_events else None
    cassette = Block(args.cassette, args.mode or "replay", args.journal, run_id, {}).open(
        _advice(args)
    )
    run = None
    try:
        with caught_signals() as signals, cassette as opened, adopting_orphans():
            session, events = opened.session, opened.events if wants_events else None
            launch = Launch(session, agent, words, None, dict(args.tag or ()), args.home, events)
            run = launch.run(signals=signals)
            if run.exit_status:
                raise _Failed
    except (_Failed, CassetteMiss, AgentReplayError) as error:
        if run is None or not (isinstance(error, _Failed) or session.refusals):
            raise
    assert run
    if session.refusals:
        complain(session.refusals[0])
    if session.unaccepted:
        complain(f"the old cassette is kept, and the new one is {shown(session.unaccepted)}")
    complain(_summary(session, run))
    return run.exit_status or (1 if session.refusals else 0)


def _tag(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not key or not equals:
        raise argparse.ArgumentTypeError("a tag is KEY=VALUE, such as ticket=17")
    return key, value


def _advice(args: argparse.Namespace) -> Advice:
    command = shlex.join(["agent-replay", "run", args.name, "--cassette", args.cassette])
    return Advice(lambda: f"{command} --record -- ...", lambda: f"{command} --fresh -- ...")


def _summary(session: Session, run: AgentRun) -> str:
    replayed = sum(call.replayed for call in run.calls)
    missed = sum(isinstance(each, CassetteMiss) for each in session.refusals)
    return (
        f"{counted(replayed, 'call')} replayed, {len(run.calls) - replayed} recorded, "
        f"{missed} missed; {counted(run.ingested.turns, 'turn')} ingested; "
        f"{counted(run.usage.total_tokens, 'token')}"
    )
