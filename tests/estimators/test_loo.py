"""Leave-one-out for models with no closed form."""

import numpy as np
import pytest
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR

from datablame import Study, progress
from tests import examples
from tests.oracles import refits


@pytest.mark.parametrize(
    ("model", "kind"),
    [
        (GaussianNB(), 3),
        (KNeighborsClassifier(), 2),
        (SVR(), "numbers"),
        (RandomForestRegressor(5, random_state=3), "numbers"),
    ],
)
def test_equals_a_plain_loop(model, kind):
    train, test = examples.problem(kind, rows=32)
    scores = Study(model.fit(*train), train, test).influence("loo")
    np.testing.assert_allclose(scores.values, refits.leave_one_out(model, train, test), atol=1e-12)


def test_preprocessing_stays_as_it_was_fitted():
    train, test = examples.problem("numbers", rows=25)
    model = make_pipeline(StandardScaler(), SVR()).fit(*train)
    scaled = [(model[0].transform(x), y) for x, y in (train, test)]
    np.testing.assert_allclose(
        Study(model, train, test).influence("loo").values, refits.leave_one_out(SVR(), *scaled), atol=1e-12
    )


@pytest.mark.parametrize("model", [GaussianNB(), LogisticRegression()])
def test_classes_stay_aligned_when_a_refit_loses_one(model):
    x, y = np.array([[0, 0.2, 0.4, 5, 5.2, 5.4, 2.5]]).T, np.array(list("bbbccca"))
    scores = Study(model.fit(x, y), (x, y)).influence("loo").values
    assert scores[6, 6] == pytest.approx(-np.log(1e-6) + np.log(model.predict_proba(x)[6, 0]), abs=1e-2)
    assert np.abs(scores[:6, 6]).max() < 0.5


def test_a_failed_fit_gets_no_score_and_is_named():
    x, y = np.array([[0, 0.3, 0.4, 0.9, 5, 5.4]]).T, np.array([0, 0, 0, 0, 1, 1])
    scores = Study(QuadraticDiscriminantAnalysis().fit(x, y), (x, y)).self_influence("loo")
    assert np.isnan(scores.values).tolist() == [False] * 4 + [True] * 2
    assert "without 2 of the rows (4, 5)" in scores.warnings[0]


@pytest.mark.slow
def test_one_and_two_workers_agree_on_a_model_with_no_seed(monkeypatch, tmp_path):
    train, test = examples.problem("numbers", rows=23)
    model = make_pipeline(StandardScaler(), RandomForestRegressor(3)).fit(*train)
    monkeypatch.setattr("datablame.parallel.pool._WORTH_STARTING_SECONDS", 0)
    values = []
    for workers in "12":
        monkeypatch.setenv("DATABLAME_WORKERS", workers)
        monkeypatch.setenv("DATABLAME_HOME", str(tmp_path / workers))
        values.append(Study(model, train, test).influence("loo").values)
    np.testing.assert_array_equal(*values)


def test_stopped_work_resumes_where_it_was():
    train, test = examples.problem(2, rows=40)
    study, updates = Study(GaussianNB().fit(*train), train, test), []

    def stop_halfway(update):
        if update.fraction >= 0.5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), progress.listening(stop_halfway):
        study.influence("loo")
    with progress.listening(updates.append):
        values = study.influence("loo").values
    assert [update.fraction for update in updates] == [0.6, 0.8, 1.0]
    np.testing.assert_allclose(values, refits.leave_one_out(GaussianNB(), train, test), atol=1e-12)
