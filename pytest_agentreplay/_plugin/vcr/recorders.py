"""The `VCR` object that a suite sets up, and the options that a test has from it and elsewhere."""

from __future__ import annotations

import dataclasses
import inspect
from collections.abc import Mapping
from typing import Any

import pytest

from ..._support.errors import AgentReplayError
from ..._vcr.options import Options

_DEFAULTS: dict[str, Any] = {
    "serializer": "yaml",
    "match_on": ("method", "scheme", "host", "port", "path", "query"),
    "cassette_library_dir": None,
    "path_transformer": None,
    "before_record_request": None,
    "before_record_response": None,
    "filter_headers": (),
    "filter_query_parameters": (),
    "filter_post_data_parameters": (),
    "ignore_hosts": (),
    "ignore_localhost": False,
}


class Recorder:
    """A stand-in for vcrpy's `VCR`, which only keeps what it is told."""

    def __init__(self, **options: Any) -> None:
        vars(self).update(_DEFAULTS | options)
        self.matchers: dict[str, Any] = {}
        self.serializers: dict[str, Any] = {}
        self.persister: Any = None

    def register_matcher(self, name: str, matcher: Any) -> None:
        self.matchers[name] = matcher

    def register_serializer(self, name: str, serializer: Any) -> None:
        self.serializers[name] = serializer

    def register_persister(self, persister: Any) -> None:
        self.persister = persister

    def use_cassette(self, *arguments: Any, **options: Any) -> Any:
        raise AgentReplayError("To use `vcr.use_cassette` here, give the test @pytest.mark.vcr.")


def options_of(request: pytest.FixtureRequest, recorder: Any = None) -> Options:
    """`recorder` is pytest-vcr's fixture. pytest-recording has a hook in its place."""
    config = request.getfixturevalue("vcr_config")
    if dataclasses.is_dataclass(config):  # cassetter's own class
        config = {each.name: getattr(config, each.name) for each in dataclasses.fields(config)}
    if not isinstance(config, Mapping):
        kind = type(config).__name__
        raise AgentReplayError(f"The vcr_config fixture must return a dict, not {kind}.")
    if recorder is None:
        recorder = Recorder()
        request.config.hook.pytest_recording_configure(config=request.config, vcr=recorder)
        values = _changed(recorder) | dict(config)
    else:
        values = dict(config) | _changed(recorder)
    for marker in reversed(list(request.node.iter_markers("vcr"))):
        values |= marker.kwargs
    matchers, serializers = (
        {name: each for name, each in table.items() if _is_the_suites(each)}
        for table in (getattr(recorder, name, {}) for name in ("matchers", "serializers"))
    )
    persister = getattr(recorder, "persister", None)
    return Options(values, matchers, serializers, persister if _is_the_suites(persister) else None)


def wants_a_recorder(item: pytest.Item) -> bool:
    """Whether `vcr` is to be pytest-vcr's `VCR`, and not pytest-recording's cassette."""
    info = getattr(item, "_fixtureinfo", None)  # pytest has no public way to a test's fixtures.
    fixtures = [each for same in info.name2fixturedefs.values() for each in same] if info else []
    is_asked_widely = any(each.scope != "function" and "vcr" in each.argnames for each in fixtures)
    has_its_cassette = "vcr_cassette" in getattr(item, "fixturenames", ())
    return is_asked_widely or has_its_cassette or opens_its_cassette(item)


def opens_its_cassette(item: pytest.Item) -> bool:
    """Whether the test takes the `vcr` fixture in order to call `use_cassette` on it."""
    code = getattr(inspect.unwrap(getattr(item, "function", object)), "__code__", None)
    if code is None or "use_cassette" not in code.co_names:
        return False
    return "vcr" in code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]


def _changed(recorder: Any) -> dict[str, Any]:
    values = {name: getattr(recorder, name, usual) for name, usual in _DEFAULTS.items()}
    return {name: value for name, value in values.items() if value != _DEFAULTS[name]}


def _is_the_suites(registered: Any) -> bool:
    module = registered.__name__ if inspect.ismodule(registered) else None
    return not (module or getattr(registered, "__module__", "")).startswith("vcr.")
