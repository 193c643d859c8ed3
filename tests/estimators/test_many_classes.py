"""The quick ways with many classes, columns or small fits, against dense algebra and real refits."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier, SGDClassifier

from datablame import Study
from datablame.numerics.linear import iterative_inverse, preconditioners
from datablame.numerics.linear.batched_newton import minimise_many
from datablame.numerics.linear.inverse_hessian import invert_in_single
from datablame.numerics.losses import LOGISTIC, Softmax, SquaredError
from datablame.numerics.objective import Objective
from tests.oracles import refits
from tests.oracles.softmax import DenseSoftmax

CONVERGED = LogisticRegression(solver="newton-cholesky", tol=1e-12, max_iter=1000)


def clusters(classes, width, rows, spread=1.0):
    random = np.random.default_rng(0)
    y = np.arange(rows + 40) % classes
    x = random.normal(size=(len(y), width)) + spread * random.normal(size=(classes, width))[y]
    return (x[:rows], y[:rows]), (x[rows:], y[rows:])


def error(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


@pytest.fixture
def wide(monkeypatch):
    """A model that is small enough to check, and is solved as a wide one."""
    monkeypatch.setattr("datablame.numerics.objective._MAX_OUTPUTS", 10)
    train, test = clusters(30, 5, 300)
    return clone(CONVERGED).fit(*train), train, test


def test_the_influence_function_of_many_classes_equals_a_dense_solve(wide):
    model, train, test = wide
    study, expected = Study(model, train, test), DenseSoftmax(model, train).influence_function(test)
    assert error(study.influence("influence-function").values, expected) < 1e-5
    assert error(study.influence("influence-function", joint=True).values[0], expected.mean(axis=0)) < 1e-5
    assert error(study.influence("influence-function", solver="exact").values, expected) < 1e-8


def test_the_default_for_many_classes_follows_real_refits_and_says_that_it_estimates(wide):
    model, train, test = wide
    study, rows = Study(model, train, test), np.arange(0, 300, 38)
    both = [np.concatenate(parts) for parts in zip(train, test, strict=True)]
    after = [refits.usual_loss(refits.refit(model, train, 1.0 * (np.arange(300) != row)), *both) for row in rows]
    truth = np.transpose(after - refits.usual_loss(model, *both))
    scores, own = study.influence(), study.self_influence()
    assert error(scores.values[:, rows], truth[300:]) < 0.15
    assert error(own.values[rows], truth[rows, np.arange(len(rows))]) < 0.15
    assert "leverage is estimated" in scores.notes[0]
    assert "leverage is estimated" in own.warnings[0]
    assert error(study.cooks_distance()["leverage"], DenseSoftmax(model, train).leverages()) < 0.1
    assert error(study.influence(targets=[3]).values[0], scores.values[3]) < 1e-4
    dense = study.influence(dense=True)
    assert not dense.notes
    assert error(dense.values[:, rows], truth[300:]) < error(scores.values[:, rows], truth[300:])
    np.testing.assert_allclose(study.influence("loo").values[:, rows], truth[300:], atol=1e-5)


@pytest.mark.parametrize("max_basis", [100, 0], ids=["shared basis", "diagonal"])
def test_classes_too_large_for_a_matrix_each_get_the_same_answers(wide, max_basis, monkeypatch):
    monkeypatch.setattr(Objective, "blocks_seconds", lambda *_: (np.inf, np.inf))
    monkeypatch.setattr(preconditioners, "_MAX_BASIS", max_basis)
    model, train, test = wide
    study, dense = Study(model, train, test), DenseSoftmax(model, train)
    assert error(study.influence("influence-function").values, dense.influence_function(test)) < 1e-4
    assert error(study.cooks_distance()["leverage"], dense.leverages()) < 0.3


def test_a_solve_that_stops_short_is_reported(wide, monkeypatch):
    study = Study(*wide)
    assert study.influence(targets=[0]).warnings == []
    monkeypatch.setattr(iterative_inverse, "_ITERATIONS", 1)
    assert "Conjugate gradient stopped" in study.influence(targets=[1]).warnings[0]


def test_leverage_is_exact_for_many_classes_against_the_rest(wide):
    _, train, test = wide
    model = RidgeClassifier().fit(*train)
    signs = np.where(train[1][7] == model.classes_, 1, -1)
    without = refits.refit(model, train, 1.0 * (np.arange(300) != 7))
    after, before = (((1 - signs * one.decision_function(train[0][[7]])) ** 2).sum() for one in (without, model))
    assert Study(model, train, test).self_influence().values[7] == pytest.approx(after - before, rel=1e-3)


@pytest.mark.parametrize(
    ("change", "strength", "is_single", "tolerance"),
    [
        (lambda x: x, 1, True, 1e-5),
        (lambda x: x * np.logspace(-3, 2, 40), 1, True, 1e-5),
        (lambda x: np.c_[x[:, 1:], x[:, 1] + 1e-3 * x[:, 0]], 1e4, False, 1e-7),
        (lambda x: x + 50, 1, False, 1e-7),
    ],
    ids=["plain", "mixed units", "nearly collinear", "far from zero"],
)
def test_single_precision_is_used_only_where_it_is_accurate(change, strength, is_single, tolerance):
    train, test = ((change(x), y) for x, y in clusters(20, 40, 1200, spread=0.1))
    by_class = np.linspace(0.5, 2, 20)
    weights = by_class[train[1]]
    model = clone(CONVERGED).set_params(C=strength, class_weight=dict(enumerate(by_class))).fit(*train)
    penalty = np.r_[np.full(40, 1 / strength), 0]
    objective = Objective(np.c_[train[0], np.ones(1200)], train[1], weights, Softmax(), l2=penalty, l1=0 * penalty)
    assert (invert_in_single(objective, np.r_[model.coef_.T, [model.intercept_]]) is not None) == is_single
    scores = Study(model, train, test).influence("influence-function")
    assert error(scores.values, DenseSoftmax(model, train, weights).influence_function(test)) < tolerance


@pytest.mark.parametrize(("units", "strength"), [(1, 1), (1e4, 1), (1, 1e4), (1e-30, 1)])
def test_many_logistic_fits_at_once_reach_each_optimum(units, strength):
    (x, y), _ = clusters(2, 4, 130)
    x = np.c_[x * [units, 1, 1, 1], np.ones(130)]
    penalty = np.r_[np.full(4, 1 / strength), 0]
    objective = Objective(x, y, np.ones(130), LOGISTIC, l2=penalty, l1=0 * penalty)
    masks = np.arange(130) < np.arange(2, 131)[:, None]
    thetas = minimise_many(objective, masks, np.zeros((5, 1)))[..., 0]
    residuals = masks * ((1 + np.tanh(thetas @ x.T / 2)) / 2 - y)
    assert np.abs((residuals @ x + penalty * thetas) / np.abs(x).max(axis=0).clip(1)).max() < 1e-7


def test_a_huge_cell_in_one_fit_of_a_batch_does_not_change_the_others():
    (x, _), _ = clusters(2, 3, 80)
    y = x @ [2, 1, -1]
    x[0, 0] = 999_999_999
    penalty = np.r_[np.ones(3), 0] * 2
    objective = Objective(np.c_[x, np.ones(80)], y, np.ones(80), SquaredError(), l2=penalty, l1=0 * penalty)
    thetas = minimise_many(objective, np.arange(80) >= np.array([[0], [1]]), np.zeros((4, 1)))
    np.testing.assert_allclose(thetas[1, :3, 0], Ridge().fit(x[1:], y[1:]).coef_, rtol=1e-6)


def words(rows, width):
    random = np.random.default_rng(0)
    x = sparse.random(rows + 60, width, density=20 / width, format="csr", random_state=0)
    y = x @ random.normal(size=width) + random.normal(size=rows + 60)
    return (x[:rows], y[:rows]), (x[rows:], y[rows:])


@pytest.mark.parametrize("form", [lambda x: x, lambda x: x.toarray() + 0.01], ids=["sparse", "dense"])
def test_ridge_with_more_columns_than_rows_equals_real_refits(form, monkeypatch):
    monkeypatch.setattr(Objective, "hessian", lambda *_: pytest.fail("The Hessian was formed."))
    train, test = ((form(x), y) for x, y in words(80, 3000))
    model, rows = Ridge(tol=1e-12).fit(*train), [0, 7, 31]
    without = [clone(model).fit(train[0], train[1], sample_weight=1.0 * (np.arange(80) != row)) for row in rows]
    study = Study(model, train, test)
    scores, own = study.influence(), study.self_influence()
    for row, refit in zip(rows, without, strict=True):
        expected = refits.usual_loss(refit, *test) - refits.usual_loss(model, *test)
        assert error(scores.values[:, row], expected) < 1e-5
        expected = refits.usual_loss(refit, *train)[row] - refits.usual_loss(model, *train)[row]
        assert own.values[row] == pytest.approx(expected, rel=1e-6)
    assert not own.warnings


def test_the_mean_of_many_targets_is_exact_at_the_top_and_near_elsewhere(monkeypatch):
    monkeypatch.setattr("datablame.estimators.newton_step._EVALUATED_OUTPUTS", 0)
    train, test = clusters(2, 5, 600, spread=0.5)
    study = Study(clone(CONVERGED).fit(*train), train, test)
    mean, expected = study.influence(joint=True), study.influence().values.mean(axis=0)
    top = np.argsort(-np.abs(expected))[:10]
    np.testing.assert_allclose(mean.values[0, top], expected[top], rtol=1e-6)
    assert error(mean.values[0], expected) < 0.02 and "is estimated" in mean.notes[0]


def test_a_hinge_loss_on_many_columns_gets_a_default_that_follows_real_retraining():
    train, test = ((x, y > 0) for x, y in words(200, 600))
    study = Study(SGDClassifier(alpha=0.01, random_state=0).fit(*train), train, test)
    scores = study.influence()
    assert scores.method == "model-kernel" and not scores.warnings
    assert study.verify(scores).verdict == "holds"


def test_a_steep_fall_stops_where_the_next_wrong_class_takes_over(wide):
    """A far-out row makes the model sure of its class. Without it, most targets beside it are still wrong."""
    _, (x, y), _ = wide
    x[0, 0] += 15
    study = Study(clone(CONVERGED).fit(x, y), (x, y), (1.02 * x[:1].repeat(30, 0), y[:30]))
    found, exact = (study.influence(dense=dense).values.min(axis=1) for dense in (False, True))
    np.testing.assert_allclose(found, exact, rtol=0.1, atol=0.1)
