"""Groups, slices, what-if and flips, each against plain refits."""

from itertools import combinations

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.metrics import log_loss
from sklearn.neighbors import KNeighborsClassifier

from datablame import Study
from tests import examples
from tests.oracles import refits
from tests.oracles.refits import usual_loss


def test_groups_by_a_column_that_is_no_feature():
    train, test = examples.frames("numbers", rows=60)
    train["source"] = np.array(["a", "b", "c"])[np.arange(60) % 3]
    train.loc[train["source"] == "b", "y"] += 4
    x, y, judged = train.iloc[:, :3], train["y"], (test.iloc[:, :3], test["y"])
    study = Study(Ridge().fit(x, y), train, test, label="y")
    found = study.group_influence(by="source", targets=test.index)

    def loss(name, weight):
        return usual_loss(Ridge().fit(x, y, np.where(train["source"] == name, weight, 1.0)), *judged).mean()

    assert found.index[0] == "b"
    for name, row in found.iterrows():
        assert row["newton"] == pytest.approx(row["retrained"]) == loss(name, 0) - loss(name, 1)
        assert row["additive"] == pytest.approx((loss(name, 0.999) - loss(name, 1.001)) / 0.002, rel=1e-4)
    np.testing.assert_allclose(study.group_influence(train["source"] == "b", targets=test.index), found[:1])


@pytest.mark.parametrize("model", [LogisticRegression(tol=1e-10), KNeighborsClassifier()])
def test_what_if_retrains_for_real(model):
    (x, y), test = examples.problem(3, rows=120, tests=20)

    def log_losses():
        chances = model.predict_proba(test[0])
        return [log_loss([label], [row], labels=range(3)) for label, row in zip(test[1], chances, strict=True)]

    found = Study(model.fit(x, y), (x, y), test).what_if(drop=range(5), relabel={7: (y[7] + 1) % 3})
    np.testing.assert_allclose(found["before"], log_losses(), atol=1e-5)
    y[7] = (y[7] + 1) % 3
    model.fit(x[5:], y[5:])
    np.testing.assert_allclose(found["retrained"], log_losses(), atol=1e-5)
    assert (found["predicted_after"] == model.predict(test[0])).all()
    if isinstance(model, LogisticRegression):
        assert np.corrcoef(found["estimated"] - found["before"], found["retrained"] - found["before"])[0, 1] > 0.99


def test_the_gap_and_the_prediction_itself():
    (x, y), test = examples.problem("numbers")
    study, real = Study(Ridge().fit(x, y), (x, y), test), refits.leave_one_out(Ridge(), (x, y), test)
    np.testing.assert_allclose(
        study.influence(targets=[0, 1], against=[2, 3, 4]).values[0], real[:2].mean(0) - real[2:5].mean(0), atol=1e-9
    )
    without = np.array([Ridge().fit(np.delete(x, row, 0), np.delete(y, row)).predict(test[0]) for row in range(50)])
    np.testing.assert_allclose(
        study.influence(measure="prediction").values, (Ridge().fit(x, y).predict(test[0]) - without).T, atol=1e-9
    )


def test_a_predicted_class_is_explained_whatever_the_label():
    train, (x, y) = examples.problem(3, tests=20)
    model = LogisticRegression(tol=1e-10).fit(*train)
    found = Study(model, train, (x, y)).influence("loo", measure="prediction").values
    assert (model.predict(x) != y).any()
    np.testing.assert_allclose(found, refits.leave_one_out(model, train, (x, model.predict(x))), atol=1e-5)


@pytest.mark.parametrize("model", [LogisticRegression(tol=1e-10), KNeighborsClassifier(3)])
def test_a_flip_is_real_and_near_the_true_minimum(model):
    (x, y), test = examples.problem(2, rows=12, seed=3)
    before = model.fit(x, y).predict(test[0])[0]
    flip = Study(model, (x, y), test).fewest_to_flip(0)

    def flips(rows):
        left = np.delete(y, rows)
        return len(set(left)) > 1 and model.fit(np.delete(x, rows, 0), left).predict(test[0])[0] != before

    assert flip.found and flips(flip.rows)
    assert not any(flips(list(rows)) for size in range(len(flip.rows) - 1) for rows in combinations(range(12), size))


def test_outliers_that_mask_each_other_are_all_found():
    x = np.r_[np.linspace(-1, 1, 40), 9, 9.1, 9.2]
    y = np.r_[-x[:40] + np.random.default_rng(0).normal(0, 0.1, 40), 9, 9.1, 9.2]
    flip = Study(LinearRegression().fit(x[:, None], y), (x, y)).fewest_to_flip(parameter="x0")
    assert flip.found and len(flip.rows) <= 6 and {40, 41, 42} <= set(flip.rows)
    assert flip.after == pytest.approx(np.polyfit(np.delete(x, flip.rows), np.delete(y, flip.rows), 1)[0])
