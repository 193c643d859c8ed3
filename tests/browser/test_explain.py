"""The pages that explain: their controls equal the view, whatever they list opens, and they say what is so."""

import re

import numpy as np
import pandas as pd
import pytest
import xgboost
from playwright.sync_api import expect
from sklearn.preprocessing import StandardScaler

from datablame._service import ESTIMATORS, Draft, OpenStudy
from datablame_app import samples
from tests import examples
from tests.browser.dashboard import Dashboard

pytestmark = pytest.mark.browser
ORANGE, BLUE = "rgb(224, 107, 18)", "rgb(43, 131, 214)"
BARS = "The rows that help and hurt most"
_CONTROLS = """main => [...main.ownerDocument.querySelectorAll("input, [role=radio], [data-testid=stMultiSelect]")].map(
    one => [one.value ?? one.innerText, one.checked, one.getAttribute("aria-checked")])"""


@pytest.fixture
def app(server, tab, monkeypatch):
    """These tests share one loading of the page."""
    monkeypatch.setenv("DATABLAME_HOME", str(server.home))
    return Dashboard(tab) if tab.url.startswith(server.address) else Dashboard(tab).open(server.address)


def kept(table, folder, **settings):
    table.to_csv(folder / "rows.csv", index=False)
    return OpenStudy.load(Draft.from_files(folder.name, folder / "rows.csv", label="y", **settings).keep())


