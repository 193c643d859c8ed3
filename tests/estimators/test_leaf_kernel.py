"""The leaf kernel against its dense formula, and against real retraining in each library."""

import numpy as np
import pytest
from catboost import CatBoostClassifier, CatBoostRegressor
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn import ensemble, tree
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from xgboost import XGBClassifier, XGBRegressor

from datablame import Study
from datablame.numerics.kernels.leaf_smoother import LeafSmoother
from datablame.numerics.kernels.leaves import LeafKernel
from tests import examples

CATBOOST = {"iterations": 20, "depth": 3, "learning_rate": 0.3, "verbose": False, "allow_writing_files": False}
LIGHTGBM = {"n_estimators": 20, "min_child_samples": 8, "verbose": -1}


def dense_kernel(leaves, train_leaves, weights, penalty=0.0):
    same = leaves[:, None, :] == train_leaves[None, :, :]
    mass = np.einsum("rit,i->rt", same, weights)
    return (same / (mass + penalty)[:, None, :]).mean(axis=2)


@pytest.mark.parametrize("way", ["_solve_over_rows", "_solve_over_leaves", "_iterate"])
@pytest.mark.parametrize("trees", [3, 30], ids=["fewer leaves than rows", "more leaves than rows"])
def test_every_solver_gives_the_dense_formula(way, trees, monkeypatch):
    monkeypatch.setattr(LeafSmoother, "_seconds_by_way", lambda self, count: {getattr(self, way): 0})
    (x, y), (test_x, test_y) = train, test = examples.problem("numbers", rows=80)
    model = ensemble.GradientBoostingRegressor(n_estimators=trees, subsample=0.7, random_state=0).fit(x, y)
    kernel, target_rows = (dense_kernel(model.apply(rows), model.apply(x), np.ones(80)) for rows in (x, test_x))
    smoother = target_rows @ np.linalg.inv(0.15 * np.eye(80) + kernel)
    expected = 2 * (test_y - model.predict(test_x))[:, None] * smoother * (y - model.predict(x))
    study = Study(model, train, test)
    scores, tolerance = study.influence(refits=0), 1e-3 * np.abs(expected).max()
    assert (scores.method, scores.unit) == ("leaf-kernel", "ranking only")
    np.testing.assert_allclose(scores.values, expected, atol=tolerance)
    np.testing.assert_allclose(study.influence(refits=0, joint=True).values[0], expected.mean(0), atol=tolerance / 10)


@pytest.mark.parametrize("trees", [3, 30], ids=["fewer leaves than rows", "more leaves than rows"])
def test_self_weights_are_the_dense_formula_also_for_rows_of_hardly_any_weight(trees):
    random = np.random.default_rng(0)
    leaves, weights = random.geometric(0.3, size=(80, trees)), 10.0 ** random.uniform(-8, 0, size=80)
    kernel = dense_kernel(leaves, leaves, weights, 0.5)
    expected = np.diagonal(kernel @ np.linalg.inv(0.07 * np.eye(80) + weights[:, None] * kernel))
    np.testing.assert_allclose(LeafSmoother(LeafKernel(leaves, weights, 0.5), 0.07).self_weights(), expected, rtol=1e-4)


def test_the_kernel_of_many_rows_is_the_dense_formula():
    random = np.random.default_rng(0)
    leaves, weights = random.geometric(0.1, size=(700, 4)), random.uniform(size=700)
    np.testing.assert_allclose(
        LeafKernel(leaves, weights, 0).matrix(), dense_kernel(leaves, leaves, weights), rtol=1e-5
    )


def test_each_class_has_the_kernel_of_its_own_trees():
    (x, y), (test_x, test_y) = train, test = examples.problem(3, rows=60)
    model = ensemble.GradientBoostingClassifier(n_estimators=5, random_state=0).fit(x, y)
    chances, expected = model.predict_proba(x), 0
    for label in range(3):
        curvatures = chances[:, label] * (1 - chances[:, label]) + 0.03
        leaves, test_leaves = model.apply(x)[:, :, label], model.apply(test_x)[:, :, label]
        kernel, target_rows = (dense_kernel(rows, leaves, curvatures, 0.5) for rows in (leaves, test_leaves))
        smoother = target_rows @ np.linalg.inv(0.15 * np.eye(60) + curvatures[:, None] * kernel)
        residuals = (y == label) - chances[:, label]
        pulls = np.sign(residuals) * np.abs(residuals) ** 0.75
        expected += ((test_y == label) - model.predict_proba(test_x)[:, label])[:, None] * smoother * pulls
    np.testing.assert_allclose(Study(model, train, test).influence(refits=0).values, expected, atol=1e-5)


