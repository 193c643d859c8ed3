"""The URL holds the whole view, and no job starts or runs unseen."""

import re

import pytest
from playwright.sync_api import expect

from tests.browser.dashboard import Dashboard

pytestmark = pytest.mark.browser
ENDLESS = "&tmc-shapley.permutations=10000"


@pytest.fixture(scope="module")
def link(server, tab):
    """The Explain page of one study, which these tests share."""
    tab.goto(server.address)
    Dashboard(tab).open_sample("tumours")
    return tab.url


def test_a_link_holds_the_options_the_slice_the_row_and_the_selection(page, link):
    app = Dashboard(page).open(f"{link}&method=knn-shapley&step=slice&slice.judges=True&explain.all=True")
    app.press("Options")
    app.type("k", "3")
    page.keyboard.press("Escape")
    app.click_mark("Predictions against labels", 2)
    app.click_mark("The rows that help and hurt most", 1)
    app.drag("All training rows by score", (0.01, 0.01), (0.3, 0.99))
    before, selected = app.main.inner_text(), app.download("selected-rows")
    assert len(selected) > 60
    for words in ("Options (1)", "These 39 rows", "Relabel", f"{len(selected)} selected rows"):
        assert words in before

    address = page.url
    page.goto("about:blank")
    expect(app.open(address).main).to_have_text(before, use_inner_text=True)
    assert app.download("selected-rows").equals(selected)


def test_back_undoes_a_first_choice_and_the_map_uses_the_estimator(page, link):
    app = Dashboard(page).open(link)
    app.visit("Memorization")
    app.choose("Estimator", "kNN-Shapley")
    expect(app.ranked_by).to_contain_text("By kNN-Shapley")
    page.go_back()
    expect(app.ranked_by).to_contain_text("By Newton step")
    expect(page.get_by_role("combobox", name="Estimator")).to_have_value(re.compile("Newton step"))
    page.go_back()
    expect(app.finding).to_contain_text("Test row 121")

    app.choose("Estimator", "kNN-Shapley")
    app.visit("Map")
    expect(app.finding).to_contain_text("the prediction for row 121")
    expect(app.ranked_by).to_contain_text("By kNN-Shapley")


def test_a_link_that_names_what_is_not_there_says_so(page, link):
    app = Dashboard(page).open(link.replace("target=121", "target=9999") + "&method=oracle&newton-step.refits=-1")
    for words in ("no test row 9999", "no estimator oracle", "sets newton-step.refits to -1"):
        expect(app.main).to_contain_text(words)


def test_pointing_chooses_the_target_and_sets_a_row_beside_it(page, link):
    app = Dashboard(page).open(link.replace("explain", "data"))
    app.click_mark("The training labels", 0)
    expect(page.get_by_role("heading", name="selected rows")).to_be_visible()
    app.visit("Explain")
    app.click_mark("Predictions against labels", 1)
    expect(app.finding).to_contain_text("is malignant, and the model predicts benign")
    page.go_back()
    expect(app.finding).to_contain_text(re.compile("Test row 121 .* row 41 hurts most"))
    app.settle()
    app.click_mark("The rows that help and hurt most", 11)
    expect(page.locator(".target.beside")).to_contain_text("Training row 41")
    expect(page.locator(".target .alike").first).to_contain_text("symmetry")
    expect(page.locator(".st-key-why")).to_contain_text("what ties this row to the target is concave_points")
    page.locator(".st-key-row-actions").get_by_role("link", name="What if").click()
    expect(page.get_by_role("button", name="Clear 1 selected row")).to_be_visible()


def test_a_long_job_asks_first_shows_on_every_page_and_keeps_its_name(page, link):
    app = Dashboard(page).open(f"{link}{ENDLESS}&method=tmc-shapley")
    job, listed = page.locator("[class*=st-key-job-]"), page.locator("[class*=st-key-running-]")
    expect(job).to_contain_text("so it has not started")
    expect(job.get_by_role("button")).to_have_text(["Start", "Run for 30 seconds", re.compile("Use Newton step")])
    expect(listed).to_have_count(0)
    job.get_by_role("button", name="Start").click()
    expect(listed).to_contain_text("Shapley")

    app.choose("Estimator", "Newton step", settle=False)
    expect(app.ranked_by).to_contain_text("By Newton step")
    expect(job).to_have_count(0)
    page.go_back()
    expect(job.get_by_role("progressbar")).to_be_visible()
    expect(job.get_by_role("button", name="Stop")).to_be_visible()
    expect(app.main).not_to_contain_text("By Newton step")

    page.locator(".st-key-pages").get_by_text("Start", exact=True).click()
    expect(app.main).to_contain_text("Try a sample")
    expect(listed.get_by_role("progressbar")).to_be_visible()
    listed.get_by_role("button", name="Stop").click()
    expect(listed).to_have_count(0)
