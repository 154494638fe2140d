"""Flags, settings, and the mode that they add up to. Imported in every run.

`--record`, `--replay` and `--fresh` are never registered: if another plugin had one too, pytest
would not start. Where nobody owns one, it is rewritten to its long form.
"""

from __future__ import annotations

import argparse
import os
import re
import warnings
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from pathlib import Path

    from .._providers.variables import Placeholders
    from .._support.model import Mode
    from .._support.settings import Settings

NAME = "agent_replay"
FOUND = pytest.StashKey[list[pytest.Item]]()
"""Each case of a collected function, also if the command line names only one."""
COLLECTED = pytest.StashKey[list[pytest.Item]]()
"""Every test, also those that a plugin drops from the run without a word."""
MODES = ("auto", "replay", "record", "fresh", "off")
SHORT_FLAGS = ("--record", "--replay", "--fresh")
MARKER_HELP = (
    "agent_replay(enabled=True, mode=None, **settings): "
    "replay this test's calls to LLM providers from its cassette."
)
_PREFIX = "agent_replay_"
_SETTING_NAME = r"(?im)^[ \t]*(agent[_-]?replay[_-][\w-]+)[ \t]*[=:]"
# From pytest 9, TOML has numbers of its own, which a setting for text refuses.
_NUMBER = "float" if pytest.version_tuple >= (9,) else "string"
_SETTINGS = {
    "mode": ("string", f"Cover every test, in this mode: {', '.join(MODES)}"),
    "dir": ("string", "One folder for all cassettes, in place of cassettes/ beside each test"),
    "live_hosts": ("linelist", "Never recorded and never refused: host[:port][/path]"),
    "record_hosts": ("linelist", "Recorded even on loopback: host[:port][/path]"),
    "telemetry_hosts": ("linelist", "Never recorded, and answered locally: host[:port][/path]"),
    "ignore": ("linelist", "Left out of matching: JSON paths, or /patterns/"),
    "volatile": ("linelist", "Renamed for matching: patterns, date, datetime or uuid"),
    "match_headers": ("linelist", "Headers that count as noise, and must be matched anyway"),
    "secrets": ("linelist", "Environment variables whose values are never written"),
    "mcp": ("linelist", "MCP servers to record when the mcp package starts them, by program"),
    "placeholders": ("bool", "Set a placeholder for each unset key (default: true)"),
    "all_used": ("bool", "Fail a test that does not make all its recorded calls"),
    "prove": ("bool", "After recording, replay that in a new process (default: true)"),
    "vcr": ("bool", "Honour @pytest.mark.vcr and the vcr_config fixture"),
    "budget": (_NUMBER, "No live call starts once a run has spent this many dollars"),
    "max_age": (_NUMBER, "An update makes calls again that are older than this many days"),
}
_DEFAULTS = {"placeholders": True, "prove": True, "budget": None, "max_age": None}

_PARSER = pytest.StashKey[tuple[pytest.Parser, list[str]]]()
_YIELDED = pytest.StashKey[list[str]]()
_PROJECT = pytest.StashKey["Settings"]()
PLACEHOLDERS: pytest.StashKey[Placeholders] = pytest.StashKey()
"""Those that stand for the whole run."""
LENT_PLACEHOLDERS: pytest.StashKey[bool] = pytest.StashKey()
"""Whether a module has loaded only with placeholders, which its clients then keep."""
ENVIRONMENT = pytest.StashKey[dict[str, str]]()
"""As the run found it, before placeholders and conftest.py changed it."""


