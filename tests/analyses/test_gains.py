"""A gain is called real only on targets that nothing saw, and it is what the user gets by fitting again."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.metrics import log_loss
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from datablame import Study, _service
from datablame.jobs.requests import WhatIfRequest
from datablame.store import cache
from tests import examples


def noise(seed, rows=100):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(random.normal(size=(2 * rows, 4))).add_prefix("f").assign(y=random.integers(2, size=2 * rows))
    return table[:rows], table[rows:]


def fitted(model, train):
    return clone(model).fit(train.drop(columns="y"), train["y"])


def noise_study(seed):
    train, test = noise(seed)
    return Study(fitted(LogisticRegression(), train), train, test, "y")


def gain_without(study, rows):
    return study.what_if(drop=rows).attrs["gain"]


@pytest.mark.parametrize("seeds", [20, pytest.param(100, marks=pytest.mark.slow)])
def test_at_most_one_in_20_gains_on_noise_is_called_real(seeds):
    real = 0
    for seed in range(seeds):
        harmful = noise_study(seed).influence(joint=True).harmful(15).index
        real += gain_without(noise_study(seed), harmful).verdict in ("better", "mixed")
    assert real <= seeds / 20


def test_a_saved_study_carries_the_ranked_targets_to_another_machine(tmp_path, monkeypatch):
    study = noise_study(0)
    study.save(tmp_path / "before")
    harmful = study.influence().harmful(15).index
    study.save(tmp_path / "after")
    cache.clear()
    assert gain_without(Study.open(tmp_path / "before"), harmful).optimistic
    monkeypatch.setenv("DATABLAME_HOME", str(tmp_path / "elsewhere"))
    assert not gain_without(Study.open(tmp_path / "before"), harmful).optimistic
    reopened = Study.open(tmp_path / "after")
    assert gain_without(reopened, harmful).optimistic
    assert gain_without(reopened.corrected(drop=harmful[:1]), harmful[1:]).optimistic
    reopened.report(tmp_path / "report.html", drop=harmful)
    assert "had no part" not in (tmp_path / "report.html").read_text().partition("<h2>Changes")[2]


def test_a_ranking_in_another_process_with_another_model_counts(tmp_path):
    train, test = noise(0)
    train.to_parquet(tmp_path / "train.parquet"), test.to_parquet(tmp_path / "test.parquet")
    script = "import datablame; datablame.Study(None, 'train.parquet', 'test.parquet', 'y').influence(joint=True)"
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True, env=os.environ)
    shuffled = test.sample(frac=1, random_state=0).iloc[:, ::-1]
    assert gain_without(Study(fitted(LogisticRegression(), train), train, shuffled, "y"), [0]).optimistic
    assert not gain_without(noise_study(1), [0]).optimistic


def test_a_study_saved_without_the_record_claims_no_real_gain():
    study = Study.open(Path(__file__).parents[1] / "store" / "format_1.datablame")
    assert gain_without(study, study.predictions("train").index[:3]).optimistic


def test_the_dashboard_judges_again_after_a_ranking():
    samples = examples.SAMPLES / "tumours_train.csv", examples.SAMPLES / "tumours_test.csv"
    opened = _service.OpenStudy.load(
        _service.Draft.from_files("Tumours", *samples, label="diagnosis", ignore=["lab"]).keep()
    )
    study = Study.open(opened.path)
    study.what_if(drop=[0])
    assert not _service.Job(opened, WhatIfRequest(drop=[0])).result().gain.optimistic
    study.influence(joint=True)
    assert _service.Job(opened, WhatIfRequest(drop=[0])).result().gain.optimistic


def grouped(repeats=25):
    """Each test row many times over, as one patient's scans are."""
    train, test = examples.frames("numbers", rows=60, tests=24)
    train["patient"], test["patient"] = np.arange(60) // 3, np.arange(24) + 100
    return train, test.loc[test.index.repeat(repeats)].reset_index(drop=True)


