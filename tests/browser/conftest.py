import os
import shutil

import pytest
from playwright.sync_api import Error, expect, sync_playwright

from tests.browser.dashboard import PATIENCE, Dashboard, Server, frugal_context

OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-first-run"]


@pytest.fixture(scope="session")
def chromium():
    expect.set_options(timeout=PATIENCE)
    with sync_playwright() as playwright:
        try:
            flags = [*OFFLINE, "--disable-gpu-compositing", "--force-device-scale-factor=0.5"]
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        except Error:
            if os.environ.get("CI"):
                raise
            pytest.skip("needs Chromium: install it, or run `playwright install chromium`")
        yield browser


@pytest.fixture(scope="session")
def server(chromium, tmp_path_factory):
    running = Server(tmp_path_factory.mktemp("home"))
    running.start()
    yield running
    running.stop()


@pytest.fixture(scope="session")
def tab(chromium):
    """One serves every test, so that the page's scripts are compiled once."""
    return frugal_context(chromium).new_page()


@pytest.fixture
def page(tab):
    yield tab
    for other in tab.context.pages[1:]:
        other.close()
    tab.goto("about:blank")
    tab.context.clear_cookies()


@pytest.fixture
def app(server, page):
    page.goto(server.address)
    return Dashboard(page)
