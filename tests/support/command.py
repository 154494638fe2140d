"""The `agent-replay` command in this process, found as its console script finds it."""

import contextlib
import functools
import io
import json
import re
from importlib.metadata import distribution


@functools.cache
def entry_point():
    scripts = distribution("pytest-agent-replay").entry_points
    (script,) = scripts.select(group="console_scripts", name="agent-replay")
    return script


def main(arguments):
    """Gives the exit status."""
    return entry_point().load()([str(argument) for argument in arguments])


def output_of(*arguments):
    """What it prints to standard output. It must succeed."""
    with contextlib.redirect_stdout(io.StringIO()) as output:
        assert main(arguments) == 0
    return output.getvalue()


def commands():
    """Their names, as the help lists them."""
    return re.findall(r"(?m)^  (\w+) ", output_of("--help"))


def shown(path):
    """The calls of a cassette in the order sent, as `show --full --json` has them."""
    (cassette,) = json.loads(output_of("show", "--full", "--json", path))
    return cassette["calls"]


def bodies_in(calls):
    """The JSON body of each call that is shown, or `None` if its request cannot be read."""
    return [json.loads(call["request"]) if call["method"] else None for call in calls]