def test_an_interval_counts_a_test_group_once():
    train, test = grouped()
    model = Ridge().fit(train.iloc[:, :3], train["y"])
    found = Study(model, train, test, "y", group="patient").what_if(drop=range(10), seen=test.index)
    falls = (found["before"] - found["retrained"]).groupby(test["patient"]).mean()
    gain = found.attrs["gain"]
    assert (gain.low, gain.high) == pytest.approx(tuple(stats.ttest_1samp(falls, 0).confidence_interval()), abs=1e-6)


def test_a_group_judges_whole_or_not_at_all():
    train, test = grouped()
    study = Study(Ridge().fit(train.iloc[:, :3], train["y"]), train, test, "y", group="patient")
    one_of_each_of_four = test.index[:100:25]
    assert study.what_if(drop=[0], seen=()).attrs["gain"].rows == 300
    assert study.what_if(drop=[0], seen=one_of_each_of_four).attrs["gain"].rows in (200, 225, 250, 275)
    ungrouped = Study(None, train, test.drop(columns="patient"), "y", group="patient")
    assert "too narrow" in ungrouped.warnings[0]


class Spy(KNeighborsClassifier):
    """Fails unless it gets all three rows of a group equally often."""

    def fit(self, x, y):
        rows = np.bincount(np.asarray(x)[:, 0].astype(int), minlength=60).reshape(20, 3)
        assert (rows == rows[:, :1]).all()
        return super().fit(x, y)


