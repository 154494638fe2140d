"""What users write their programs against. It may grow, but nothing here may go or change."""

import inspect
import re
from pathlib import Path

import pytest_agentreplay
from pytest_agentreplay._cli import COMMANDS, main, parser_of
from pytest_agentreplay._plugin.options import SHORT_FLAGS
from pytest_agentreplay._support import hookspecs
from pytest_agentreplay._support.settings import NAMES

LISTING = Path(__file__).with_name("public_api.txt")


def parameters(function):
    signature = inspect.signature(function)
    bare = [
        each.replace(
            annotation=each.empty, default=each.empty if each.default is each.empty else ...
        )
        for each in signature.parameters.values()
        if each.name != "self" and each.name[0] != "_"
    ]
    return str(inspect.Signature(bare)).replace("Ellipsis", "...")


def members(name, kind):
    yield from (f"{name}.{field}" for field in inspect.get_annotations(kind) if field[0] != "_")
    for member, value in sorted(vars(kind).items()):
        if member[0] != "_" and not inspect.ismemberdescriptor(value):
            yield f"{name}.{member}{parameters(value) if inspect.isfunction(value) else ''}"


def python_api():
    for name in pytest_agentreplay.__all__:
        value = getattr(pytest_agentreplay, name)
        is_called = inspect.isfunction(value) or name in ("Journal", "use_cassette")
        yield name + parameters(value) if is_called else name
        if inspect.isclass(value):
            yield from dict.fromkeys(members(name, value))
    for name, hook in vars(hookspecs).items():
        if name.startswith(hookspecs.PREFIX):
            yield name + parameters(hook)
    yield from (f"setting {name}" for name in NAMES)


def fixtures(suite):
    listed = suite.run("--fixtures").output
    return sorted(f"fixture {it}" for it in re.findall(r"(?m)^(agent_replay.*?) -- ", listed))


def spellings(actions):
    """Read from the parser, as the layout of its help changes with Python's version."""
    return sorted("/".join(each.option_strings) for each in actions if each.option_strings)


def pytest_flags(suite):
    listed = re.findall(r"(?m)^  (?:-\w\b.*, )?--agent-replay[\w-]*", suite.run("--help").output)
    # The short ones are never registered, so only a run shows that they are taken.
    short = [flag for flag in SHORT_FLAGS if "unrecognized" not in suite.run(flag).output]
    return [f"pytest {flag}" for flag in [*sorted(map(str.strip, listed)), *short]]


def command_flags():
    taken = [flag for flag in ("-h", "--help", "--version") if main([flag]) == 0]
    yield " ".join(["agent-replay", *taken])
    for command in COMMANDS:
        yield " ".join(["agent-replay", command, *spellings(parser_of(command)._actions)])


def test_the_public_api_is_as_listed(suite):
    found = [*python_api(), *fixtures(suite), *pytest_flags(suite), *command_flags()]
    assert found == LISTING.read_text().splitlines()
