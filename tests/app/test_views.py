"""The pages' scripts, run without a browser. The gestures are in tests/browser."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from streamlit.testing.v1 import AppTest

import datablame_app
from datablame._service import DIAGNOSES, Draft, OpenStudy, Review, job
from datablame.jobs.requests import CompareRequest
from datablame.jobs.status import Status
from datablame_app import samples
from datablame_app.view import View
from datablame_app.views import registry
from tests import planted

MAIN = Path(datablame_app.__file__).with_name("main.py")


@pytest.fixture(autouse=True)
def no_workers(monkeypatch):
    monkeypatch.setattr(job, "QUICK_SECONDS", float("inf"))


def visit(page, **query):
    app = AppTest.from_file(MAIN, default_timeout=120).switch_page(registry.find(page).script)
    app.query_params.update(query)
    app.run()
    assert not app.exception
    assert [error.value for error in app.error] == []
    assert app.title[0].value == registry.find(page).title
    return app


def words(app):
    return " ".join(block.value for block in app.markdown).replace("\\", "").replace("*", "")


def test_every_script_is_in_the_registry():
    scripts = {path.stem for path in MAIN.with_name("views").glob("*.py")} - {"__init__", "registry"}
    assert scripts == {page.name for page in registry.PAGES}


def test_a_released_link_is_read_and_written_back():
    query = {"study": "0" * 16, "method": "loo", "self": "data-oob", "target": "7", "step": "one", "measure": "loss"}
    view = View.from_query("explain", query | {"unknown": "ignored"})
    assert (view.self_method, view.target) == ("data-oob", "7")
    assert view.to_query() == query


def test_each_page_comes_back_to_its_own_step():
    view = View(page="explain", step="slice", choices={"slice.kind": "all"})
    on_map = View.from_query("map", view.on("map").to_query())
    assert on_map.step is None
    assert on_map.changed(step="suspicion").on("explain") == view.changed({"map.step": "suspicion"})


@pytest.mark.parametrize("sample", ["tumours", pytest.param("concrete", marks=pytest.mark.slow)])
def test_each_page_leads_with_its_finding(sample):
    study = samples.read()[sample].keep(owner="")
    for page, step, expected in (
        ("data", "", "always giving"),
        ("explain", "one", "helps most"),
        ("explain", "slice", "have a mean loss" if sample == "tumours" else "The error (RMSE) of these"),
        ("explain", "gap", "narrows the gap most"),
        ("memorization", "", "half of all self-influence"),
        ("cooks", "", "moves the model most"),
        ("labels", "review", "labels"),
        ("labels", "rows", "labels"),
        ("columns", "drop", "matters most"),
        ("map", "label", "coloured by its label"),
        ("map", "influence", "as chosen under Explain"),
        ("map", "suspicion", "the chance that its label is wrong"),
        ("what_if", "column", "After real retraining"),
        ("what_if", "filter", "Drop or relabel"),
    ):
        assert expected in words(visit(page, study=study, step=step)), (page, step)


def test_the_row_beside_the_target_can_be_relabelled_and_dropped():
    study = samples.read()["tumours"].keep(owner="")
    app = visit("explain", study=study, target="121", row="59")
    for label, action in (("Save this label", "relabel"), ("Drop", "drop")):
        next(button for button in app.button if button.label == label).click().run()
        assert Review(OpenStudy.load(study)).decided["action"].to_dict() == {59: action}


def test_labels_of_pure_noise_are_not_judged(tmp_path):
    random = np.random.default_rng(0)
    noise = pd.DataFrame(random.normal(size=(300, 4)), columns=list("abcd")).assign(y=random.choice(["u", "v"], 300))
    noise.to_csv(tmp_path / "noise.csv", index=False)
    study = Draft.from_files("Noise", tmp_path / "noise.csv", label="y").keep()
    assert "The features say too little" in words(visit("labels", study=study))


@pytest.mark.parametrize(
    ("lesson", "expected"),
    [("outliers", "The true slope"), ("classifier", "a chance of"), ("weight", "tangent says"), ("family", "families")],
)
def test_a_lesson_needs_no_study(lesson, expected):
    assert expected in words(visit("learn", step=lesson))


def test_the_chosen_metric_serves_slices_gaps_and_gains():
    query = {"study": samples.read()["tumours"].keep(owner=""), "metric.name": "auc"}
    assert "The ROC AUC of these" in words(visit("explain", step="slice", **query))
    rate = query | {"metric.name": "positive_rate", "slice.by": "lab"}
    two_slices = r"for lab = \w+ \(\d+ rows\), against [\d.]+ for all the others \(\d+ rows\); training row"
    assert re.search(two_slices, words(visit("explain", step="gap", **rate)))
    assert "ROC AUC" in [metric.label for metric in visit("what_if", **query).metric]
    gap = rate | {"gap.first": "0-1-2-3-4-5", "gap.second": "6-7-8-9-10-11"}
    assert "positive rate gap" in [metric.label for metric in visit("what_if", **gap).metric]
    assert "have a mean" in words(visit("explain", step="slice", **query, **{"slice.kind": "class"}))
    assert len(visit("data", **query, **{"metrics.by": "lab", "data.metrics": "True"}).dataframe) > 2


def test_the_other_pages_obey_the_chosen_metric():
    query = {"study": samples.read()["tumours"].keep(owner=""), "metric.name": "average_precision"}
    data = visit("data", **query)
    assert data.metric[0].label == "average precision" and "has average precision 0.9" in words(data)
    assert "(blue helps, orange hurts) on the average precision of" in words(visit("map", step="influence", **query))
    assert "as chosen under Explain" in words(visit("map", step="one", **query))
    compared = visit("compare", **query, **{"compare.methods": '["newton-step"]'})
    assert "predicts the average precision after retraining" in words(compared)


def test_labels_lists_near_copies(tmp_path):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 5))).add_prefix("f").assign(y=["a", "b"] * 30)
    pd.concat([table, table[:2].round(3).assign(y="b")]).to_csv(tmp_path / "rows.csv", index=False)
    study = Draft.from_files("rows", tmp_path / "rows.csv", label="y").keep()
    page = visit("labels", study=study, step="copies")
    assert any("2 rows have a copy with another label" in one.value for one in page.markdown)


def test_a_long_comparison_offers_quicker_ones(monkeypatch):
    study = samples.read()["tumours"].keep(owner="")
    visit("data", study=study)
    monkeypatch.setattr("datablame.analyses.checks.comparison.QUICK_SECONDS", 0)
    real_result = job.Job.result

    def ask_first(self):
        is_long = isinstance(self.request, CompareRequest) and self.request.verify
        return Status(self.id, "offered", seconds_left=600) if is_long else real_result(self)

    monkeypatch.setattr(job.Job, "result", ask_first)
    app = visit("compare", study=study, **{"compare.methods": '["newton-step", "tmc-shapley"]'})
    for offer in ("Leave out TMC-Shapley", "Do without retraining"):
        next(button for button in app.button if button.label.startswith(offer)).click().run()
    assert "Without retraining, nothing shows" in words(app)


def test_a_repair_with_nothing_to_mend_says_what_was_looked_for_and_what_to_try(tmp_path):
    for name, table in zip(("train", "test"), planted.tables(rows=300, tests=300), strict=True):
        table[[*planted.FEATURES, "y"]].to_csv(tmp_path / f"{name}.csv", index=False)
    study = Draft.from_files("Clean", tmp_path / "train.csv", tmp_path / "test.csv", label="y").keep()
    app = visit("repair", study=study)
    assert [heading.value for heading in app.subheader] == ["What was looked for", "What to try next"]
    assert all(diagnosis.title in words(app) for diagnosis in DIAGNOSES.values())
