import os
import shutil

import pytest

from pytest_agentreplay._cli import main
from tests.report.recordings import record_all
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


@pytest.fixture
def visit(browser, report):
    """Opens a report. The test fails if the page logs an error or asks for anything."""
    page = browser.new_page()
    opened, requested, errors = set(), set(), []
    page.on("request", lambda request: requested.add(request.url.partition("#")[0]))
    page.on("pageerror", errors.append)
    page.on("console", lambda message: message.type == "error" and errors.append(message.text))

    def visit(fragment="", path=report):
        opened.add(path.as_uri())
        page.goto("about:blank")
        page.goto(f"{path.as_uri()}#{fragment}")
        return page

    yield visit
    page.close()
    assert errors == []
    assert requested == opened
