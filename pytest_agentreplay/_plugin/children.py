"""The feature that lets go of what served a test's child processes."""

from __future__ import annotations

from .._children.following import rest


def pytest_runtest_logfinish() -> None:
    rest()


def pytest_agentreplay_reporting() -> None:
    rest()


def pytest_unconfigure() -> None:
    rest()
