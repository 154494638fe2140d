"""Sessions with collaborators that a test chooses, opened as the plugin opens its own."""

import contextlib

from pytest_agentreplay._api.opening import open_cassette
from pytest_agentreplay._clients.adapters import intercepting
from pytest_agentreplay._engine.file import file_for
from pytest_agentreplay._engine.hooks import installed_hooks
from pytest_agentreplay._engine.runtime import runtime
from pytest_agentreplay._engine.session import Observer, Setup
from pytest_agentreplay._support.model import Mode
from pytest_agentreplay._support.settings import Settings


def observer(**methods):
    """An observer with these functions for its methods."""
    return type("Listening", (Observer,), {k: staticmethod(f) for k, f in methods.items()})()


@contextlib.contextmanager
def open_with(path, mode, settings=None, **parts):
    settings = Settings().updated(settings or {}, "the test")
    setup = Setup(file_for(path, Mode(mode)), Mode(mode), settings, installed_hooks(), **parts)
    opened = open_cassette(setup)
    session, replay = opened.session, opened.replay
    passed = False
    with intercepting(), runtime.in_force(session):
        try:
            yield replay
            passed = True
        finally:
            session.close(passed=passed)
