import catboost
import numpy as np
import pytest
import skops.io
import torch
from playwright.sync_api import expect
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB

from datablame import Study
from datablame.estimators.registry import ESTIMATORS
from tests import examples
from tests.oracles import nets

pytestmark = pytest.mark.browser
SURVEY = [
    "loo",
    "downsampling",
    "tmc-shapley",
    "g-shapley",
    "knn-shapley",
    "influence-function",
    "representer",
    "tracin",
    "hydra",
]


def run_the_survey(app):
    for name in SURVEY:
        app.choose("Estimator", ESTIMATORS[name].title)
        expect(app.ranked_by).to_contain_text(f"By {ESTIMATORS[name].title}")
        app.settle()
        assert app.download("ranking")["score"].std() > 0
        expect(app.page.locator("[class*=st-key-job-]")).to_have_count(0)


@pytest.mark.slow
def test_all_nine_survey_methods_on_the_sample(app):
    app.open_sample("penguins")
    run_the_survey(app)


@pytest.mark.slow
def test_all_nine_on_an_uploaded_pipeline(app, tmp_path):
    frame = examples.penguins().iloc[::6]
    frame.to_csv(tmp_path / "train.csv", index=False)
    skops.io.dump(examples.pipeline(frame, "species", LogisticRegression()), tmp_path / "model.skops")
    app.upload("Training data", tmp_path / "train.csv")
    app.upload("Model", tmp_path / "model.skops")
    app.open_study()
    app.visit("Explain")
    run_the_survey(app)


@pytest.mark.slow
def test_bare_weights_are_asked_for_their_activation_and_get_every_page(app, tmp_path):
    train, test = examples.frames(3, rows=80)
    net = nets.fit(nets.mlp(3, 3), train.drop(columns="y").to_numpy(copy=True), train["y"].to_numpy(copy=True))[0]
    train.to_csv(tmp_path / "train.csv", index=False)
    test.to_csv(tmp_path / "test.csv", index=False)
    torch.save(net.state_dict(), tmp_path / "weights.pt")
    for label, name in (("Training data", "train.csv"), ("Test data", "test.csv"), ("Model", "weights.pt")):
        app.upload(label, tmp_path / name)
    app.wait_for("3 → 5 → 3")
    app.choose("Activation", "tanh")
    app.open_study()
    app.visit("Explain")
    study = Study(net, train, test, label="y")
    expected = study.influence(targets=[study.predictions()["loss"].idxmax()])
    assert app.download("most-helpful").index[1] == str(expected.helpful(1).index[0])
    assert app.download("most-harmful").index[1] == str(expected.harmful(1).index[0])
    for title, words in (("Memorization", "half of all"), ("Cook's distance", "moves the model")):
        app.visit(title)
        expect(app.finding).to_contain_text(words)


@pytest.mark.slow
def test_a_ranking_shows_while_it_runs_and_can_be_stopped_and_resumed(app, tmp_path):
    train = examples.frames(2, rows=120)[0]
    train.to_csv(tmp_path / "train.csv", index=False)
    skops.io.dump(GaussianNB().fit(train.drop(columns="y"), train["y"]), tmp_path / "model.skops")
    app.upload("Training data", tmp_path / "train.csv")
    app.upload("Model", tmp_path / "model.skops")
    app.open_study()
    app.visit("Cook's distance")
    app.wait_for("no parameters to follow")
    app.visit("Explain")
    app.page.goto(app.page.url + "&method=tmc-shapley")
    app.page.locator("[class*=st-key-job-] button").first.wait_for()
    if app.page.get_by_role("button", name="Start").count():
        app.page.get_by_role("button", name="Start").click()
    expect(app.page.get_by_text("This rests on")).to_be_visible()
    app.press("Stop")
    ranking = app.download("ranking")
    assert np.isfinite(ranking["score"]).all()
    assert "was stopped" in ranking["unfinished"].iloc[0]
    app.page.get_by_role("button", name="Resume").click()
    app.page.locator("[class*=st-key-job-]").get_by_role("button", name="Stop").wait_for()
    app.press("Stop")


@pytest.mark.slow
def test_a_catboost_file_gives_a_ranking_only_that_can_be_sharpened(app, tmp_path):
    train = examples.frames(2, rows=6500)[0]
    model = catboost.CatBoostClassifier(iterations=5, depth=3, verbose=False, allow_writing_files=False)
    train.to_csv(tmp_path / "train.csv", index=False)
    model.fit(train.drop(columns="y"), train["y"]).save_model(str(tmp_path / "model.cbm"))
    app.upload("Training data", tmp_path / "train.csv")
    app.upload("Model", tmp_path / "model.cbm")
    app.open_study()
    app.visit("Explain")
    expect(app.ranked_by).to_contain_text("By Leaf kernel. These scores are a ranking only")
    app.press("Sharpen this")
    expect(app.ranked_by).to_contain_text("Averaged over 10 models")
    expect(app.page.get_by_role("button", name="Sharpen this")).to_have_count(0)
