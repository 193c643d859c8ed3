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

CLICK_AND_WAIT = """async (control) => {
    const finding = () => document.querySelector(".st-key-finding")?.textContent;
    const before = finding(), start = performance.now();
    control.click();
    do await new Promise(requestAnimationFrame); while (!finding() || finding() === before);
    return (performance.now() - start) / 1000;
}"""

with tempfile.TemporaryDirectory() as home, sync_playwright() as playwright:
    page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page(
        viewport={"width": 1280, "height": 720}
    )
    server, app = Server(Path(home)), Dashboard(page)

    def first_screen():
        server.start()
        page.goto(server.address)
        page.wait_for_function("document.querySelector('.st-key-sample-adult')")

    def sample(name):
        page.locator(f".st-key-sample-{name} button").click()
        page.wait_for_function("document.querySelector('.st-key-ranked-by')", timeout=120_000)

    def wait_for_answer(control):
        """Seconds from a click until the finding has changed, by the browser's own clock."""
        app.settle()
        page.wait_for_timeout(1000)
        return control.evaluate(CLICK_AND_WAIT)

    try:
        print(f"start to first screen        {once(first_screen):5.2f} s")
        for name in ("penguins", "adult"):
            page.goto(server.address)
            page.wait_for_timeout(8000)  # Someone reads the page, while the engine loads.
            print(f"{name:9}click to result     {once(lambda name=name: sample(name)):5.2f} s")
        times = [wait_for_answer(page.get_by_role("button", name="Next")) for _ in range(5)]
        print(f"adult    change of target    {statistics.median(times):5.2f} s")
        links = page.locator(".st-key-pages a")
        titles = ("Memorization", "Cook's distance", "Data and model", "Explain")
        for visit in ("first", "later"):
            times = [wait_for_answer(links.filter(has_text=title)) for title in titles]
            print(f"adult    another page, {visit} {statistics.median(times):5.2f} s")
    finally:
        server.stop()
