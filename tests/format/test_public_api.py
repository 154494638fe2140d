"""What users write their programs against. It may grow, but nothing here may go or change."""

import inspect
import re
from pathlib import Path

import pytest

import pytest_agentreplay
from pytest_agentreplay import AgentReplayError, use_cassette
from tests.support import seams
from tests.support.command import commands, main, output_of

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


def hooks(config):
    for name, hook in vars(config.hook).items():
        if name.startswith("pytest_agent_replay_"):
            yield name + parameters(hook.spec.function)


def settings(path):
    """An unknown one is answered with all that there are."""
    with pytest.raises(AgentReplayError, match="Choose from") as caught:
        use_cassette(path, "replay", qqq=1)
    return [f"setting {name}" for name in re.findall(r"\w+", str(caught.value).split("from ")[-1])]


def fixtures(suite):
    listed = suite.run("--fixtures").output
    return sorted(f"fixture {it}" for it in re.findall(r"(?m)^(agent_replay.*?) -- ", listed))


def spellings(command):
    """Before Python 3.13, the help repeats an option's value after each of its spellings."""
    options = output_of(command, "--help").partition("\nexamples:")[0]
    rows = re.findall(r"(?m)^  (-.*?)(?:  |$)", options)
    return sorted("/".join(re.findall(r"(?:^|, )(-[\w-]+)", row)) for row in rows)


def pytest_flags(suite):
    listed = re.findall(r"(?m)^  (?:-\w\b.*, )?--agent-replay[\w-]*", suite.run("--help").output)
    # The short ones are never registered, so only a run shows that they are taken.
    short = [flag for flag in seams.short_flags() if "unrecognized" not in suite.run(flag).output]
    return [f"pytest {flag}" for flag in [*sorted(map(str.strip, listed)), *short]]


def command_flags():
    taken = [flag for flag in ("-h", "--help", "--version") if main([flag]) == 0]
    yield " ".join(["agent-replay", *taken])
    for command in commands():
        yield " ".join(["agent-replay", command, *spellings(command)])


def test_the_public_api_is_as_listed(suite, pytestconfig, tmp_path):
    found = [*python_api(), *hooks(pytestconfig), *settings(tmp_path / "a.jsonl")]
    found += [*fixtures(suite), *pytest_flags(suite), *command_flags()]
    assert sorted(found) == sorted(LISTING.read_text().splitlines())
