"""Waiting times in a real browser, from an empty home folder.

python -m benchmarks.feel
"""

import shutil
import statistics
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

from benchmarks.timing import once
from tests.browser.dashboard import Dashboard, Server

with tempfile.TemporaryDirectory() as home, sync_playwright() as playwright:
    page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page(
        viewport={"width": 1400, "height": 900}
    )
    server, app = Server(Path(home)), Dashboard(page)

    def first_screen():
        server.start()
        page.goto(server.address)
        page.wait_for_function("document.querySelector('.st-key-sample-adult')")

    def sample(name):
        page.locator(f".st-key-sample-{name} button").click()
        page.wait_for_function("document.body.innerText.includes('hurts most')", timeout=120_000)

    def change_target(row):
        before = app.finding.text_content()
        table = page.get_by_test_id("stDataFrame").first.bounding_box()
        page.mouse.click(table["x"] + 200, table["y"] + 50 + 30 * row)
        page.wait_for_function(
            "old => ![old, undefined].includes(document.querySelector('.st-key-finding')?.textContent)", arg=before
        )

    try:
        print(f"start to first screen        {once(first_screen):5.2f} s")
        for name in ("penguins", "adult"):
            page.goto(server.address)
            page.wait_for_timeout(8000)  # Someone reads the page, while the engine loads.
            print(f"{name:9}click to result     {once(lambda name=name: sample(name)):5.2f} s")
        times = []
        for row in (1, 2, 3, 0, 1):
            app.settle()
            page.wait_for_timeout(1000)
            times.append(once(lambda row=row: change_target(row)))
        print(f"adult    change of target    {statistics.median(times):5.2f} s")
    finally:
        server.stop()