def test_halves_and_bootstrap_samples_keep_groups_together():
    train = pd.DataFrame({"x": np.arange(60.0), "y": np.arange(60) // 7 % 2, "patient": np.arange(60) // 3})
    study = Study(Spy(3).fit(train[["x"]], train["y"]), train, label="y", group="patient")
    assert not any("failed" in one for one in study.self_influence("data-oob", models=20).warnings)
    assert not any("failed" in one for one in study.compare(["knn-shapley"]).warnings)


def test_a_refit_leaves_out_the_test_rows_and_every_result_says_so():
    train, test = examples.frames(2, rows=160, tests=40)
    forest = RandomForestClassifier(20, random_state=0)
    model, whole = fitted(forest, train), pd.concat([train, test], ignore_index=True)
    given = Study(model, whole, test, "y")
    for result in (
        given.metrics().attrs["warnings"],
        given.influence(refits=0).warnings,
        given.self_influence(refits=0).warnings,
    ):
        assert "holds 40 of the 40 test rows" in result[0]
    assert gain_without(given, [0]).optimistic
    assert "scaled features" not in " ".join(given.warnings)
    refitted = Study(model, whole, test, "y", refit=True)
    accuracy = model.score(test.drop(columns="y"), test["y"])
    assert accuracy < 1 and refitted.metrics().loc["accuracy", "model"] == pytest.approx(accuracy)
    assert not refitted.warnings and "without those copies" in " ".join(refitted.notices)
    assert "refitted RandomForestClassifier" in refitted._repr_html_()
    assert refitted.duplicates()["test_row"].count() == 40


@pytest.mark.parametrize("seed", range(5))
def test_rows_that_repeat_by_chance_all_stay(seed):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(random.integers(4, size=(700, 4))).add_prefix("f").assign(y=random.integers(2, size=700))
    train, test = table[:500], table[500:]
    study = Study(None, train, test, "y")
    assert not study.warnings and len(study.predictions("train")) == 500
    leaky = Study(None, table, test, "y")
    assert "without those copies" in leaky.notices[-1] and len(leaky.predictions("train")) == 500


@pytest.mark.parametrize("model", [None, make_pipeline(StandardScaler(), LogisticRegression())])
def test_a_corrected_study_keeps_its_targets_and_gives_what_what_if_said(model, tmp_path):
    table = examples.frames(3, rows=150)[0]
    study = Study(model and fitted(model, table), table, label="y", refit=model is not None)
    targets, train = study.predictions().index, study.predictions("train").index
    change = {"drop": [*train[:9], targets[0]], "relabel": {targets[1]: (table["y"][targets[1]] + 1) % 3}}
    study.corrected(**change).save(tmp_path / "study")
    corrected = Study.open(tmp_path / "study")
    assert corrected.predictions()["label"].to_dict() == {**table["y"][targets[1:]], **change["relabel"]}
    retrained = study.what_if(**change)["retrained"]
    np.testing.assert_allclose(corrected.predictions()["loss"][targets[2:]], retrained[targets[2:]], atol=1e-9)
    again = corrected.corrected(drop=train[9:12])
    assert again.predictions().index.equals(targets[1:]) and again.predictions("train").index.equals(train[12:])


def test_a_corrected_study_keeps_its_scheduler(monkeypatch):
    chosen = []
    monkeypatch.setattr("datablame.parallel.pool.choose", chosen.append)
    Study(None, *noise(0), "y", scheduler="the cluster").corrected(drop=[0])
    assert chosen == ["the cluster", "the cluster"]


@pytest.mark.parametrize(
    "head",
    [
        LogisticRegression(class_weight="balanced"),
        RandomForestClassifier(10, class_weight="balanced", max_depth=2, random_state=0),
    ],
)
def test_what_if_balances_and_scales_again(head):
    train, test = examples.frames(2, rows=200, tests=80)
    model, gone = make_pipeline(StandardScaler(), head), train.index[train["y"] == 1][:50]
    found = Study(fitted(model, train), train, test, "y").what_if(drop=gone)
    chances = fitted(model, train.drop(gone)).predict_proba(test.drop(columns="y"))
    assert found["retrained"].mean() == pytest.approx(log_loss(test["y"], chances))


def test_what_if_says_when_the_pipeline_itself_would_fail():
    train = pd.DataFrame({"kind": list("abc") * 10, "y": np.arange(30.0)})
    study = Study(fitted(make_pipeline(OneHotEncoder(), Ridge()), train), train, label="y")
    assert "keeps the preprocessing" in study.what_if(drop=train["kind"] == "c").attrs["warnings"][0]


def test_a_good_ranking_of_20_rows_is_never_called_random():
    x = np.linspace(0, 1, 20)[:, None]
    y = x[:, 0] + np.random.default_rng(0).normal(0, 0.3, 20) + 5 * (np.arange(20) == 10)
    study = Study(LinearRegression().fit(x, y), (x, y))
    found = study.verify(study.self_influence())
    assert found.correlation > 0.6 and str(found).startswith("There are too few rows to tell")


def test_a_gap_is_ranked_against_the_second_slice_for_each_target():
    train, test = examples.problem("numbers")
    study = Study(Ridge().fit(*train), train, test)
    each, gap = study.influence().values, study.influence(targets=[0, 1], against=[2, 3])
    expected = each[1] - each[2:4].mean(axis=0)
    np.testing.assert_allclose(gap.ranking(1), expected, atol=1e-12)
    assert gap.top(1).loc[(1, "helpful", 1), "score"] == pytest.approx(expected.max())


def test_a_constant_number_as_the_label_is_named():
    train = examples.frames("numbers")[0].assign(y=2.5)
    assert "same value" in Study(None, train, label="y").influence().warnings[0]


def test_a_seeded_forests_gain_is_what_the_user_gets():
    train, test = examples.frames(2, rows=80, tests=40)
    forest = RandomForestClassifier(5, min_samples_leaf=3, random_state=0)
    study = Study(fitted(forest, train), train, test, "y")
    gain = study.what_if(drop=range(10), seen=test.index, measure="accuracy").attrs["gain"]
    expected = [fitted(forest, rows).score(test.drop(columns="y"), test["y"]) for rows in (train, train[10:])]
    assert [gain.before, gain.after] == pytest.approx(expected)
    assert gain.low < gain.after - gain.before < gain.high
