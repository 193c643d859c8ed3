"""The option `refits`: which halves are drawn, what is averaged, and when the default uses it."""

from typing import ClassVar

import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import Ridge
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBRegressor

from datablame import ModelError, Recipe, Study
from datablame.estimators.shared import model_bank
from tests import examples
from tests.oracles import nets


class RecordingRidge(Ridge):
    """It records the first feature of the rows of each fit."""

    fits: ClassVar[list] = []

    def fit(self, x, y, sample_weight=None):
        self.fits.append(np.array(x)[:, 0])
        return super().fit(x, y, sample_weight)


class RecordingTree(DecisionTreeClassifier):
    fits: ClassVar[list] = []

    def fit(self, x, y, sample_weight=None):
        self.fits.append(frozenset(np.array(x)[:, 0]))
        return super().fit(x, y, sample_weight)


@pytest.fixture(autouse=True)
def no_fits_yet():
    RecordingRidge.fits.clear()
    RecordingTree.fits.clear()


def halves_fitted(row_count):
    return [rows for rows in RecordingTree.fits if len(rows) < 0.7 * row_count]


def test_a_row_gets_its_mean_score_in_the_models_that_saw_it():
    (x, y), (test_x, test_y) = train, test = examples.problem("numbers", rows=20)
    scores = Study(RecordingRidge().fit(x, y), train, test).influence("loo", refits=6)
    halves = list(dict.fromkeys(tuple(np.isin(x[:, 0], rows)) for rows in RecordingRidge.fits if len(rows) == 10))
    assert len(halves) == 6

    def losses(kept):
        return (Ridge().fit(x[kept], y[kept]).predict(test_x) - test_y) ** 2

    by_pair = np.zeros((3, 6, 20))
    for number, kept in enumerate(np.array(halves)):
        for row in np.flatnonzero(kept):
            by_pair[number // 2, :, row] = losses(kept & (np.arange(20) != row)) - losses(kept)
    np.testing.assert_allclose(scores.values, by_pair.mean(axis=0), atol=1e-7)
    np.testing.assert_allclose(scores.stderr, by_pair.std(axis=0, ddof=1) / np.sqrt(3), atol=1e-7)
    assert scores.unit == "ranking only"


@pytest.mark.parametrize(
    "method", ["newton-step", "influence-function", "trak", "representer", "tracin", "knn-shapley"]
)
def test_every_method_that_reads_one_network_takes_it(method):
    train, test = examples.problem(3, rows=40)
    study = Study(nets.fit(nets.mlp(3, 3), *train)[0], train, test, recipe=Recipe(lr=0.05, epochs=10, batch_size=8))
    scores = study.influence(method, refits=4)
    assert scores.stderr.shape == scores.values.shape == (6, 40) and (scores.stderr > 0).any()
    assert np.corrcoef(scores.values.ravel(), study.influence(method).values.ravel())[0, 1] > 0.3
    assert study.self_influence(method, refits=4).stderr.shape == (40,)


def test_halves_are_banked_keep_groups_whole_and_are_not_those_of_verify():
    train, test = examples.frames(2, rows=60)
    train, test = (
        frame.assign(patient=np.arange(len(frame)) // 3 + first) for frame, first in ((train, 0), (test, 50))
    )
    model = RecordingTree(max_depth=2, random_state=0).fit(train[["f0", "f1", "f2"]], train["y"])
    study = Study(model, train, test, label="y", group="patient")
    study.influence(refits=4, targets=[0])
    study.influence(refits=6, targets=[1])
    study.self_influence(refits=6)
    study.influence(refits=6, measure="prediction")
    ours = halves_fitted(60)
    assert len(ours) == 6 and all(
        len(first | second) == 60 for first, second in zip(ours[::2], ours[1::2], strict=True)
    )
    assert all(set(train["f0"].isin(rows).groupby(train["patient"]).sum()) == {0, 3} for rows in ours)
    study.verify(study.influence(refits=6), models=20)
    assert not set(ours) & set(halves_fitted(60)[6:])


def test_a_class_of_one_row_is_in_every_half():
    (x, y), test = examples.problem(2, rows=40)
    y[0] = 2
    scores = Study(RecordingTree(random_state=0).fit(x, y), (x, y), test).influence(refits=4)
    assert np.isfinite(scores.values).all() and all(x[0, 0] in rows for rows in halves_fitted(40))


def test_the_standard_error_matches_the_spread_over_seeds():
    train, test = examples.problem(2, rows=80)
    model = RandomForestClassifier(3, min_samples_leaf=5, random_state=0).fit(*train)
    runs = [Study(model, train, test, seed=seed).influence(refits=20) for seed in range(4)]
    spread = np.var([run.values for run in runs], axis=0, ddof=1).mean() ** 0.5
    assert 0.6 < np.mean([run.stderr**2 for run in runs]) ** 0.5 / spread < 1.8


def test_the_default_refits_less_as_the_table_grows_and_offers_more():
    tables = (examples.problem(2, rows=rows) for rows in (100, 8000, 30_000))
    by_size = [Study(DecisionTreeClassifier(max_depth=3).fit(*rows[0]), *rows).influence() for rows in tables]
    assert by_size[0].stderr is not None and "40 models" in by_size[0].notes[-1] and not by_size[0].warnings
    assert "6 models" in by_size[1].notes[-1] and "refits=10" in by_size[1].notes[-2]
    assert by_size[2].stderr is None and "refits=10, which costs about 5 fits" in by_size[2].notes[-1]


def test_the_default_keeps_to_the_given_model_where_refits_would_be_another(tmp_path):
    train, test = examples.problem("numbers", rows=100)
    XGBRegressor(n_estimators=10, max_depth=1, learning_rate=0.05).fit(*train).save_model(tmp_path / "model.json")
    study = Study(tmp_path / "model.json", train, test)
    np.testing.assert_array_equal(study.influence().values, study.influence(refits=0).values)
    assert "does not reproduce" in study.influence().notes[-1]
    assert "does not reproduce" in study.influence(refits=2).warnings[-1]


def test_a_model_that_needs_all_its_rows_is_read_alone_unless_refits_are_asked_for():
    class Hungry(DecisionTreeClassifier):
        def fit(self, x, y):
            if len(y) < 40:
                raise ValueError("too few rows")
            return super().fit(x, y)

    train, test = examples.problem(2, rows=50)
    study = Study(Hungry(random_state=0).fit(*train), train, test)
    assert "cannot be fitted on half" in study.influence().notes[-1]
    with pytest.raises(ModelError, match=r"too few rows.*refits=0"):
        study.influence(refits=2)


def test_scores_that_wait_until_asked_for_equal_those_made_at_once(monkeypatch):
    train, test = examples.problem(2, rows=80)
    study = Study(DecisionTreeClassifier(max_depth=3, random_state=0).fit(*train), train, test)
    at_once = study.influence(refits=4)
    monkeypatch.setattr("datablame.analyses.influence.ranking._SECONDS_TO_HOLD_A_SCORE", 1)
    waiting = study.influence(refits=4)
    assert at_once._values is not None and waiting._values is None
    for member in (
        lambda one: one.ranking(),
        lambda one: one.ranking(2),
        lambda one: one.values,
        lambda one: one.stderr,
    ):
        np.testing.assert_allclose(member(waiting), member(at_once), rtol=1e-3, atol=1e-6)


def test_a_rough_ranking_needs_no_fit_and_sharpens_as_halves_are_banked():
    train, test = examples.problem(2, rows=80)
    study = Study(RecordingTree(max_depth=3, random_state=0).fit(*train), train, test)
    alone, fits = study.influence(refits=0), len(RecordingTree.fits)
    with model_bank.peeking():
        np.testing.assert_array_equal(study.influence().values, alone.values)
    assert len(RecordingTree.fits) == fits
    some = study.influence(refits=4)
    with model_bank.peeking():
        np.testing.assert_array_equal(study.influence().values, some.values)
    assert len(RecordingTree.fits) == fits + 4  # The check's fit on all rows has served again.
    assert "40 models" in study.influence().notes[-1]
