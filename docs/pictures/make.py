"""Makes the manual's pictures: `python -m docs.pictures.make`, with the `dev` extra and Chromium."""

import contextlib
import io
import os
import re
import shutil
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import Page, expect, sync_playwright

from tests import doc_pages
from tests.browser import tutorial
from tests.browser.conftest import OFFLINE
from tests.browser.dashboard import PATIENCE, Dashboard, Server

FOLDER = Path(__file__).parent


def save(screenshot: bytes, path: Path) -> None:
    """With a palette, which makes the file much smaller."""
    picture = Image.open(io.BytesIO(screenshot)).convert("RGB")
    picture.quantize(256, kmeans=1, dither=Image.Dither.NONE).save(path, optimize=True)


def save_window(page: Page, path: Path) -> None:
    page.mouse.move(tutorial.WINDOW["width"] - 1, tutorial.WINDOW["height"] - 1)
    expect(page.get_by_test_id("stToast")).to_have_count(0)
    page.wait_for_timeout(1000)  # For the charts' transitions.
    save(page.screenshot(), path)


def of_dashboard(page: Page, home: Path) -> None:
    """The tutorial's steps, and then the README's Explain page."""
    server, app = Server(home), Dashboard(page)
    server.start()
    try:
        page.goto(server.address)
        for name in tutorial.steps(app):
            save_window(page, FOLDER / f"{name}.png")
        page.goto(server.address)
        app.open_sample("tumours")
        app.open(f"{page.url}&row=41")
        save_window(page, doc_pages.ROOT / "assets/explain.png")
    finally:
        server.stop()


def of_notebook(page: Page, folder: Path) -> None:
    """Runs the cells, which print what the tutorial should show, and draws each that ends in a figure."""
    source, names = doc_pages.ROOT / "docs/tutorial-notebook.md", {}
    os.environ["DATABLAME_HOME"] = str(folder)
    (folder / "sample_data").symlink_to(doc_pages.ROOT / "sample_data")
    with contextlib.chdir(folder):
        values = [doc_pages.run_cell(block.code, names) for block in doc_pages.blocks(source)]
    figures = [value for value in values if hasattr(value, "to_plotly_json")]
    for figure, name in zip(figures, re.findall(r"pictures/(.*\.png)", doc_pages.prose(source)), strict=True):
        page.set_content(figure.update_layout(width=900).to_html(config={"displayModeBar": False}))
        size = {"width": figure.layout.width + 16, "height": figure.layout.height + 16}  # With the page's margin.
        save(page.screenshot(clip={"x": 0, "y": 0, **size}), FOLDER / name)


if __name__ == "__main__":
    expect.set_options(timeout=PATIENCE)
    with sync_playwright() as playwright, tempfile.TemporaryDirectory() as temporary:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE)
        of_notebook(browser.new_page(viewport=tutorial.WINDOW), Path(temporary))
        of_dashboard(browser.new_page(viewport=tutorial.WINDOW), Path(temporary, "dashboard"))