def prices(rows=240, seed=0):
    """Labels in the millions. Only shop D, whose prices are far too high, tells on the last column."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame(random.normal(size=(rows, 3)).round(2), columns=["size", "age", "noise"])
    table["shop"] = random.choice(list("ABCD"), rows, p=[0.31, 0.31, 0.3, 0.08])
    price = 2e6 + 3e5 * table["size"] + random.normal(0, 3e4, rows) + 9e5 * (table["shop"] == "D")
    return table.assign(y=price.round())


def test_any_listed_row_opens_and_next_goes_to_the_next_worst_prediction(app):
    study = OpenStudy.load(samples.read()["tumours"].keep(owner=""))
    worst = study.targets.predictions["loss"].nlargest(4).index
    app.go(f"/explain?study={study.id}")
    for target in worst[1:]:
        app.page.get_by_role("button", name="Next").click()
        expect(app.finding).to_contain_text(f"Test row {target} ")
    app.settle()

    train, test = (pd.read_csv(examples.SAMPLES / f"tumours_{part}.csv") for part in ("train", "test"))
    similar, columns = app.download("most-similar")[1:], train.columns.drop(["diagnosis", "lab"])
    scaler = StandardScaler().fit(train[columns])
    distances = np.linalg.norm(scaler.transform(train[columns]) - scaler.transform(test.loc[[target], columns]), axis=1)
    assert len(set(map(int, similar.index)) & set(np.argsort(distances)[:10])) >= 8
    same = (similar["diagnosis"] == test["diagnosis"][target]).sum()
    expect(app.page.locator(".st-key-similar")).to_contain_text(f"features, {same or 'none'} ha")

    beside = app.page.locator(".target.beside")
    for name in ("most-harmful", "most-similar"):
        row = app.download(name).index[-1]
        app.page.locator(f".st-key-{name} tbody tr").last.locator("td").first.click()
        expect(beside).to_contain_text(f"Training row {row}")
        expect(beside).to_be_in_viewport()
        app.settle()
    app.go(f"{app.page.url}&selected=7")
    app.click_row(0, 0)
    expect(beside).to_contain_text("Training row 7")
    about = app.download("ranking").iloc[0]
    assert (about["estimator"], about["unit"]) == ("newton-step", "loss change on removal")
    assert about["target"] == f"log loss of test row {target}"


@pytest.mark.slow
def test_looking_leaves_the_judging_rows_unseen_and_each_page_follows_the_question_or_says_so(app, tmp_path):
    study = kept(prices(seed=1), tmp_path, ignore=["shop"])
    judges = np.setdiff1d(np.arange(len(study.data.targets)), study.targets.selection)
    app.go(f"/explain?study={study.id}&step=slice")
    expect(app.finding).to_contain_text("The error (RMSE) of these")
    expect(app.ranked_by).to_contain_text("squared error change")
    target, row = study.targets.selection[0], app.page.locator(".st-key-most-helpful td b").first
    app.go(f"/explain?study={study.id}&target={study.targets.id_at(target)}")
    best = app.download("ranking").iloc[0]
    before = abs(study.targets.predictions.eval("label - predicted").iloc[target])
    assert best["error change"] == pytest.approx((before**2 + best["score"]) ** 0.5 - before, rel=1e-4)
    expect(app.page.get_by_role("figure", name=BARS)).to_contain_text(row.inner_text())
    app.step("Two slices")
    app.choose("Value", "D")
    expect(app.page.get_by_test_id("stSidebar")).to_contain_text("gap between shop = D and all the others")
    for value, widening in (("D", "harmful"), ("A", "helpful")):  # The gap's sign turns, and the colours stay.
        app.choose("Value", value)
        for words, colour in (("Widens the gap", ORANGE), ("Narrows the gap", BLUE)):
            expect(app.page.get_by_role("heading", name=words).locator("[style*=color]")).to_have_css("color", colour)
        expect(app.page.locator(f".st-key-most-{widening} td b").first).to_have_css("color", ORANGE)

    app.visit("Memorization")
    expect(app.main).to_contain_text("This page does not follow the gap between shop = A")
    expect(app.page.get_by_role("figure", name="most self-influence")).to_contain_text("shop: D")
    expect(app.page.get_by_role("figure", name="Every row's")).to_contain_text("error on the row")
    assert not re.search(r"\bloss\b|\de\+\d", app.main.inner_text())
    rows = app.download("most-memorised")
    np.testing.assert_allclose(rows["error"], (rows["y"] - rows["predicted"]).abs(), rtol=1e-4)

    app.go(f'/compare?study={study.id}&metric.name=mae&compare.methods=["newton-step"]')
    app.page.get_by_text("Explain with").last.click()
    app.wait_for("Most helpful")
    app.visit("Cook's distance")
    expect(app.main).to_contain_text(f"This page does not follow the {study.targets.metric_titles['mae']}")
    assert len(judges) and not study.context.seen_targets()[judges].any()
    app.visit("Explain")
    app.page.get_by_text("kept for judging changes").click()
    expect(app.finding).to_contain_text(f"these {len(study.data.targets)} rows")
    app.settle()
    assert study.context.seen_targets().all()


@pytest.mark.slow
def test_cooks_table_keeps_its_sort_and_its_place_and_a_click_counts_again_after_back(app, tmp_path):
    app.go(f"/cooks?study={kept(prices(), tmp_path).id}")
    order, grid = app.download("cooks-distance").index, app.page.get_by_test_id("stDataFrame")
    place = grid.bounding_box()
    grid.click(position={"x": 110, "y": 18})  # By rising distance.
    for line in (0, 1):
        app.click_row(0, line)
        expect(app.main).to_contain_text(f"What row {order[-1 - line]} moves")
    assert grid.bounding_box() == place
    app.page.go_back()
    app.wait_for(f"What row {order[-1]} moves")
    app.click_row(0, 1)
    expect(app.main).to_contain_text(f"What row {order[-2]} moves")


@pytest.mark.parametrize(
    "stop", ["BoostIn", pytest.param("TMC-Shapley", marks=pytest.mark.slow)], ids=["unavailable", "long"]
)
def test_every_control_equals_the_view_after_back_from_a_page_that_stops_early(app, stop):
    study = samples.read()["tumours"].keep(owner="")
    app.go(f"/explain?study={study}&step=slice&tmc-shapley.permutations=10000")
    app.choose("Metric", "accuracy")
    app.choose("Slice", "A filter")
    app.choose("Column", "radius")
    app.type("From", "12")
    for label in ("kept for judging", "Show the whole ranking", "On the prediction"):
        app.page.get_by_text(label).click()
        app.settle()
    controls, finding = app.main.evaluate(_CONTROLS), app.finding.inner_text()

    app.choose("Estimator", stop)
    expect(app.page.get_by_text("Show the whole ranking")).to_have_count(0)
    app.page.go_back()
    app.wait_for("Show the whole ranking")
    assert app.main.evaluate(_CONTROLS) == controls
    app.page.get_by_text("Show the whole ranking").click()
    expect(app.page).to_have_url(re.compile("explain.all=False"))
    app.settle()
    assert app.finding.inner_text() == finding


@pytest.mark.slow
def test_a_page_of_pictures_outlasts_a_reload_and_a_card_opens_its_row(app, tmp_path):
    archive = examples.zipped(tmp_path / "photos.zip", examples.photos())
    study = Draft.from_files("Photos", archive, label="label", encoder="none").keep()
    app.go(f"/data?study={study}")
    for _ in range(2):
        app.page.get_by_test_id("stPaginationNext").click()
        app.settle()
    names = app.page.locator(".card small").all_inner_texts()
    app.open(app.page.url).wait_for("Rows 33 to")
    assert app.page.locator(".card small").all_inner_texts() == names
    app.visit("Explain")
    row = app.download("most-similar").index[-1]
    app.page.locator(".st-key-most-similar .card img").last.click()
    expect(app.page.locator(".target.beside")).to_contain_text(f"Training row {row}")


@pytest.mark.slow
def test_ties_assumed_settings_and_a_lessons_model_are_named(app, tmp_path):
    table = examples.frames(2, rows=200)[0]
    table["y"] = (table["f0"] > 0) != (np.arange(200) % 9 == 0)
    xgboost.XGBClassifier(n_estimators=5).fit(table.drop(columns="y"), table["y"]).save_model(tmp_path / "model.json")
    app.go(f"/memorization?study={kept(table, tmp_path).id}&self=data-oob")
    expect(app.finding).to_contain_text(re.compile(r"do worst on \d+ rows, tied at 0"))
    assert (app.download("tied")["self-influence"] == 0).all()

    app.go(f"/data?study={kept(table, tmp_path, model=tmp_path / 'model.json').id}")
    app.page.get_by_text("Settings: label").click()
    app.page.get_by_text("Refit the model's settings").click()
    expect(app.page.get_by_test_id("stExpander").first).to_contain_text(re.compile("default"))

    app.go("/learn?step=classifier")
    for title in ("Leaf kernel", "BoostIn"):
        app.choose("Estimator", title)
        expect(app.main).to_contain_text(f"{title} needs trees, so boosted trees take")
        expect(app.page.get_by_role("figure", name="A classifier's boundary")).to_be_visible()
    app.step("The family tree")
    expect(app.finding).to_contain_text(f"The {len(ESTIMATORS)} methods")
    expect(app.main.get_by_test_id("stButton")).to_have_count(len(ESTIMATORS))


@pytest.mark.slow
def test_on_a_phone_the_logo_leaves_the_title_free_and_nothing_runs_off_the_screen(chromium, server, app):
    study = samples.read()["tumours"].keep(owner="")
    with chromium.new_context(viewport={"width": 390, "height": 800}) as context:
        phone = Dashboard(context.new_page())
        for link in (f"explain?study={study}", f"memorization?study={study}", "learn"):
            phone.go(f"{server.address}/{link}")
            logo, title = (phone.page.locator(one).bounding_box() for one in ("[data-testid=stHeaderLogo]", "h1"))
            assert logo["y"] + logo["height"] <= title["y"]
            for tab in phone.main.get_by_role("radio").all():
                assert (box := tab.bounding_box())["x"] + box["width"] <= 390
            assert phone.main.evaluate("main => main.scrollWidth <= main.clientWidth")
