"""The dashboard tutorial can be followed, and the pages say what it quotes."""

import re

import pandas as pd
import pytest

from tests import doc_pages, examples
from tests.browser import tutorial
from tests.browser.dashboard import Dashboard, Server

pytestmark = [pytest.mark.browser, pytest.mark.slow]


@pytest.fixture
def newcomer(page, tmp_path):
    """With a server of its own, since other tests' rankings and decisions would change what the pages say."""
    server, usual_size = Server(tmp_path / "home"), page.viewport_size
    server.start()
    page.set_viewport_size(tutorial.WINDOW)
    page.goto(server.address)
    yield Dashboard(page)
    page.set_viewport_size(usual_size)
    server.stop()


def test_from_a_bad_metric_to_a_confirmed_fix(newcomer):
    prose, shown = doc_pages.prose(doc_pages.ROOT / "docs/tutorial-dashboard.md"), {}
    for name in tutorial.steps(newcomer):
        shown[name] = newcomer.page.locator("body").inner_text()
        if name == "repair":
            corrected = pd.read_csv(newcomer.file("corrected"), compression="gzip")
    assert list(shown) == re.findall(r"pictures/(.*)\.png", prose)

    quoted = re.findall(r"^> (.*)", prose, re.MULTILINE) + re.findall(r"\*\*(.*?)\*\*", prose)
    quoted.remove("Compare with last month's version")  # It is gone once it is pressed.
    assert [words for words in quoted if not doc_pages.appears_in(words, " ".join(shown.values()))] == []

    before, after = (float(re.search(r"log loss\s+([\d.]+)", shown[name])[1]) for name in ("metrics", "corrected"))
    assert (before, after) == pytest.approx((0.344, 0.322), abs=0.003)
    assert len(corrected) == len(pd.read_csv(examples.SAMPLES / "wages_train.csv.gz")) - 42
