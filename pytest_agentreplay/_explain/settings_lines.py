"""Settings as lines to paste, in the syntax of the user's own file."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

from .._support.errors import AgentReplayError
from .._support.settings import PREFIX, pytest_section
from .remedies import Remedy


def lines_to_paste(remedies: Sequence[Remedy], file: Path) -> Iterator[str]:
    """They are not indented, since an ini file would take that for a continued value.

    A setting that the file has is given whole, because no file may hold it twice.
    """
    try:
        section = pytest_section(file)
    except AgentReplayError:
        section = None
    if section is None and file.name == "pyproject.toml":
        yield "[tool.pytest.ini_options]"
    for setting in dict.fromkeys(remedy.setting for remedy in remedies):
        name = PREFIX + setting
        entries = [*(section or {}).get(name, ())]
        entries += [remedy.entry for remedy in remedies if remedy.setting == setting]
        if file.suffix == ".toml":
            yield f"{name} = [{', '.join(map(_in_toml, entries))}]"
        elif len(entries) == 1:
            yield f"{name} = {entries[0]}"
        else:
            yield f"{name} ="
            yield from (f"    {entry}" for entry in entries)


def _in_toml(entry: str) -> str:
    is_literal = "\\" in entry and "'" not in entry and entry.isprintable()
    return f"'{entry}'" if is_literal else json.dumps(entry, ensure_ascii=False)
