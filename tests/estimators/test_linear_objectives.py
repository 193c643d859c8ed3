"""Each known objective against scikit-learn's own refits, converged."""

import numpy as np
import pytest
from scipy.stats import spearmanr
from sklearn import linear_model as lm
from sklearn.base import clone
from sklearn.metrics import mean_tweedie_deviance
from sklearn.svm import SVC, LinearSVC

from datablame import Study, UnavailableError
from tests import examples
from tests.oracles import refits

TIGHT = {"tol": 1e-12, "max_iter": 100_000}
NEWTON = {"solver": "newton-cholesky", **TIGHT}


def deviance(power):
    return lambda model, x, y: np.array(
        [mean_tweedie_deviance([a], [b], power=power) for a, b in zip(y, model.predict(x), strict=True)]
    )


def margin_loss(of):
    def loss(model, x, y):
        scores = model.decision_function(x).reshape(len(y), -1)
        signs = np.where(y[:, None] == model.classes_[-scores.shape[1] :], 1, -1)
        return of(signs * scores).sum(axis=1)

    return loss


SQUARED_HINGE = margin_loss(lambda m: np.maximum(1 - m, 0) ** 2)
SMOOTH = {
    "least squares": (lm.LinearRegression(), "numbers", refits.usual_loss),
    "ridge": (lm.Ridge(3.0), "numbers", refits.usual_loss),
    "ridge, no intercept": (lm.Ridge(3.0, fit_intercept=False), "numbers", refits.usual_loss),
    "logistic": (lm.LogisticRegression(C=0.5, **NEWTON), 2, refits.usual_loss),
    "logistic, no penalty": (lm.LogisticRegression(C=np.inf, **NEWTON), 2, refits.usual_loss),
    "multinomial": (lm.LogisticRegression(**NEWTON), 3, refits.usual_loss),
    "class weights": (lm.LogisticRegression(class_weight={0: 3, 1: 1, 2: 0.5}, **NEWTON), 3, refits.usual_loss),
    "liblinear": (lm.LogisticRegression(solver="liblinear", intercept_scaling=0.5, **TIGHT), 2, refits.usual_loss),
    "poisson": (lm.PoissonRegressor(alpha=0.1, **NEWTON), "counts", deviance(1)),
    "gamma": (lm.GammaRegressor(alpha=0.1, **NEWTON), "positive", deviance(2)),
    "tweedie": (lm.TweedieRegressor(power=1.5, alpha=0.1, **NEWTON), "counts", deviance(1.5)),
    "ridge classifier": (lm.RidgeClassifier(2.0), 3, margin_loss(lambda m: (1 - m) ** 2)),
}
HAS_MULTI_CLASS = "multi_class" in lm.LogisticRegression().get_params()  # Up to scikit-learn 1.7.
if HAS_MULTI_CLASS:
    SMOOTH["one against the rest"] = (lm.LogisticRegression(multi_class="ovr", **NEWTON), 3, refits.usual_loss)
    SMOOTH["liblinear, three classes"] = (lm.LogisticRegression(solver="liblinear", **TIGHT), 3, refits.usual_loss)
PIECEWISE = {
    "lasso": (lm.Lasso(0.1, **TIGHT), "numbers", refits.usual_loss),
    "elastic net": (lm.ElasticNet(0.15, l1_ratio=0.6, **TIGHT), "numbers", refits.usual_loss),
    "L1 logistic": (examples.l1_logistic(C=0.3, **TIGHT), 2, refits.usual_loss),
    "L1 multinomial": (examples.l1_logistic(0.9, C=0.3, **TIGHT), 3, refits.usual_loss),
    "linear SVM": (LinearSVC(C=0.1, **TIGHT), 2, SQUARED_HINGE),
    "linear SVM, three classes": (LinearSVC(C=0.1, **TIGHT), 3, SQUARED_HINGE),
}


def fitted(model, kind, **sizes):
    train, test = examples.problem(kind, **sizes)
    model = clone(model).fit(*train)
    return Study(model, train, test), model, train, test


@pytest.mark.parametrize(("model", "kind", "loss"), (SMOOTH | PIECEWISE).values(), ids=(SMOOTH | PIECEWISE))
def test_loo_equals_real_refits_and_a_newton_step_is_close(model, kind, loss):
    study, model, train, test = fitted(model, kind, rows=80, width=6)
    truth = refits.leave_one_out(model, train, test, loss)
    assert study.warnings == []
    np.testing.assert_allclose(study.influence("loo").values, truth, atol=2e-6)
    assert spearmanr(study.influence("newton-step").values.ravel(), truth.ravel())[0] > 0.97


@pytest.mark.parametrize(("model", "kind", "loss"), SMOOTH.values(), ids=SMOOTH)
def test_influence_function_is_the_slope_in_the_weight(model, kind, loss):
    study, model, train, test = fitted(model, kind, rows=40)
    slopes = refits.weight_slopes(model, train, test, loss, step=1e-2)
    np.testing.assert_allclose(study.influence("influence-function").values, slopes, atol=2e-4, rtol=1e-3)


def test_on_ridge_a_newton_step_is_exact_and_the_influence_function_falls_a_little_short():
    study, model, train, test = fitted(lm.Ridge(), "numbers")
    truth = refits.leave_one_out(model, train, test)
    np.testing.assert_allclose(study.influence("newton-step").values, truth, atol=1e-11)
    assert 0.8 < np.polyfit(truth.ravel(), study.influence("influence-function").values.ravel(), 1)[0] < 1


def test_the_default_tolerance_does_not_leak_into_the_scores():
    study, _, train, test = fitted(lm.LogisticRegression(), 2, rows=300, width=8)
    truth = refits.leave_one_out(lm.LogisticRegression(**NEWTON), train, test)
    np.testing.assert_allclose(study.influence("loo").values, truth, atol=1e-7)