def add(parser: pytest.Parser) -> None:
    group = parser.getgroup("agent-replay", "recording and replaying calls to LLM providers")
    group.addoption(
        "--agent-replay",
        action="store_true",
        help="Replay every test's calls, and record tests that have no finished cassette "
        "(unless CI is set). Also: --replay never records, --record adds missing calls, "
        "and --fresh records everything again.",
    )
    group.addoption("--agent-replay-mode", choices=MODES, help="Cover every test, in this mode.")
    group.addoption(
        "--agent-replay-switch", action="append", choices=MODES[1:4], help=argparse.SUPPRESS
    )
    group.addoption(
        "--agent-replay-update",
        action="store_true",
        help="Pay only for calls that changed, and remove unused calls from tests that pass.",
    )
    group.addoption(
        "--agent-replay-estimate",
        action="store_true",
        help="Offline, tell which calls an update would make, and about what they would cost.",
    )
    group.addoption(
        "--agent-replay-verify",
        action="store_true",
        help="Make every call live, change no cassette, and name the tests whose model now calls "
        "other tools, finishes in another way or answers in another JSON shape.",
    )
    group.addoption("--agent-replay-budget", metavar="DOLLARS", help=f"{_SETTINGS['budget'][1]}.")
    group.addoption("--agent-replay-max-age", metavar="DAYS", help=f"{_SETTINGS['max_age'][1]}.")
    group.addoption(
        "--agent-replay-retry",
        type=int,
        default=0,
        metavar="N",
        help="While recording, run a test again up to N times if it fails on new answers.",
    )
    group.addoption(
        "--agent-replay-prune",
        action="store_true",
        help="Remove calls that passing tests did not make, and cassettes of deleted tests.",
    )
    group.addoption(
        "--agent-replay-accept-drift",
        action="store_true",
        help="Offline, answer a miss from the nearest unused call, and keep it if the test passes.",
    )
    group.addoption(
        "--agent-replay-from-vcr",
        action="store_true",
        help="Offline, write cassettes from the vcrpy cassettes that tests have now.",
    )
    group.addoption("--agent-replay-rerun", help=argparse.SUPPRESS)
    for name, (kind, text) in _SETTINGS.items():
        default = {"default": _DEFAULTS[name]} if name in _DEFAULTS else {}
        parser.addini(_PREFIX + name, text, type=kind, **default)  # type: ignore[arg-type]


def configure_early(config: pytest.Config, parser: pytest.Parser, args: list[str]) -> str:
    """Give the mode as it looks before any conftest.py has had the chance to own a flag."""
    config.stash[_PARSER] = parser, args
    switches = [flag[2:] for flag in _typed(args) if _is_free(flag, parser, args)]
    mode = mode_name(config, config.known_args_namespace, switches)
    _set_placeholders(config, mode)
    return mode


def claim_short_flags(config: pytest.Config, parser: pytest.Parser, args: list[str]) -> None:
    for flag in _typed(args):
        if _is_free(flag, parser, args):
            args[:] = [f"--agent-replay-switch={flag[2:]}" if arg == flag else arg for arg in args]
        else:
            config.stash.setdefault(_YIELDED, []).append(flag)


def takes_over_vcr(config: pytest.Config) -> bool:
    """As it looks before the command line has been read in full."""
    try:
        return bool(
            config.known_args_namespace.agent_replay_from_vcr or config.getini(_PREFIX + "vcr")
        )
    except (TypeError, ValueError):
        return False  # `settings` will say what is wrong.


def configure(config: pytest.Config) -> None:
    _check_setting_names(config)
    if len(switches := sorted(set(config.option.agent_replay_switch or ()))) > 1:
        raise pytest.UsageError(f"--{switches[0]} and --{switches[1]} cannot be used together.")
    job, asked = _offline_job(config.option), [*switches, config.option.agent_replay_mode]
    if " and " in job:
        raise pytest.UsageError(f"{job} cannot be used together.")
    if job and (live := {"record", "fresh", "off"}.intersection(asked)):
        raise pytest.UsageError(f"{job} works offline, so not in mode {live.pop()}.")
    _check_updating(config, job, asked)
    _check_verifying(config.option, job, asked)
    _set_placeholders(config, mode_name(config, config.option))
    for flag in () if hasattr(config, "workerinput") else config.stash.get(_YIELDED, []):
        _warn(
            config,
            f"{flag} belongs to another plugin or a conftest.py, so pytest-agent-replay "
            f"did not get it. For its {flag[2:]} mode, use --agent-replay-mode={flag[2:]}.",
        )


def covers_all(config: pytest.Config) -> bool:
    return bool(mode_name(config, config.option))


def has_a_job(config: pytest.Config) -> bool:
    """Whether there is work even if no test asks for us."""
    return covers_all(config) or bool(config.getini(_PREFIX + "vcr"))


