"""What users write their programs against. It may grow, but nothing here may go or change."""

import inspect
from pathlib import Path

import pytest_agentreplay
from pytest_agentreplay._cli import COMMANDS, main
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


def flags(help_text):
    lines = (line.split("  ")[1] for line in help_text.splitlines() if line.startswith("  -"))
    words = (word.rstrip(",").partition("=")[0] for line in lines for word in line.split())
    return sorted(word for word in words if word.startswith("-") and word not in ("-h", "--help"))


def test_the_public_api_is_as_listed(suite, capsys):
    found = list(python_api())
    found += [
        f"pytest {flag}" for flag in flags(suite.run("--help").output) if "agent-replay" in flag
    ]
    for command in COMMANDS:
        main([command, "--help"])
        found.append(" ".join(["agent-replay", command, *flags(capsys.readouterr().out)]))
    assert found == LISTING.read_text().splitlines()
