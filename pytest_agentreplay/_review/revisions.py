"""Cassettes as git has them."""

from __future__ import annotations

import os
import subprocess
from pathlib import Path

from .._support.errors import AgentReplayError


def files_at(revision: str, path: Path) -> list[Path]:
    """The file, or the files in the folder, that the revision holds."""
    folder, name = (path, ".") if path.is_dir() else (path.parent, path.name)
    listing = _git(folder, "ls-tree", "-r", "-z", "--name-only", _checked(revision), "--", name)
    return [folder / os.fsdecode(each) for each in listing.split(b"\0") if each]


def bytes_at(revision: str, path: Path) -> bytes:
    folder = next(parent for parent in path.absolute().parents if parent.is_dir())
    name = path.absolute().relative_to(folder).as_posix()
    # As a checkout would write it: Git LFS and git-crypt store something else.
    return _git(folder, "cat-file", "--filters", f"{_checked(revision)}:./{name}")


def _checked(revision: str) -> str:
    if not revision or revision.startswith("-"):
        raise AgentReplayError(f"{revision!r} is not a git revision")
    return revision


def _git(folder: Path, *arguments: str) -> bytes:
    command = ["git", "--literal-pathspecs", *arguments]
    try:
        done = subprocess.run(command, cwd=folder, capture_output=True, check=False)
    except FileNotFoundError:
        raise AgentReplayError("comparing with a revision needs git on the PATH") from None
    if done.returncode:
        cause = done.stderr.decode(errors="replace").strip().partition("\n")[0]
        raise AgentReplayError(f"git: {cause.removeprefix('fatal: ')}")
    return done.stdout
