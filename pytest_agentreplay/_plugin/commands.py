"""The commands that messages name, spelt so that they can be pasted into a shell."""

from __future__ import annotations

import os
import shlex

import pytest

UPDATE = "--agent-replay-update"


def quoted(argument: str) -> str:
    spelt = shlex.quote(argument)
    return f'"{argument}"' if os.name == "nt" and spelt != argument else spelt


def update_of_this_run(config: pytest.Config) -> str:
    """The update of just the tests that this run has selected."""
    option, words = config.option, [UPDATE]
    for name in "max_age", "budget":
        if (value := getattr(option, f"agent_replay_{name}")) is not None:
            words.append(f"--agent-replay-{name.replace('_', '-')}={value}")
    for flag, expression in ("-k", option.keyword), ("-m", option.markexpr):
        words += [flag, expression] if expression else []
    words += [f"--deselect={test}" for test in option.deselect or ()]
    words += [f"--ignore={path}" for path in option.ignore or ()]
    if config.args_source is pytest.Config.ArgsSource.ARGS:
        words += config.args
    return " ".join(["pytest", *map(quoted, words)])
