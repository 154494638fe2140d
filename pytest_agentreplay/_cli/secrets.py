"""The secrets that commands look for: those of this environment, and all that have a shape."""

from __future__ import annotations

import argparse
import os
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

from .._engine.hooks import installed_hooks
from .._secrets.secrets import Secrets
from .._support.errors import AgentReplayError
from .._support.settings import project_settings


def add_env_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--env",
        metavar="NAME",
        action="append",
        default=[],
        help="also take the value of this environment variable for a secret; may be repeated",
    )


def secrets_by_file(variables: Sequence[str] = ()) -> Callable[[Path], Secrets]:
    """Each file has its own project's settings, and what is learnt from it stays with it."""
    if any(len(os.environ.get(name, "").strip()) < 4 for name in variables):
        # The argument may be the secret itself, so it is not quoted.
        raise AgentReplayError(
            "--env takes the name of an environment variable that holds 4 characters or more"
        )
    settings_of = cache(project_settings)

    def secrets_of(path: Path) -> Secrets:
        names = (*settings_of(path.absolute().parent)[1].secrets, *variables)
        secrets = Secrets(installed_hooks().pytest_agent_replay_redact, names, audits=True)
        secrets.learn_environment()
        return secrets

    return secrets_of
