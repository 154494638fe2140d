import os
import shutil

import pytest

from tests.report.recordings import record_all
from tests.support.command import main
from tests.support.provider import Provider

OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND",
]


@pytest.fixture(scope="session")
def recordings(authority, tmp_path_factory):
    folder = tmp_path_factory.mktemp("recordings")
    with pytest.MonkeyPatch.context() as patch, Provider(authority) as provider:
        patch.setenv("no_proxy", "*")
        record_all(provider, folder)
    return folder


@pytest.fixture(scope="session")
def report(recordings, tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "report.html"
    assert main(["report", str(recordings), "-o", str(path)]) == 0
    return path


# Playwright keeps an event loop running in this thread, so it must not outlive its module.
@pytest.fixture(scope="module")
def browser():
    lacking = pytest.fail if os.environ.get("REQUIRE_BROWSER") else pytest.skip
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        lacking("chromium is not on PATH")
    try:
        from playwright.sync_api import sync_playwright
    except ImportError:
        lacking("playwright is not installed")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=OFFLINE)
        yield browser
        browser.close()


@pytest.fixture(scope="module")
def tab(browser):
    """One for all tests, since a new one costs more than most of them."""
    return browser.new_page()


@pytest.fixture
def visit(tab, report):
    """Opens a report. The test fails if the page logs an error or asks for anything."""
    opened, requested, errors = set(), set(), []
    listeners = {
        "request": lambda request: requested.add(request.url.partition("#")[0]),
        "pageerror": lambda error: errors.append(error),
        "console": lambda message: message.type == "error" and errors.append(message.text),
    }
    for event, listener in listeners.items():
        tab.on(event, listener)
    tab.set_viewport_size({"width": 1280, "height": 720})

    def visit(fragment="", path=report):
        opened.add(path.as_uri())
        tab.goto("about:blank")
        tab.goto(f"{path.as_uri()}#{fragment}")
        return tab

    yield visit
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert errors == []
    assert requested == opened
