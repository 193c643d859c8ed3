"""The Mend pages let a user act on what they show, follow the question, and write numbers alike."""

import re

import pandas as pd
import pytest
import xgboost
from playwright.sync_api import expect

from datablame._service import Draft, OpenStudy, Review
from tests import planted
from tests.browser.dashboard import Dashboard

pytestmark = pytest.mark.browser
ORANGE = "rgb(224, 107, 18)"


@pytest.fixture
def opened(server, tab, tmp_path, monkeypatch, request):
    """A page of a new study of these rows. The tests share one loading of the page."""
    monkeypatch.setenv("DATABLAME_HOME", str(server.home))

    def open_page(page, train, test, **options):
        train.to_csv(tmp_path / "train.csv", index=False)
        test.to_csv(tmp_path / "test.csv", index=False)
        files = tmp_path / "train.csv", tmp_path / "test.csv"
        study = Draft.from_files(request.node.name, *files, label="y", ignore=["source", "region"], **options).keep()
        app = Dashboard(tab)
        app.go(f"{server.address}/{page}study={study}")
        return app, OpenStudy.load(study)

    return open_page


def actions(study):
    return Review(study).decided["action"].to_dict()


def test_copies_are_shown_side_by_side_settled_dropped_and_brought_back(opened):
    train, test = (rows.round(4) for rows in planted.tables(rows=100, tests=40))
    copies = [train[:2], train[2:3].assign(y=1 - train["y"][2]), test[5:17]]  # They become the rows 100 to 114.
    app, study = opened("labels?step=copies&", pd.concat([train, *copies]), test)
    expect(app.finding).to_contain_text("12 rows have a copy in the test data")
    sets = app.page.locator(".copies")
    expect(sets.nth(3).locator("tbody tr")).to_contain_text([f"test row{test['a'].iloc[5]}", str(test["a"].iloc[5])])

    app.press(f"Both are {train['y'][2]}")
    assert actions(study) == {2: "keep", 102: "relabel"}
    expect(sets.nth(2)).to_contain_text(f"relabelled as {train['y'][2]}")
    Review(study).decide([103], "relabel", [1 - test["y"].iloc[5]])
    app.go(app.page.url)
    app.press("Drop 3 repeated rows")
    app.press("Drop the 12 rows with a copy in the test data")
    assert actions(study) == {2: "keep"} | dict.fromkeys(range(100, 115), "drop")
    expect(app.main).to_contain_text("Of these rows: 15 dropped")
    expect(sets.get_by_text("dropped")).to_have_count(5)
    app.press("Undo: 12 rows at once")
    assert actions(study)[103] == "relabel" and 104 not in actions(study)
    expect(sets.get_by_text("dropped")).to_have_count(3)


@pytest.mark.slow
def test_versions_shows_each_edit_and_large_numbers_read_alike(opened, tmp_path):
    old, test = (
        rows.assign(y=2e5 + 2e4 * rows["y"]).round(2) for rows in planted.tables(classes=False, rows=500, tests=300)
    )
    new = old.assign(a=old["a"].mask(old.index < 30, 100 * old["a"]).round(2))
    old[:400].to_csv(tmp_path / "old.csv", index=False)
    app, study = opened("versions?", new, test)
    app.upload("The older training data", tmp_path / "old.csv")
    expect(app.finding).to_contain_text("The new version is worse")
    app.settle()
    worst = app.download("changes")[:20]
    assert worst["edit"].to_dict() == {row: f"a: {old['a'][row]:g} → {new['a'][row]:g}" for row in worst.index}

    Review(study).decide(range(30), "drop")
    for page in ("Repair", "Columns", "What if"):
        app.visit(page)
        expect(app.page.locator(".xtick").first).to_be_visible()
        assert not re.search(r"\de\+\d|×10|[-−]0\.0%", app.main.inner_text()), page
    app.visit("Repair")
    expect(app.page.locator(".xtick").last).to_have_text(re.compile(r"^\d+,000$"))


