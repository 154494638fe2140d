"""The user's settings, checked once, wherever they were written."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

from . import disk
from .errors import AgentReplayError
from .hosts import HostRule
from .jsonpath import JsonPath, parse_path
from .model import Mode

PREFIX = "agent_replay_"
ORDER_OF = "order of "

_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]{0,6}\.?"
_WEEKDAY = r"(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]{0,6},? )?"
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_DATE = (
    rf"(?<!\d){_WEEKDAY}(?:\d{{4}}[-/]\d\d[-/]\d\d|\d\d?[./]\d\d?[./]\d{{4}}"
    rf"|{_MONTH} {_DAY},? \d{{4}}|{_DAY} {_MONTH},? \d{{4}})(?!\d)"
)
_TIME = r"\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[AP]M)?(?:Z| ?[+-]\d\d:?\d\d| UTC| GMT)?"
NAMED_PATTERNS = {
    "datetime": rf"{_DATE}(?:T|,? | at ){_TIME}",
    "date": _DATE,
    "uuid": r"(?i)[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
    r"|(?<![0-9a-f])[0-9a-f]{32}(?![0-9a-f])",
}


@dataclass(frozen=True, slots=True)
class OrderOf:
    """An entry of `ignore` for a list whose items count, but not their order."""

    path: JsonPath


@dataclass(frozen=True, slots=True)
class Settings:
    """The settings in force for one cassette, from the project's file and then from the test."""

    mode: Mode | None = None
    dir: str = ""
    live_hosts: tuple[HostRule, ...] = ()
    record_hosts: tuple[HostRule, ...] = ()
    telemetry_hosts: tuple[HostRule, ...] = ()
    ignore: tuple[JsonPath | OrderOf | re.Pattern[str], ...] = ()
    volatile: tuple[re.Pattern[str], ...] = ()
    secrets: tuple[str, ...] = ()
    placeholders: bool = True
    match_headers: tuple[str, ...] = ()
    mcp: tuple[str, ...] = ()
    vcr: bool = False
    budget: float | None = None
    max_age: float | None = None
    all_used: bool = False
    prove: bool = True

    def updated(self, values: Mapping[str, Any], where: str, prefix: str = "") -> Settings:
        """With `values` on top. Lists are added to; `where` names their source in errors."""
        changes = {}
        for spelt, value in values.items():
            check_name(spelt, (prefix + name for name in NAMES), where)
            name = spelt.removeprefix(prefix)
            try:
                changes[name] = self._converted(name, value)
            except (ValueError, TypeError, re.error) as error:
                raise AgentReplayError(f"{where}: bad {spelt}: {error}") from None
        return replace(self, **changes) if changes else self

    def _converted(self, name: str, value: Any) -> Any:
        if name == "mode":
            return parse_mode(value)
        if name == "dir":
            return os.fspath(value)
        if name in ("placeholders", "vcr", "all_used", "prove"):
            return _boolean(value)
        if name in ("budget", "max_age"):
            return _amount(value, "dollars" if name == "budget" else "days")
        entries: list[Any] = [value] if isinstance(value, str | re.Pattern) else list(value)
        for entry in entries:
            is_pattern = isinstance(entry, re.Pattern) and name in ("ignore", "volatile")
            if not isinstance(entry, str) and not is_pattern:
                raise TypeError(f"{entry!r} is not a string")
        if name not in ("ignore", "volatile"):
            entries = [word for entry in entries for word in entry.replace(",", " ").split()]
        return getattr(self, name) + tuple(map(_ENTRY_PARSERS[name], entries))


NAMES = tuple(field.name for field in fields(Settings))


def check_name(name: str, known: Iterable[str], where: str) -> None:
    known = list(known)
    if name not in known:
        raise AgentReplayError(f"{where}: unknown setting {name!r}. {suggestion(name, known)}")


def suggestion(word: str, known: list[str]) -> str:
    import difflib

    close = difflib.get_close_matches(word.lower(), known, n=1)
    return f"Did you mean {close[0]!r}?" if close else f"Choose from {', '.join(known)}."


def parse_mode(value: object) -> Mode:
    try:
        return Mode(str(value).strip().lower())
    except ValueError:
        hint = suggestion(str(value), [mode.value for mode in Mode])
        raise ValueError(f"{value!r} is not a mode. {hint}") from None


def _boolean(value: object) -> bool:
    word = str(value).lower()
    if word not in ("true", "yes", "on", "1", "false", "no", "off", "0"):
        raise ValueError(f"{value!r} is neither true nor false")
    return word in ("true", "yes", "on", "1")


def _amount(value: object, unit: str) -> float | None:
    if value is None or value == "none":  # A flag can thus take back a setting.
        return None
    try:
        number = float(str(value).strip().removeprefix("$" * (unit == "dollars")))
    except ValueError:
        number = -1
    if not 0 <= number < float("inf"):
        raise ValueError(f"{value!r} is not a number of {unit}, zero or more")
    return number