def test_in_one_tree_only_rows_of_the_same_leaf_count_and_they_pull_towards_their_label():
    (x, y), (test_x, test_y) = train, test = examples.problem("numbers", rows=300)
    model = tree.DecisionTreeRegressor(max_depth=2, min_samples_leaf=40).fit(x, y)
    same_leaf = model.apply(test_x)[:, None] == model.apply(x)
    derivative = 2 * (test_y - model.predict(test_x))[:, None] * same_leaf * (y - model.predict(x))
    derivative /= same_leaf.sum(axis=1, keepdims=True)
    scores = Study(model, train, test).influence(refits=0).values
    np.testing.assert_allclose(scores, derivative, rtol=0.03, atol=1e-6)


MODELS = {
    "XGBoost, subsampled": (2, XGBClassifier(n_estimators=20, max_depth=3, subsample=0.7, reg_alpha=0.1)),
    "XGBoost, three classes": (3, XGBClassifier(n_estimators=10, max_depth=2)),
    "XGBoost, numbers": ("numbers", XGBRegressor(n_estimators=20, max_depth=2)),
    "LightGBM, balanced": (2, LGBMClassifier(class_weight="balanced", **LIGHTGBM)),
    "LightGBM, quantile": ("numbers", LGBMRegressor(objective="quantile", alpha=0.2, **LIGHTGBM)),
    "CatBoost": (3, CatBoostClassifier(thread_count=1, **CATBOOST)),
    "CatBoost in a pipeline": (
        "numbers",
        make_pipeline(StandardScaler(), CatBoostRegressor(thread_count=1, **CATBOOST)),
    ),
    "histogram boosting": (3, ensemble.HistGradientBoostingClassifier(max_iter=8, max_depth=2)),
    "forest": (2, ensemble.RandomForestClassifier(10, min_samples_leaf=5, random_state=0)),
    "bagged trees": ("numbers", ensemble.BaggingRegressor(tree.DecisionTreeRegressor(max_depth=3), random_state=0)),
    "log label": ("positive", TransformedTargetRegressor(LGBMRegressor(**LIGHTGBM), func=np.log, inverse_func=np.exp)),
    "thresholded": (2, FixedThresholdClassifier(LGBMClassifier(**LIGHTGBM), threshold=0.3)),
    "calibrated": (2, CalibratedClassifierCV(LGBMClassifier(**LIGHTGBM), cv=2)),
    "searched": (2, GridSearchCV(LGBMClassifier(**LIGHTGBM), {"num_leaves": [4, 6]}, cv=2)),
}


@pytest.mark.parametrize("name", MODELS)
def test_it_is_the_default_and_predicts_real_retraining(name):
    kind, model = MODELS[name]
    train, test = examples.problem(kind, rows=200, tests=20)
    study = Study(model.fit(*train), train, test)
    scores = study.influence(refits=10)
    assert scores.method == "leaf-kernel" and not scores.warnings
    assert study.verify(scores.values, models=20).correlation > 0.3


@pytest.mark.parametrize("name", ["XGBoost, subsampled", "forest", "CatBoost"])
def test_a_mislabelled_copy_of_a_target_is_harmful_and_memorised(name):
    kind, model = MODELS[name]
    (x, y), (test_x, test_y) = examples.problem(kind, rows=200, tests=20)
    clearest = model.fit(x, y).predict_proba(test_x)[np.arange(20), test_y].argmax()
    train = np.r_[x, test_x[[clearest]]], np.r_[y, (test_y[clearest] + 1) % kind]
    study = Study(type(model)(**model.get_params()).fit(*train), train, (test_x, test_y))
    assert 200 in study.influence(refits=10).harmful(3, target=clearest).index
    assert 200 in study.self_influence(refits=10).top(20).index


def test_with_many_rows_self_influence_is_estimated_and_says_so(monkeypatch, tmp_path):
    train, test = examples.problem(2, rows=400)
    model = LGBMClassifier(**LIGHTGBM).fit(*train)
    exact = Study(model, train, test).self_influence(refits=0)
    monkeypatch.setenv("DATABLAME_HOME", str(tmp_path / "again"))
    monkeypatch.setattr("datablame.numerics.kernels.leaf_smoother.MOST_EXACT_SELF_WEIGHTS", 100)
    rough = Study(model, train, test).self_influence(refits=0)
    assert "estimated" in rough.notes[-1] and "estimated" not in exact.notes[-1]
    assert np.corrcoef(rough.values, exact.values)[0, 1] > 0.9