def has_a_folder(config: pytest.Config) -> bool:
    """Whether the project names one for all its cassettes."""
    try:
        return bool(config.getini(_PREFIX + "dir"))
    except (TypeError, ValueError):
        return True  # `settings` will say what is wrong.


def cassette_of_imports(config: pytest.Config) -> Path:
    """Without a settings file, the root may be a folder below the one that it was recorded in."""
    root, name = config.rootpath, "conftest/module@imports.jsonl"
    if has_a_folder(config):
        return root / os.path.expanduser(settings(config).dir) / name
    folders = [root] if config.inipath else [root, *root.parents]
    paths = [folder / "cassettes" / name for folder in folders]
    return next(filter(os.path.lexists, paths), paths[0])


def may_fork(config: pytest.Config) -> bool:
    """Whether pytest-forked is there, whose marker needs no flag."""
    return hasattr(config.option, "forked")


def forced_mode(config: pytest.Config) -> Mode | None:
    """The mode from the command line or the environment, which goes before a marker's."""
    from .._support.settings import parse_mode

    name = _forced_name(config.option)
    try:
        mode = parse_mode(name) if name else None
    except ValueError as error:
        raise pytest.UsageError(f"AGENT_REPLAY_MODE: {error}") from None
    return mode


def settings(config: pytest.Config, option: Any = None) -> Settings:
    """`option` has the flags, where `config` has yet to read them."""
    from .._support.errors import AgentReplayError
    from .._support.settings import Settings

    if _PROJECT not in config.stash:
        try:
            values = {_PREFIX + name: _setting(config, _PREFIX + name) for name in _SETTINGS}
            given = {name: value for name, value in values.items() if value or value == 0}
            config.stash[_PROJECT] = Settings().updated(given, str(config.inipath or "-o"), _PREFIX)
        except (AgentReplayError, TypeError, ValueError) as error:
            raise pytest.UsageError(str(error)) from None
    project = config.stash[_PROJECT]
    for flag, name, value in _setting_flags(option or config.option):
        try:
            project = project.updated({name: value}, flag)
        except AgentReplayError as error:
            raise pytest.UsageError(str(error)) from None
    return project


def flag_for(config: pytest.Config, mode: str) -> str:
    """The shortest flag that selects `mode` in this project."""
    if _PARSER in config.stash:
        parser, args = config.stash[_PARSER]
        if _is_free(f"--{mode}", parser, [f"--{mode}", *args]):
            return f"--{mode}"
    return f"--agent-replay-mode={mode}"


def _setting(config: pytest.Config, name: str) -> Any:
    try:
        return config.getini(name)
    except (ValueError, pytest.UsageError) as error:  # pytest does not name the setting.
        raise ValueError(f"{config.inipath or '-o'}: bad {name}: {error}") from None


def _setting_flags(option: Any) -> list[tuple[str, str, str]]:
    """Each flag that stands for a setting and is given, with that setting and its value."""
    values = {name: getattr(option, _PREFIX + name, None) for name in ("budget", "max_age")}
    return [
        (f"--agent-replay-{name.replace('_', '-')}", name, value)
        for name, value in values.items()
        if value is not None
    ]


def _check_updating(config: pytest.Config, job: str, modes: list[str]) -> None:
    option = config.option
    if option.agent_replay_retry < 0:
        raise pytest.UsageError("--agent-replay-retry: it is a number of retries, so not below 0.")
    if option.agent_replay_update and job:
        raise pytest.UsageError(f"--agent-replay-update and {job} cannot be used together.")
    if option.agent_replay_update and (other := {"replay", "fresh", "off"}.intersection(modes)):
        raise pytest.UsageError(
            "--agent-replay-update replays what matches and records the rest, "
            f"so it cannot be used together with mode {other.pop()}."
        )
    if option.agent_replay_estimate and option.agent_replay_prune:
        raise pytest.UsageError(
            "--agent-replay-estimate and --agent-replay-prune cannot be used together."
        )
    if _setting_flags(option):
        settings(config)  # A bad value is an error even if no test asks for us.