def test_balanced_class_weights_stay_as_they_were():
    study, _, train, test = fitted(lm.LogisticRegression(class_weight="balanced"), 2)
    frozen = dict(enumerate(len(train[1]) / (2 * np.bincount(train[1]))))
    truth = refits.leave_one_out(lm.LogisticRegression(class_weight=frozen, **NEWTON), train, test)
    np.testing.assert_allclose(study.influence("loo").values, truth, atol=1e-7)


@pytest.mark.parametrize(
    "model",
    [LinearSVC(loss="hinge", C=0.5, tol=1e-5, max_iter=10**8, random_state=0), SVC(kernel="linear", C=0.5, tol=1e-9)],
    ids=["LinearSVC", "SVC"],
)
def test_the_hinge_loss_is_left_out_exactly(model):
    study, model, train, test = fitted(model, 2, rows=80, tests=20)
    truth = refits.leave_one_out(model, train, test, margin_loss(lambda m: np.maximum(1 - m, 0)))
    scores = study.influence("loo")
    assert (study.influence().method, scores.warnings) == ("model-kernel", [])
    assert np.corrcoef(scores.values.ravel(), truth.ravel())[0, 1] > 0.995
    assert "corner" in study.influence("newton-step").warnings[0]
    assert "hinge loss" in study.metrics().index


@pytest.mark.parametrize(
    ("sgd", "twin", "kind", "loss"),
    [
        (lm.SGDClassifier("log_loss", alpha=0.02), lm.LogisticRegression(C=0.5, **NEWTON), 2, refits.usual_loss),
        (
            lm.SGDClassifier("hinge", alpha=0.02),
            SVC(kernel="linear", C=0.5, tol=1e-9),
            2,
            margin_loss(lambda m: np.maximum(1 - m, 0)),
        ),
        (lm.SGDRegressor(alpha=0.02), lm.Ridge(2.0), "numbers", refits.usual_loss),
    ],
    ids=["log loss", "hinge", "squared error"],
)
def test_sgd_models_are_explained_at_their_optimum(sgd, twin, kind, loss):
    study, _, train, test = fitted(sgd.set_params(random_state=0), kind, rows=100, tests=20)
    truth = refits.leave_one_out(twin, train, test, loss)
    assert np.corrcoef(study.influence("loo").values.ravel(), truth.ravel())[0, 1] > 0.995
    assert not any("does not look fitted" in warning for warning in study.warnings)


class OwnRidge(lm.Ridge):
    pass


@pytest.mark.parametrize(
    "model", [lm.HuberRegressor(), lm.Ridge(positive=True), lm.BayesianRidge(), OwnRidge(), lm.SGDRegressor("huber")]
)
def test_an_unknown_objective_is_never_taken_for_a_known_one(model):
    study = fitted(model, "numbers")[0]
    with pytest.raises(UnavailableError, match="because"):
        study.influence("newton-step")
    assert study.influence().values.shape == (6, 50)


@pytest.mark.parametrize("method", ["loo", "newton-step", "influence-function"])
def test_duplicated_and_empty_columns_change_no_score_and_are_noted(method):
    plain, _, train, test = fitted(lm.LinearRegression(), "numbers")
    train, test = [(np.c_[x, x[:, 0], np.zeros(len(x))], y) for x, y in (train, test)]
    scores = Study(lm.LinearRegression().fit(*train), train, test).influence(method)
    np.testing.assert_allclose(scores.values, plain.influence(method).values, atol=1e-8)
    assert "Damping was used in 2 directions" in scores.warnings[0]


def test_the_only_row_of_a_category_is_flagged():
    train, test = [(np.c_[x, np.arange(len(x)) == 7], y) for x, y in examples.problem("numbers")]
    scores = Study(lm.LinearRegression().fit(*train), train, test).self_influence()
    assert np.isfinite(scores.values).all()
    assert "leverage 1 (7)" in scores.warnings[0]


def test_separable_classes_with_no_penalty_are_called_unreliable():
    x = np.linspace(-1, 1, 20)[:, None]
    study = Study(lm.LogisticRegression(C=np.inf).fit(x, x[:, 0] > 0), (x, x[:, 0] > 0))
    assert "separate perfectly" in study.influence().warnings[0]
    assert np.isfinite(study.influence().values).all()


@pytest.mark.skipif(not HAS_MULTI_CLASS, reason="scikit-learn 1.8 dropped these models")
@pytest.mark.parametrize(
    ("settings", "kind"), [({"multi_class": "multinomial"}, 2), ({"multi_class": "ovr", "class_weight": {0: 3}}, 3)]
)
def test_an_older_logistic_objective_that_is_not_known_gets_real_refits(settings, kind):
    study, model, train, test = fitted(lm.LogisticRegression(**settings, **NEWTON), kind, rows=30)
    with pytest.raises(UnavailableError, match="not among the known"):
        study.influence("newton-step")
    np.testing.assert_allclose(study.influence("loo").values, refits.leave_one_out(model, train, test), atol=1e-7)


@pytest.mark.parametrize("model", [lm.LogisticRegression(**NEWTON), LinearSVC(**TIGHT)], ids=["logistic", "SVM"])
def test_balanced_weights_are_those_of_the_installed_scikit_learn(model):
    """They count rows in 1.6, and sample weights later."""
    train, test = examples.frames(2)
    train["weight"] = 1 + 4 * train["y"]
    model = clone(model).set_params(class_weight="balanced").fit(train.filter(like="f"), train["y"], train["weight"])
    assert Study(model, train, test, label="y", weight="weight").warnings == []
