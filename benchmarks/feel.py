"""Waiting times in a real browser, from an empty home folder.

python -m benchmarks.feel [CHECKOUT ...]

Each checkout is timed in turn, so that two versions can be set side by side. The default is this one.
"""

import os
import shutil
import statistics
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from playwright.sync_api import Browser, Locator, sync_playwright

from benchmarks.timing import once
from tests.browser.dashboard import Dashboard, Server

Waits = Iterator[tuple[str, float]]
STARTS = 3
NO_GPU = "--disable-gpu-compositing"
"""Otherwise Chromium emulates one, on the cores that the server needs."""
PAGES = ("Memorization", "Cook's distance", "Data and model", "Explain")
START_THE_CLOCK = """() => {
    const finding = () => document.querySelector(".st-key-finding")?.textContent;
    const isRunning = () => document.querySelector("[data-test-script-state=running]");
    const until = async (condition, start) => {
        do await new Promise(requestAnimationFrame); while (!condition());
        return (performance.now() - start) / 1000;
    };
    const before = finding();
    const click = new Promise((resolve) => addEventListener("pointerup", resolve, { once: true, capture: true }));
    window.waits = click.then(async ({ timeStamp }) => [
        await until(() => finding() && finding() !== before, timeStamp),
        await until(() => !isRunning(), timeStamp),
    ]);
}"""


def first_screen(browser: Browser) -> list[float]:
    """Seconds until the samples show, and until their buttons do, whose script comes later."""
    with tempfile.TemporaryDirectory() as home, browser.new_page() as page:
        server = Server(Path(home))

        def start() -> None:
            server.start()
            page.goto(server.address)
            page.wait_for_function("document.querySelector('.st-key-sample-adult')")

        page.wait_for_timeout(1000)
        try:
            shown = once(start)
            return [shown, shown + once(page.locator(".st-key-sample-adult button").wait_for)]
        finally:
            server.stop()


def open_sample(app: Dashboard, server: Server, name: str) -> float:
    def click() -> None:
        app.page.locator(f".st-key-sample-{name} button").click()
        app.page.wait_for_url("**/*study=*")
        if "/explain" not in app.page.url:  # Version 0.1 opens there.
            app.link("Explain").click()
        app.page.wait_for_function("/hurts most/.test(document.body.textContent)", timeout=120_000)

    app.page.goto(server.address)
    app.page.wait_for_timeout(8000)  # Someone reads the page, while the engine loads.
    seconds = once(click)
    app.page.wait_for_function("!document.querySelector('[class*=st-key-running-]')", timeout=120_000)
    app.page.wait_for_timeout(5000)  # The overview's job has ended, and a spare worker starts.
    return seconds


def answer(app: Dashboard, control: Locator, **where: object) -> list[float]:
    """Seconds from a click until the finding has changed and until the page is whole, by the browser's own clock."""
    app.settle()
    control.hover(**where)
    app.page.wait_for_timeout(1000)
    app.page.evaluate(START_THE_CLOCK)
    app.page.mouse.down()
    app.page.mouse.up()
    return app.page.evaluate("window.waits")


def another_target(app: Dashboard, number: int) -> list[float]:
    """Version 0.1 has a table of targets in place of the button."""
    app.settle()
    button = app.page.locator(".st-key-next-target button")
    if button.count():
        return answer(app, button)
    return answer(app, app.page.get_by_test_id("stDataFrame").first, position={"x": 200, "y": 80 + 30 * (number % 3)})


def medians(title: str, runs: list[list[float]], parts: tuple[str, str] = ("finding", "whole page")) -> Waits:
    for part, times in zip(parts, zip(*runs, strict=True), strict=True):
        yield f"{title}, {part}", statistics.median(times)


def waits(browser: Browser) -> Waits:
    starts = [first_screen(browser) for _ in range(STARTS + 1)]
    yield from medians("start to first screen", starts[1:], ("samples", "their buttons"))
    with tempfile.TemporaryDirectory() as home, browser.new_page(viewport={"width": 1280, "height": 720}) as page:
        server, app = Server(Path(home)), Dashboard(page)
        server.start()
        try:
            for name in ("penguins", "adult"):
                yield f"{name}: click to a ranking", open_sample(app, server, name)
            yield from medians("adult: another target", [another_target(app, number) for number in range(5)])
            for visit in ("first", "later"):
                yield from medians(f"adult: {visit} visit to a page", [answer(app, app.link(title)) for title in PAGES])
        finally:
            server.stop()


os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed package is compiled, so the first start is not counted.
with sync_playwright() as playwright:
    chromium = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=[NO_GPU])
    for checkout in [Path(argument).resolve() for argument in sys.argv[1:]] or [Path(__file__).parents[1]]:
        os.environ["PYTHONPATH"] = os.pathsep.join(str(checkout / part) for part in ("engine", "app"))
        print(checkout)
        for what, seconds in waits(chromium):
            print(f"  {what:44}{seconds:5.2f} s", flush=True)