def _pattern(entry: str | re.Pattern[str]) -> re.Pattern[str]:
    try:
        pattern = re.compile(entry)
    except re.error as error:
        raise ValueError(f"'{entry}' is not a regular expression: {error}") from None
    if not isinstance(pattern.pattern, str) or pattern.fullmatch(""):
        raise ValueError(f"the pattern '{pattern.pattern}' must match text, and not empty text")
    return pattern


def parse_volatile(entry: str | re.Pattern[str]) -> re.Pattern[str]:
    if isinstance(entry, str) and entry.isalpha() and entry not in NAMED_PATTERNS:
        # A plain word matches only itself, so as a pattern it could never rename anything.
        hint = suggestion(entry, list(NAMED_PATTERNS))
        raise ValueError(f"{entry!r} is neither a pattern nor a known name. {hint}")
    return _pattern(NAMED_PATTERNS.get(entry, entry) if isinstance(entry, str) else entry)


def _ignored(entry: str | re.Pattern[str]) -> JsonPath | OrderOf | re.Pattern[str]:
    if isinstance(entry, re.Pattern):
        return _pattern(entry)
    if len(entry) > 2 and entry[0] == entry[-1] == "/":
        return _pattern(entry[1:-1])
    if entry.startswith(ORDER_OF):
        return OrderOf(parse_path(entry.removeprefix(ORDER_OF)))
    return parse_path(entry)


def _header_name(entry: str) -> str:
    if not re.fullmatch(r"[\w-]+", entry, re.ASCII):
        raise ValueError("it takes the names of headers, without their values")
    return entry.lower()


def _variable_name(entry: str) -> str:
    if not re.fullmatch(r"[A-Za-z_]\w*", entry):
        # The entry may be the secret itself, so the message does not quote it.
        raise ValueError("it takes the names of environment variables, not their values")
    return entry


_ENTRY_PARSERS: dict[str, Any] = {
    "live_hosts": HostRule.parse,
    "record_hosts": HostRule.parse,
    "telemetry_hosts": HostRule.parse,
    "ignore": _ignored,
    "volatile": parse_volatile,
    "secrets": _variable_name,
    "match_headers": _header_name,
    "mcp": str,
}


def project_settings(start: Path) -> tuple[Path, Settings]:
    """Without pytest: the root folder and settings, from the file that pytest would read."""
    root, path, section = find_project(start)
    ours = {name: value for name, value in section.items() if name.lower().startswith(PREFIX)}
    return root, Settings().updated(ours, path, PREFIX)


def cache_folder(start: Path) -> Path:
    """Without pytest: where it would keep its cache."""
    root, _, section = find_project(start)
    usual = os.path.join(os.environ.get("TOX_ENV_DIR", ""), ".pytest_cache")
    return root / os.path.expandvars(os.path.expanduser(str(section.get("cache_dir", usual))))


def find_project(start: Path) -> tuple[Path, str, Mapping[str, Any]]:
    """The root folder, the file with pytest's section if there is one, and that section."""
    names = ("pytest.toml", ".pytest.toml", "pytest.ini", ".pytest.ini", "pyproject.toml")
    root = None
    for folder in (start, *start.parents):
        for path in (folder / name for name in (*names, "tox.ini", "setup.cfg")):
            if not disk.is_file(path):
                continue
            if path.name == "pyproject.toml":
                root = root or folder
            if (section := pytest_section(path)) is not None:
                return folder, str(path), section
    return root or start, "", {}


def pytest_section(path: Path) -> Mapping[str, Any] | None:
    try:
        text = disk.read(path).decode("utf-8-sig")
        section = _toml_section(text) if path.suffix == ".toml" else _ini_section(text)
    except Exception as error:
        raise AgentReplayError(f"{path}: cannot read the settings: {error}") from None
    return {} if section is None and "pytest" in path.name else section


def _toml_section(text: str) -> Mapping[str, Any] | None:
    import sys

    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib

    document = tomllib.loads(text)
    table = document.get("tool", {}).get("pytest", document.get("pytest"))
    return None if table is None else _as_lists(table.get("ini_options", table))


def _ini_section(text: str) -> Mapping[str, Any] | None:
    import iniconfig

    sections = iniconfig.IniConfig("", data=text).sections
    section = sections.get("pytest", sections.get("tool:pytest"))
    return None if section is None else _as_lists(section)


def _as_lists(section: Mapping[str, Any]) -> dict[str, Any]:
    """As in pytest, text that stands for a list has one entry a line."""
    return {
        name: [line.strip() for line in value.splitlines() if line.strip()]
        if isinstance(value, str) and name.removeprefix(PREFIX) in _ENTRY_PARSERS
        else value
        for name, value in section.items()
    }