@pytest.mark.slow
def test_each_page_follows_a_gap_or_declines_it_and_a_cause_leaves_it(opened):
    train, test = planted.tables(rows=600, tests=600)
    train.loc[(train["source"] == "C") & (train["a"] > 0), "y"] = 0
    app, study = opened("data?", train, test)
    slices = [study.target_sets.spelling((test["y"] == label).to_numpy().nonzero()[0]) for label in (0, 1)]
    verdict = app.page.locator(".st-key-verdict")
    for first, second in (slices, slices[::-1]):
        app.go(f"/what_if?study={study.id}&groups.by=source&gap.first={first}&gap.second={second}&gap.name=classes")
        expect(app.finding).to_contain_text("source = C hurt most: without them, the log loss gap")
        bars = app.page.get_by_role("figure", name="The effect of dropping each group")
        expect(bars).to_contain_text("loss gap")
        expect(bars.locator(".trace.bars").nth(1).locator("path").first).to_have_css("fill", ORANGE)
        expect(verdict).to_contain_text("loss gap")
    app.go(app.page.url.replace("what_if", "columns") + "&columns.name=a")
    expect(verdict).to_contain_text("loss gap")
    expect(app.main).to_contain_text("the bars do not follow the gap")
    for page in ("Labels", "Versions", "Repair", "Overview"):
        app.visit(page)
        expect(app.main).to_contain_text("does not follow the gap")
    app.page.locator(".st-key-card-causes").get_by_text("What if they go?").click()
    expect(app.finding).to_contain_text(re.compile(r"Dropping \d+ rows helps.*: the loss falls"))
    assert "gap" not in app.page.url


@pytest.mark.slow
def test_what_if_keeps_a_relabel_yields_to_another_tab_and_names_a_boosters_assumed_settings(opened, tmp_path):
    train, test = planted.tables(rows=120, tests=60)
    planted.fit(train, xgboost.XGBClassifier(n_estimators=5)).save_model(tmp_path / "model.json")
    page = "what_if?step=selection&selected=1-2-3&change.action=relabel&change.label=1&"
    app, study = opened(page, train, test, model=tmp_path / "model.json")
    expect(app.main).to_contain_text("retraining assumes the defaults")
    Review(study).decide([2], "drop")  # As another tab would.
    app.press("Add to the corrections")
    expect(app.main).to_contain_text("Another tab has decided row 2")
    assert actions(study) == {2: "drop"}

    app.page.get_by_text("Replace 1 earlier decision").click()
    app.settle()
    app.page.get_by_role("button", name="Add to the corrections").dblclick()
    app.wait_for("In your corrections")
    assert actions(study) == {row: "keep" if train["y"][row] else "relabel" for row in (1, 2, 3)}
    Review(study).undo()
    assert actions(study) == {2: "drop"}


@pytest.mark.slow
def test_annotators_leads_with_who_is_worst_and_a_step_that_is_off_is_not_told_as_done(opened):
    train, test = planted.tables(rows=600, tests=200)
    train["worker"], test["worker"] = ["ann", "bob", "cat"] * 200, "ann"
    train.loc[1::6, "y"] = 1 - train["y"]
    app, study = opened("labels?step=annotators&", train, test)
    expect(app.finding).to_contain_text("Of 3 annotators, bob is the least reliable, and gave the most wrong labels")
    app.go(f"/repair?study={study.id}&switch.labels=off")
    expect(app.main).to_contain_text("Wrong labels · Would have relabelled")


@pytest.mark.slow
def test_what_if_opens_on_the_flagged_labels_where_no_column_groups_the_rows(server, app, tmp_path, monkeypatch):
    monkeypatch.setenv("DATABLAME_HOME", str(server.home))
    topics = {"sport": "the team won the match with a late goal", "food": "stir the soup and add some salt to it"}
    rows = [(f"{words} on day {day} of week {day * 7}", label) for day in range(100) for label, words in topics.items()]
    table = pd.DataFrame(rows, columns=["text", "y"])
    table.loc[:19:2, "y"] = "food"
    table.to_csv(tmp_path / "texts.csv", index=False)
    study = Draft.from_files("texts", tmp_path / "texts.csv", label="y").keep()
    app.open(f"{server.address}/what_if?study={study}")
    expect(app.main).to_contain_text("flagged as wrong")
    expect(app.finding).to_contain_text("Relabelling")
