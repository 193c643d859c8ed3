"""Pages to look at: on a small screen each shows its finding and its picture, and its charts answer a click."""

import re

import lightgbm
import pytest
from playwright.sync_api import expect

from datablame._service import Draft
from datablame_app import samples
from tests import examples
from tests.browser.dashboard import Dashboard

pytestmark = pytest.mark.browser


@pytest.fixture(scope="module")
def small_screen(server, tab):
    """These tests share one loading of the page."""
    size = tab.viewport_size
    tab.set_viewport_size({"width": 1280, "height": 720})
    yield Dashboard(tab)
    tab.set_viewport_size(size)


@pytest.fixture
def app(server, small_screen, monkeypatch):
    monkeypatch.setenv("DATABLAME_HOME", str(server.home))
    return small_screen if small_screen.page.url.startswith(server.address) else small_screen.open(server.address)


def sample(name):
    return samples.read()[name].keep(owner="")


def shows_its_picture(app):
    expect(app.finding).to_be_in_viewport(ratio=1)
    expect(app.page.locator(".js-plotly-plot, .deck").first).to_be_in_viewport(ratio=0.99)


def test_each_page_fits_and_its_chart_answers_a_click(app):
    study = sample("tumours")
    for page, chart, answer in (
        ("data?", "The training labels", "selected rows"),
        ("explain?", "The rows that help and hurt most", "ties this row to the target"),
        ("memorization?", "The rows with the most self-influence", "1 selected row"),
        ("cooks?", "The parameters that this row moves most", "with this row, and"),
        ("labels?", "Planted errors found against rows reviewed", "This planted error is number 1 by"),
        ("map?", "A map of the training rows", "1 selected row"),
        ("compare?compare.methods=[%22newton-step%22,%22knn-shapley%22]&", "How far the methods agree", "in common"),
    ):
        app.go(f"/{page}study={study}")
        shows_its_picture(app)
        expect(app.main).not_to_contain_text(answer)
        app.click_mark(chart, 0)
        expect(app.main).to_contain_text(answer)

    app.go(f"/what_if?study={study}")
    shows_its_picture(app)
    app.click_mark("Each target's estimated and real change in loss", 0)
    expect(app.page).to_have_url(re.compile("target="))


def test_a_check_shows_where_its_button_was_pressed(app):
    app.go(f"/explain?study={sample('tumours')}&target=121")
    app.press("Check by retraining")
    expect(app.page.get_by_text("The ranking holds")).to_be_in_viewport(ratio=1)
    expect(app.page.get_by_role("figure", name="The real change in loss")).to_be_in_viewport(ratio=0.9)


def test_no_finding_is_made_up_and_no_slice_opens_empty(app):
    study = sample("penguins")
    app.go(f"/what_if?study={study}&step=column")
    expect(app.finding).to_contain_text("No value of island hurts")
    for kind in ("worst", "cell", "filter"):
        app.go(f"/explain?study={study}&step=slice&slice.kind={kind}")
        expect(app.finding).to_contain_text(re.compile(r"These [1-9]\d* rows?"))


def test_a_long_text_is_whole_and_a_users_score_is_not_ours(app, tmp_path):
    frame = examples.texts().assign(score=0.125)
    frame.loc[:, "text"] += " and so on" * 50 + " the very end"
    frame.to_csv(tmp_path / "texts.csv", index=False)
    study = Draft.from_files("Texts", tmp_path / "texts.csv", label="label", ignore=["score"]).keep()
    app.go(f"/memorization?study={study}")
    card = app.page.locator(".card").first
    expect(card).to_contain_text("score: 0.125")
    card.locator("summary").click()
    expect(card.locator("details > p")).to_be_visible()
    expect(card.locator("details > p")).to_contain_text("the very end")


def test_a_leverage_above_one_and_the_parameters_bars_are_explained(app, tmp_path):
    examples.texts(rows=60, rare=3).to_csv(tmp_path / "texts.csv", index=False)
    app.go(f"/cooks?study={Draft.from_files('Few texts', tmp_path / 'texts.csv', label='label').keep()}")
    expect(app.main).to_contain_text("Leverage passes 1 here because")
    expect(app.main).to_contain_text("change in the effect of one standard deviation")


def test_names_stay_apart_and_a_boosters_settings_and_a_download_can_be_reached(app, tmp_path):
    train = examples.frames(2, rows=120)[0]
    train.to_csv(tmp_path / "train.csv", index=False)
    model = lightgbm.LGBMClassifier(n_estimators=5, verbose=-1).fit(train.drop(columns="y"), train["y"])
    model.booster_.save_model(tmp_path / "model.txt")
    long_name = f"{'customers_of_the_northern_region_' * 3}{{}}{'_checked_by_the_second_office' * 3}.csv"
    first, _ = (
        Draft.from_files(long_name.format(year), tmp_path / "train.csv", label="y", model=tmp_path / "model.txt").keep()
        for year in (2025, 2026)
    )
    app.go("/")
    listed = app.page.locator("[class*=st-key-listed-] button p")
    for place, year in enumerate((2026, 2025)):
        expect(listed.nth(place)).to_have_text(long_name.format(year))
        assert listed.nth(place).evaluate("name => name.scrollWidth <= name.clientWidth + 1")

    app.go(f"/data?study={first}")
    app.page.get_by_test_id("stDataFrame").last.hover()
    button = app.page.locator(".st-key-download-training-rows button").first
    toolbar = app.page.get_by_test_id("stDataFrame").last.get_by_test_id("stElementToolbar")
    assert toolbar.bounding_box()["y"] > button.bounding_box()["y"] + button.bounding_box()["height"]
    app.press("Rename")
    app.type("Name", "North")
    with app.page.expect_download() as arriving:
        app.page.locator(".st-key-download-study button").first.click()
    assert arriving.value.suggested_filename == "North.datablame"

    app.page.get_by_text("Settings: label").click()
    app.page.get_by_role("textbox", name="Hyperparameters").fill("num_leaves=3")
    app.page.keyboard.press("Tab")
    app.press("Apply")
    expect(app.page).not_to_have_url(re.compile(first))
    expect(app.main.get_by_text("North", exact=True).first).to_be_visible()
    app.page.get_by_text("Settings: label").click()
    expect(app.page.locator("textarea").first).to_have_value(re.compile("num_leaves=3,"))


def test_the_lessons_answer_clicks_and_back_undoes_them(app):
    app.go("/learn")
    shows_its_picture(app)
    before = app.finding.inner_text()
    app.click_chart(0.85, 0.15)
    expect(app.finding).not_to_have_text(before)
    app.step("Who moves")
    shows_its_picture(app)
    app.press("Remove 3 most helpful")
    app.click_mark("A classifier's boundary", 5)
    expect(app.finding).to_contain_text("the 4 removed rows")
    app.page.go_back()
    expect(app.finding).to_contain_text("the 3 removed rows")
    app.step("The family tree")
    app.press("TracIn")
    expect(app.main).to_contain_text("Pruthi")
