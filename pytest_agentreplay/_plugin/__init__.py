"""The pytest plugin. This module loads in every run, so it does the least that it can.

The rest is imported by `activate`, once something asks for recording or replay.
"""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from . import plain_imports  # isort: skip  First, so that it covers the rest.
from .._engine.runtime import Project, runtime
from .._support import hookspecs
from .._support.folders import Folders
from . import options
from .options import COLLECTED, NAME

if TYPE_CHECKING:
    from .._api.replay import Replay
    from .._clients.proxy.serving import Proxy
    from .._support.patching import Patches
    from .imports.cassette import Imports
    from .run import Run

_RUN = pytest.StashKey["Run"]()
_IMPORTS = pytest.StashKey["Imports"]()
_WATCHING = pytest.StashKey[bool]()
_WITH_CASSETTES = pytest.StashKey[set[Path]]()
"""The folders in which collection has come upon a folder of cassettes."""
_USE_CASSETTE = "pytest_agentreplay._api.block"


def pytest_addhooks(pluginmanager: pytest.PytestPluginManager) -> None:
    pluginmanager.add_hookspecs(hookspecs)


def pytest_addoption(parser: pytest.Parser) -> None:
    options.add(parser)


@pytest.hookimpl(wrapper=True)
def pytest_load_initial_conftests(
    early_config: pytest.Config, parser: pytest.Parser, args: list[str]
) -> Generator[None]:
    # A conftest.py may import code that makes an id, or builds a client, as it loads.
    _watch(early_config)
    early_config.stash[options.ENVIRONMENT] = dict(os.environ)
    mode = options.configure_early(early_config, parser, args)
    imports = _imports(early_config, mode, early_config.known_args_namespace)
    try:
        with imports.loading_first_conftests() if imports else contextlib.nullcontext():
            yield
    except Exception as error:
        if not mode:
            from .imports.keyless import explain

            explain(early_config, error)
        raise
    options.claim_short_flags(early_config, parser, args)
    if options.takes_over_vcr(early_config):
        from .vcr import old_flags

        old_flags.add(early_config, parser)


@pytest.hookimpl(tryfirst=True)
def pytest_cmdline_main(config: pytest.Config) -> None:
    if config.option.agent_replay_rerun:
        from .reruns import take_back_options

        take_back_options(config)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", options.MARKER_HELP)
    _watch(config)
    options.configure(config)
    imports = _imports(config, options.mode_name(config, config.option), config.option)
    if imports or options.has_a_job(config) or config.option.agent_replay_rerun:
        activate(config)


@pytest.hookimpl(wrapper=True, trylast=True)
def pytest_make_collect_report(
    collector: pytest.Collector,
) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
    report = yield
    if report.failed and not options.covers_all(collector.config):
        from .imports.keyless import second_chance

        report = second_chance(collector, report, may_retry=_IMPORTS not in collector.config.stash)
    found = collector.config.stash.setdefault(options.FOUND, [])
    found += [each for each in report.result if isinstance(each, pytest.Item)]
    if collector.name == "cassettes":
        collector.config.stash.setdefault(_WITH_CASSETTES, set()).add(collector.path.parent)
    return report


def pytest_itemcollected(item: pytest.Item) -> None:
    item.config.stash.setdefault(COLLECTED, []).append(item)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_finish(session: pytest.Session) -> None:
    has_lent = options.LENT_PLACEHOLDERS in session.config.stash
    if has_lent or any(map(asks_for_us, session.items)) or _may_have_cassettes(session):
        activate(session.config)


@pytest.hookimpl(optionalhook=True)
def pytest_testnodedown(node: Any) -> None:
    """The xdist controller collects nothing, so it learns here that its workers had work."""
    if NAME in getattr(node, "workeroutput", ()):
        activate(node.config).report.receive(node)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item: pytest.Item) -> Generator[None, object, object]:
    try:
        with runtime.in_a_test(True):
            return (yield)
    finally:
        # Where cassettes are in use, a later test may send an id that this one has left behind,
        # in a module that it imported or an object that it cached.
        if _RUN not in item.config.stash and _USE_CASSETTE not in sys.modules:
            runtime.generated.wipe_scratch()


