import os
import shutil

import pytest
from playwright.sync_api import Error, expect, sync_playwright

from tests.browser.dashboard import Dashboard, Server

PATIENCE = 120_000 if os.environ.get("CI") else 45_000
OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-first-run"]


@pytest.fixture(scope="module")
def chromium():
    expect.set_options(timeout=PATIENCE)
    with sync_playwright() as playwright:
        try:
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE)
        except Error:
            if os.environ.get("CI"):
                raise
            pytest.skip("needs Chromium: install it, or run `playwright install chromium`")
        yield browser


@pytest.fixture(scope="module")
def server(chromium, tmp_path_factory):
    running = Server(tmp_path_factory.mktemp("home"))
    running.start()
    yield running
    running.stop()


@pytest.fixture
def page(chromium):
    context = chromium.new_context(viewport={"width": 1400, "height": 1500})
    context.set_default_timeout(PATIENCE)
    yield context.new_page()
    context.close()


@pytest.fixture
def app(server, page):
    page.goto(server.address)
    return Dashboard(page)
