"""Every classifier and regressor that scikit-learn lists is explained and retrained as itself, or refused.

The oracle is the estimator's own `predict`, and the user's own `fit` on fewer rows.
"""

from copy import copy
from inspect import signature

import numpy as np
import pytest
from sklearn import linear_model as lm
from sklearn.base import clone, is_classifier
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.frozen import FrozenEstimator
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsRegressor
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils import all_estimators

from datablame import ModelError, Study
from tests import examples
from tests.oracles import refits

pytestmark = pytest.mark.filterwarnings("ignore")

LISTED = dict(all_estimators())
WRAPPERS = ["FrozenEstimator", "Pipeline", "RFE", "RFECV", *(name for name in LISTED if name.endswith("SearchCV"))]
NAMES = sorted({*dict(all_estimators(["classifier", "regressor"])), *WRAPPERS})

REFUSED = {
    "ClassifierChain": "several labels",
    "MultiOutputClassifier": "several labels",
    "MultiOutputRegressor": "several numbers",
    "MultiTaskElasticNet": "several numbers",
    "MultiTaskElasticNetCV": "several numbers",
    "MultiTaskLasso": "several numbers",
    "MultiTaskLassoCV": "several numbers",
    "RegressorChain": "several numbers",
}
SOLVED = {
    *("ElasticNet", "GammaRegressor", "Lasso", "LinearRegression", "LinearSVC", "LogisticRegression"),
    *("PoissonRegressor", "Ridge", "RidgeClassifier", "SGDClassifier", "SGDRegressor", "TweedieRegressor"),
    *("ElasticNetCV", "LassoCV", "LogisticRegressionCV", "RidgeCV", "RidgeClassifierCV"),
}
"""Their scores describe the optimum of their objective, which test_linear_objectives.py checks."""
PENALTY_KEPT = {
    "ElasticNetCV": lambda model: lm.ElasticNet(model.alpha_),
    "LassoCV": lambda model: lm.Lasso(model.alpha_),
    "LogisticRegressionCV": lambda model: lm.LogisticRegression(C=np.ravel(model.C_)[0]),
    "RidgeCV": lambda model: lm.Ridge(model.alpha_),
    "RidgeClassifierCV": lambda model: lm.RidgeClassifier(model.alpha_),
}

_SMALL = {"n_estimators": 2, "cv": 2, "random_state": 1}
_GRID = {"var_smoothing": [0.01, 1.0]}
_CLASSIFIERS = [("bayes", GaussianNB()), ("tree", DecisionTreeClassifier(max_depth=2, random_state=0))]
_REGRESSORS = [("svr", SVR()), ("ridge", lm.Ridge())]
SETTINGS = {
    **{name: {"n_components": 1} for name in ("CCA", "PLSCanonical")},
    **{name: {"estimator": GaussianNB()} for name in ("CalibratedClassifierCV", "SelfTrainingClassifier")},
    **{f"{name}Classifier": {"estimator": GaussianNB()} for name in ("OneVsOne", "OneVsRest", "OutputCode")},
    **{name: {"estimator": GaussianNB()} for name in ("ClassifierChain", "MultiOutputClassifier")},
    **{name: {"estimator": lm.Ridge()} for name in ("RegressorChain", "MultiOutputRegressor", "RFE", "RFECV")},
    **{f"{name}Classifier": {"estimators": _CLASSIFIERS} for name in ("Stacking", "Voting")},
    **{f"{name}Regressor": {"estimators": _REGRESSORS} for name in ("Stacking", "Voting")},
    **{f"{name}SearchCV": {"estimator": GaussianNB(), "param_grid": _GRID} for name in ("Grid", "HalvingGrid")},
    **{
        f"{name}SearchCV": {"estimator": GaussianNB(), "param_distributions": _GRID}
        for name in ("Randomized", "HalvingRandom")
    },
    **{f"HistGradientBoosting{name}": {"max_iter": 2, "min_samples_leaf": 3} for name in ("Classifier", "Regressor")},
    **{f"MLP{name}": {"hidden_layer_sizes": 4, "max_iter": 5} for name in ("Classifier", "Regressor")},
    **{f"RadiusNeighbors{name}": {"radius": 3.0} for name in ("Classifier", "Regressor")},
    "CategoricalNB": {"min_categories": 12},
    "FixedThresholdClassifier": {"estimator": GaussianNB(), "threshold": 0.9},
    "TunedThresholdClassifierCV": {"estimator": GaussianNB(), "thresholds": 4},
    "GaussianProcessRegressor": {"alpha": 0.1},
    "NuSVC": {"nu": 0.2},
    "Pipeline": {"steps": [("scale", StandardScaler(with_std=False)), ("near", KNeighborsRegressor())]},
    "QuadraticDiscriminantAnalysis": {"solver": "eigen", "shrinkage": 0.5},
    "QuantileRegressor": {"alpha": 0.01, "quantile": 0.2},
    "RANSACRegressor": {"max_trials": 3},
    "TheilSenRegressor": {"max_subpopulation": 20},
    "TransformedTargetRegressor": {"regressor": SVR(), "func": np.log, "inverse_func": np.exp},
}


