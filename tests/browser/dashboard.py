"""A real server, and the gestures that a user makes on its pages."""

import os
import socket
import subprocess
import sys
import threading
import time
from urllib.parse import urlsplit

import pandas as pd
from playwright.sync_api import TimeoutError, expect

from tests import processes

PATIENCE = 120_000
_STILL = """{
    const sheet = new CSSStyleSheet();
    sheet.replaceSync("* { animation-duration: 0s !important; transition-duration: 0s !important }");
    document.adoptedStyleSheets = [sheet];
}"""
_GO = "link => { history.pushState({}, '', link); dispatchEvent(new PopStateEvent('popstate')) }"
_IS_QUIET = """(call) => {
    const busy = `[data-test-script-state=running], [data-test-script-state=rerunRequested], [data-testid=stSkeleton],
        [class*=st-key-job-] [role=progressbar]`;
    if (window.quiet?.call !== call || document.querySelector(busy)) window.quiet = { call, looks: 0 };
    return ++window.quiet.looks > 10;
}"""


def frugal_context(browser, **options):
    """Without a GPU, painting animations takes much of the tests' time."""
    context = browser.new_context(viewport={"width": 1400, "height": 1500}, device_scale_factor=0.5, **options)
    context.set_default_timeout(PATIENCE)
    context.add_init_script(_STILL)
    return context


class Server:
    def __init__(self, home):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.home, self.port = home, probe.getsockname()[1]
        self.address = f"http://127.0.0.1:{self.port}"

    def start(self):
        command = [sys.executable, "-m", "datablame_app", "--port", str(self.port), "--no-browser"]
        self.process = subprocess.Popen(
            command,
            stdout=subprocess.PIPE,
            env=os.environ | {"DATABLAME_HOME": str(self.home)},
            preexec_fn=processes.hear_ctrl_c,
        )
        self.greeting = self.process.stdout.readline().decode()
        assert self.address in self.greeting
        # Streamlit prints tracebacks to standard output, and a failing test should show them.
        threading.Thread(target=lambda: [os.write(2, line) for line in self.process.stdout], daemon=True).start()

    def stop(self):
        self.process.kill()
        self.process.wait()


class Dashboard:
    def __init__(self, page):
        self.page = page
        self.main = page.get_by_test_id("stMain")
        self.finding = page.locator(".st-key-finding")
        self.ranked_by = page.locator(".st-key-ranked-by")

    def open(self, link):
        self.page.goto(link)
        expect(self.finding).to_be_visible()
        self.settle()
        return self

    def go(self, link):
        """Within a server, as Back does it, which is far quicker than loading the page's scripts again."""
        if urlsplit(link).netloc not in ("", urlsplit(self.page.url).netloc):
            self.open(link)
            return
        self.page.evaluate(_GO, link)
        self.settle()
        self.main.evaluate("main => main.scrollTo(0, 0)")

    def settle(self):
        """Wait until no script or job has been running for a moment."""
        try:
            self.page.wait_for_function(_IS_QUIET, arg=time.monotonic(), polling=25)
        except TimeoutError as error:
            raise AssertionError(self.main.inner_text()) from error
        expect(self.page.get_by_test_id("stException")).to_have_count(0)

    def link(self, title):
        return self.page.get_by_test_id("stSidebar").get_by_role("link").get_by_text(title, exact=True).first

    def visit(self, title):
        self.link(title).click()
        expect(self.page.get_by_role("heading", level=1)).to_contain_text(title)
        self.settle()

    def repair_by_decisions_alone(self):
        self.link("Repair").click()
        expect(self.page.get_by_role("heading", level=1)).to_contain_text("Repair")
        kinds = ("leaks", "values", "labels", "rows", "causes")
        self.go(self.page.url + "".join(f"&switch.{kind}=off" for kind in kinds))

    def open_sample(self, name):
        self.page.locator(f".st-key-sample-{name} button").click()
        self.leave_overview("Explain")
        expect(self.page.get_by_text("Most helpful")).to_be_visible()
        self.settle()

    def leave_overview(self, title):
        """A study opens on its overview, whose findings most tests need not wait for."""
        expect(self.page.get_by_role("heading", level=1)).to_contain_text("Overview")
        self.visit(title)

    def wait_for(self, words):
        expect(self.page.get_by_text(words).first).to_be_visible()
        self.settle()

    def upload(self, label, path):
        self.page.get_by_test_id("stFileUploader").filter(has_text=label).locator("input").set_input_files(path)
        self.settle()

    def step(self, title):
        self.page.get_by_role("radio", name=title).click()
        self.settle()

    def click_chart(self, x, y):
        box = self.page.locator(".nsewdrag").first.bounding_box()
        self.page.mouse.move(box["x"] + x * box["width"], box["y"] + y * box["height"], steps=3)
        self.page.wait_for_timeout(200)
        self.page.mouse.down()
        self.page.mouse.up()

    def click_mark(self, chart, number):
        """Click a bar, a cell or a point of the chart with this description."""
        mark = self.page.get_by_role("figure", name=chart).locator(".point").nth(number)
        mark.scroll_into_view_if_needed()
        box = mark.bounding_box()
        self.page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2, steps=3)
        self.page.wait_for_timeout(200)
        self.page.mouse.down()
        self.page.mouse.up()
        self.settle()

    def type(self, label, value):
        self.page.get_by_label(label, exact=True).fill(value)
        self.page.keyboard.press("Enter")
        self.settle()

    def press(self, name):
        self.page.get_by_role("button", name=name).first.click()
        self.settle()

    def open_study(self):
        self.page.get_by_role("button", name="Open study").click()
        self.leave_overview("Data and model")
        expect(self.finding).to_contain_text("rows; always giving")
        self.settle()

    def choose(self, label, option, settle=True):
        self.page.get_by_role("combobox", name=label).scroll_into_view_if_needed()
        if settle:
            self.settle()

        def pick(timeout):
            self.page.get_by_role("combobox", name=label).click()
            self.page.get_by_role("combobox", name=label).fill(option)
            self.page.get_by_role("option", name=option).first.click(timeout=timeout)

        try:
            pick(15_000)
        except TimeoutError:  # On a busy machine the list can close before the click.
            pick(PATIENCE)
        if settle:
            self.settle()

    def file(self, name):
        with self.page.expect_download() as arriving:
            self.page.locator(f".st-key-download-{name} button").first.click()
        return arriving.value.path()

    def download(self, name):
        return pd.read_csv(self.file(name), index_col="row")

    def review(self, key):
        """Decide the row under review by keyboard, and return its id."""
        shown = self.page.locator(".st-key-suspect strong").first
        row = shown.inner_text()
        self.page.keyboard.press(key)
        expect(shown).not_to_have_text(row)
        expect(self.page.locator(".deck")).to_have_attribute("aria-busy", "false")
        self.settle()
        return row

    def click_row(self, table, row):
        self.page.get_by_test_id("stDataFrame").nth(table).click(position={"x": 200, "y": 50 + 30 * row})
        self.settle()

    def drag(self, chart, start, end):
        """`chart` is its description, and the corners are shares of the plot's width and height."""
        plot = self.page.get_by_role("figure", name=chart).locator(".nsewdrag")
        plot.scroll_into_view_if_needed()
        box = plot.bounding_box()
        (x0, y0), (x1, y1) = [(box["x"] + x * box["width"], box["y"] + y * box["height"]) for x, y in (start, end)]
        self.page.mouse.move(x0, y0)
        self.page.mouse.down()
        self.page.mouse.move(x1, y1, steps=5)
        self.page.mouse.up()
        self.settle()
