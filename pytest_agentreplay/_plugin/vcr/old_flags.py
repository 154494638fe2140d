"""The flags of the vcrpy plugins, for a suite whose `addopts` or fixtures still name them."""

from __future__ import annotations

from collections.abc import Iterator

import pytest

_BY_OUR_MODE = "the mode is set by --record, --fresh or agent_replay_mode"
_BY_OUR_GUARD = "covered tests are always offline, and agent_replay_mode covers every test"
_WITH_A_VALUE = {
    "record_mode": _BY_OUR_MODE,
    "vcr_record": _BY_OUR_MODE,
    "allowed_hosts": "see agent_replay_live_hosts",
}
_SWITCHES = {
    "block_network": _BY_OUR_GUARD,
    "disable_recording": _BY_OUR_MODE,
    "disable_vcr": _BY_OUR_MODE,
}
_ADDED = pytest.StashKey[dict[str, str]]()


def add(config: pytest.Config, parser: pytest.Parser) -> None:
    """Those that no plugin and no conftest.py has."""
    owned, flags = vars(parser.parse_known_args([])), _WITH_A_VALUE | _SWITCHES
    added = config.stash[_ADDED] = {name: flags[name] for name in flags if name not in owned}
    for name in added:
        action = "store_true" if name in _SWITCHES else "store"
        parser.getgroup("agent-replay").addoption(
            _flag(name), action=action, help="Accepted for suites from vcrpy, and not honoured."
        )


def unhonoured(config: pytest.Config) -> Iterator[str]:
    for name, advice in config.stash.get(_ADDED, {}).items():
        if config.getoption(name) not in (None, False, "none"):
            yield f"{_flag(name)}: {advice}"


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")