def _check_verifying(option: Any, job: str, modes: list[str]) -> None:
    flags = (name for name in ("update", "prune", "retry") if getattr(option, _PREFIX + name))
    others = [job, *(f"--agent-replay-{name}" for name in flags)]
    others += [f"mode {mode}" for mode in modes if mode]
    if option.agent_replay_verify and any(others):
        raise pytest.UsageError(
            "--agent-replay-verify makes every call live and changes no cassette, "
            f"so it cannot be used together with {next(filter(None, others))}."
        )


def _warn(config: pytest.Config, message: str) -> None:
    from .._support.errors import AgentReplayWarning

    try:
        config.issue_config_time_warning(AgentReplayWarning(message), stacklevel=2)
    except AgentReplayWarning as warning:  # `-W error` would end the run as an internal error.
        record = warnings.WarningMessage(warning, AgentReplayWarning, __file__, 0)
        config.hook.pytest_warning_recorded.call_historic(
            kwargs={"warning_message": record, "when": "config", "nodeid": "", "location": None}
        )


def _typed(args: list[str]) -> list[str]:
    options = args[: args.index("--")] if "--" in args else args
    return [flag for flag in SHORT_FLAGS if flag in options]


def _is_free(flag: str, parser: pytest.Parser, args: list[str]) -> bool:
    try:
        return flag in parser.parse_known_and_unknown_args(args)[1]
    except pytest.UsageError:
        return False  # pytest will say what is wrong.


def _offline_job(option: Any) -> str:
    jobs = (
        job
        for job in ("accept-drift", "from-vcr", "estimate")
        if getattr(option, _PREFIX + job.replace("-", "_"), False)
    )
    return " and ".join(f"--agent-replay-{job}" for job in jobs)


def _forced_name(option: Any, switches: list[str] | None = None) -> str:
    switches = switches or getattr(option, "agent_replay_switch", None)
    if _offline_job(option) or os.environ.get("AGENT_REPLAY_PROOF") == "1":
        return "replay"
    if any(getattr(option, _PREFIX + job, False) for job in ("update", "verify")):
        return "record"
    if switches:
        return switches[0]
    if getattr(option, "agent_replay", False):
        # With a long form, as with a short one, it means that other mode.
        return getattr(option, "agent_replay_mode", None) or "auto"
    name = getattr(option, "agent_replay_mode", None) or os.environ.get("AGENT_REPLAY_MODE", "")
    return name.strip()


def mode_name(config: pytest.Config, option: Any, switches: list[str] | None = None) -> str:
    """The mode for every test, if there is one."""
    try:
        name = _forced_name(option, switches) or config.getini(_PREFIX + "mode")
    except TypeError as error:
        raise pytest.UsageError(str(error)) from None
    # Pruning must see what every test uses, and must not make any of them live.
    return str(name).strip().lower() or "replay" * getattr(option, "agent_replay_prune", False)


def _set_placeholders(config: pytest.Config, mode: str) -> None:
    if PLACEHOLDERS in config.stash:
        config.stash[PLACEHOLDERS].unset()
        del config.stash[PLACEHOLDERS]
    if mode not in MODES[:4] or not settings(config).placeholders:
        return
    from .._providers.variables import Placeholders, placeholders
    from .._support.model import Mode

    values = placeholders(may_record=Mode(mode).may_record, root=config.rootpath)
    config.stash[PLACEHOLDERS] = ours = Placeholders(values)
    config.add_cleanup(ours.unset)
    ours.set()


def _check_setting_names(config: pytest.Config) -> None:
    """pytest only warns of an unknown setting, and a misspelt mode would make calls live."""
    sources = {"-o": "\n".join(config.getoption("override_ini", None) or ())}
    if config.inipath:
        sources[str(config.inipath)] = config.inipath.read_text("utf-8", "replace")
    known = [_PREFIX + name for name in _SETTINGS]
    for where, text in sources.items():
        for name in re.findall(_SETTING_NAME, text) if "replay" in text.lower() else ():
            if name not in known:
                from .._support.settings import suggestion

                hint = suggestion(name, known)
                raise pytest.UsageError(f"{where}: unknown setting {name!r}. {hint}")