def estimator_and_rows(name):
    """An unfitted estimator, with training and test rows of the kind that it takes."""
    if name == "FrozenEstimator":
        model = GaussianNB()
    else:
        known, settings = signature(LISTED[name]).parameters, _SMALL | SETTINGS.get(name, {})
        settings["base_estimator"] = settings.get("estimator")  # The chains' name for it in scikit-learn 1.6.
        if "estimator" in known:
            del settings["base_estimator"]
        model = LISTED[name](**{key: value for key, value in settings.items() if key in known})
    kind = (2 if "Threshold" in name else 3) if is_classifier(model) else "positive"
    parts = []
    for x, y in examples.problem(kind, rows=12, width=1 if name == "IsotonicRegression" else 2, tests=12, seed=6):
        if name in REFUSED:
            y = np.c_[y > 0, y > 1].astype(int) if is_classifier(model) else np.c_[y, 2 * y]
        elif is_classifier(model):
            y = np.array(["high", "low", "middle"], object)[y]
        parts.append((x + 3.5 if name != "IsotonicRegression" else x.clip(-0.5, 0.5), y))
    return model, *parts


def assert_predicts_as(study, model, x):
    found = study.predictions()
    if not is_classifier(model):
        np.testing.assert_allclose(found["predicted"], np.ravel(model.predict(x)), rtol=1e-6)
        return
    np.testing.assert_array_equal(found["predicted"], model.predict(x))
    if hasattr(model, "predict_proba"):
        chosen = model.predict_proba(x)[np.arange(len(x)), np.searchsorted(model.classes_, model.predict(x))]
        np.testing.assert_allclose(found["confidence"], chosen, rtol=1e-6)


def margins(model, x):
    """A support vector machine's decision function counts votes, so each of its three classes has its worse duel."""
    if not hasattr(model, "decision_function_shape"):
        return model.decision_function(x)
    a_b, a_c, b_c = copy(model).set_params(decision_function_shape="ovo").decision_function(x).T
    return np.c_[np.minimum(a_b, a_c), np.minimum(-a_b, b_c), np.minimum(-a_c, -b_c)]


def loss(model, x, y):
    if not is_classifier(model):
        return (np.ravel(model.predict(x)) - y) ** 2
    if hasattr(model, "predict_proba"):
        return refits.usual_loss(model, x, y)
    if hasattr(model, "decision_function"):
        signs = np.where(y[:, None] == model.classes_, 1, -1)
        return np.maximum(1 - signs * margins(model, x), 0).sum(axis=1)
    return (model.predict(x) != y).astype(float)


@pytest.mark.parametrize("name", [name for name in NAMES if name not in REFUSED])
def test_it_is_explained_and_retrained_as_itself(name):
    model, (x, y), test = estimator_and_rows(name)
    model.fit(x, y)
    given = FrozenEstimator(model) if name == "FrozenEstimator" else model
    settled = PENALTY_KEPT[name](model) if name in PENALTY_KEPT else getattr(model, "best_estimator_", model)

    study = Study(given, (x, y), test)
    assert_predicts_as(study, model, test[0])
    assert not [warning for warning in study.warnings if name not in SOLVED or "stopped short" not in warning]

    fewer = clone(settled).fit(x[1:], y[1:])
    assert_predicts_as(Study(given, (x[1:], y[1:]), test, refit=True), fewer, test[0])
    if name not in SOLVED:
        scores = study.influence("loo")
        assert scores.warnings == []
        np.testing.assert_allclose(scores.values[:, 0], loss(fewer, *test) - loss(model, *test), atol=1e-6)


@pytest.mark.parametrize(("name", "reason"), REFUSED.items())
def test_it_is_refused_with_the_reason(name, reason):
    model, (x, y), _ = estimator_and_rows(name)
    with pytest.raises(ModelError, match=reason):
        Study(model.fit(x, y), (x, y[:, 0]))