@pytest.hookimpl(wrapper=True)
def pytest_fixture_setup(
    fixturedef: pytest.FixtureDef[Any], request: pytest.FixtureRequest
) -> Generator[None, Any, Any]:
    node = request.node
    known = len(node.own_markers)
    is_wide = fixturedef.scope != "function"
    with runtime.in_a_test(False) if is_wide else contextlib.nullcontext():
        value = yield
    if any(marker.name == NAME for marker in node.own_markers[known:]):
        run = activate(request.config)
        if isinstance(node, pytest.Item) and not is_wide:
            run.cover(node)
    if fixturedef.argname in ("tmp_path_factory", "tmpdir_factory") and hasattr(
        value, "getbasetemp"
    ):
        runtime.folders = runtime.folders._replace(basetemp=str(value.getbasetemp()))
    elif fixturedef.argname == "tmp_path":
        runtime.folders = runtime.folders._replace(tmp_path=getattr(value, "name", ""))
    return value


@pytest.fixture
def agent_replay(request: pytest.FixtureRequest) -> Replay:
    """This test's cassette, and what was called. Asking for it turns replay on for the test."""
    return activate(request.config).replay_for(request.node)


@pytest.fixture(scope="session")
def agent_replay_proxy(request: pytest.FixtureRequest) -> Iterator[Proxy]:
    """A proxy for an app that many tests share. Each call goes to the test that is running."""
    with activate(request.config).shared_proxy() as proxy:
        yield proxy


def asks_for_us(item: pytest.Item) -> bool:
    fixtures = getattr(item, "fixturenames", ())
    has_a_fixture = NAME in fixtures or f"{NAME}_proxy" in fixtures
    return has_a_fixture or item.get_closest_marker(NAME) is not None


def _may_have_cassettes(session: pytest.Session) -> bool:
    """Whether there are any beside a test, or above it, where those of a conftest.py lie."""
    if options.has_a_folder(session.config):
        return True
    root = session.config.rootpath
    modules = {item.path for item in session.items}
    folders = {module.parent for module in modules}
    folders |= {above for each in folders for above in each.parents if above.is_relative_to(root)}
    # A folder that has cassettes but no tests has lost those, perhaps to another folder.
    for folder in session.config.stash.get(_WITH_CASSETTES, set()) - folders:
        if not any(folder in item.path.parents for item in session.config.stash[options.FOUND]):
            folders.add(folder)
    return any(any(folder.glob("cassettes/*/*.jsonl")) for folder in folders)


def activate(config: pytest.Config) -> Run:
    if _RUN not in config.stash:
        from .features import start

        config.stash[_RUN] = start(config, config.stash.get(_IMPORTS, None))
    return config.stash[_RUN]


def _imports(config: pytest.Config, mode: str, option: Any) -> Imports | None:
    """The cassette of the calls at import time, if it exists or a mode covers them."""
    if _IMPORTS not in config.stash:
        path = options.cassette_of_imports(config)
        if mode == "off" or not (mode or os.path.lexists(path)):
            return None
        from .imports.cassette import Imports

        config.stash[_IMPORTS] = Imports(config, path)
    imports = config.stash[_IMPORTS]
    imports.follow(mode, option)
    return imports if imports.is_on else None


def _watch_grpc(patches: Patches) -> None:
    def watch(module: Any) -> None:
        from .._clients.grpc import channels

        channels.watch(module, patches)

    for name in "grpc._channel", "grpc.aio._channel":
        patches.on_import(name, watch)


def _watch(config: pytest.Config) -> None:
    if config.stash.setdefault(_WATCHING, False):
        return
    config.stash[_WATCHING] = True
    watching, outer = contextlib.ExitStack(), (runtime.folders, runtime.project)

    def project() -> Any:
        from .._engine.hooks import register_built_ins

        register_built_ins(config.pluginmanager)
        return options.settings(config), config.hook

    def restore() -> None:
        watching.close()
        plain_imports.end()
        runtime.folders, runtime.project = outer

    config.add_cleanup(restore)
    plain_imports.begin()
    watching.enter_context(runtime.patched(runtime.generated.watch))
    watching.enter_context(runtime.patched(_watch_grpc))
    watching.enter_context(runtime.in_a_test(False))  # This run may be inside a test, by pytester.
    runtime.folders, runtime.project = Folders(str(config.rootpath)), Project(project, set(), [])
