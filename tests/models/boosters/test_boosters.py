"""Every objective of XGBoost and LightGBM is explained and retrained as itself, or refused.

Each is handed over as an estimator, as a bare booster and as the library's own file. The oracle is the library's own
`train` on fewer rows.
"""

import lightgbm
import numpy as np
import pytest
import xgboost
from scipy.special import expit, softmax
from sklearn.base import clone

from datablame import ModelError, OptionError, Study
from tests import examples

pytestmark = pytest.mark.filterwarnings("ignore")

ROUNDS = 4
XGBOOST = [
    ("positive", {"objective": "reg:squarederror", "base_score": 3.0}),
    ("positive", {"objective": "reg:squaredlogerror"}),
    ("positive", {"objective": "reg:pseudohubererror", "huber_slope": 5.0}),
    ("positive", {"objective": "reg:absoluteerror"}),
    ("positive", {"objective": "reg:quantileerror", "quantile_alpha": 0.1}),
    ("positive", {"objective": "reg:gamma"}),
    ("positive", {"objective": "reg:tweedie", "tweedie_variance_power": 1.1}),
    ("counts", {"objective": "count:poisson"}),
    ("shares", {"objective": "reg:logistic"}),
    (2, {"objective": "binary:logistic", "scale_pos_weight": 3.0, "base_score": 0.2}),
    (2, {"objective": "binary:logitraw"}),
    (2, {"objective": "binary:hinge"}),
    (2, {"objective": "multi:softprob", "num_class": 2}),
    (3, {"objective": "multi:softprob", "num_class": 3}),
    (3, {"objective": "multi:softmax", "num_class": 3}),
]
XGBOOST_TREES = [
    {"monotone_constraints": "(1,-1,0)", "interaction_constraints": "[[0, 1], [2]]", "max_delta_step": 0.5},
    {"subsample": 0.7, "colsample_bynode": 0.7, "seed": 5, "num_parallel_tree": 2},
    {"tree_method": "exact", "eta": 0.1, "alpha": 2.0, "min_split_loss": 0.5},
    {"booster": "dart", "rate_drop": 0.3},
    {"booster": "gblinear", "updater": "coord_descent"},
]
LIGHTGBM = [
    ("positive", {"objective": "regression", "reg_sqrt": True, "monotone_constraints": [1, -1, 0]}),
    ("positive", {"objective": "regression", "interaction_constraints": [[0, 1], [2]], "max_delta_step": 0.5}),
    ("positive", {"objective": "regression", "boosting": "dart", "drop_rate": 0.5, "skip_drop": 0.0}),
    ("positive", {"objective": "regression", "bagging_fraction": 0.7, "bagging_freq": 1, "linear_tree": True}),
    ("positive", {"objective": "regression_l1", "extra_trees": True, "seed": 7}),
    ("positive", {"objective": "huber", "alpha": 3.0}),
    ("positive", {"objective": "fair", "fair_c": 4.0}),
    ("positive", {"objective": "quantile", "alpha": 0.1}),
    ("positive", {"objective": "mape"}),
    ("positive", {"objective": "gamma"}),
    ("positive", {"objective": "tweedie", "tweedie_variance_power": 1.1}),
    ("counts", {"objective": "poisson", "poisson_max_delta_step": 0.2}),
    ("shares", {"objective": "cross_entropy"}),
    ("shares", {"objective": "cross_entropy_lambda"}),
    (2, {"objective": "binary", "scale_pos_weight": 3.0, "sigmoid": 2.0}),
    (2, {"objective": "multiclass", "num_class": 2}),
    (3, {"objective": "multiclass", "num_class": 3}),
    (3, {"objective": "multiclassova", "num_class": 3}),
]
REFUSED = {
    "xgboost": ["rank:ndcg", "rank:map", "rank:pairwise", "survival:cox", "survival:aft"],
    "lightgbm": ["lambdarank", "rank_xendcg"],
}
SMALL = {"min_data_in_leaf": 3, "verbose": -1}


def rows(kind):
    parts = examples.problem("numbers" if kind == "shares" else kind, rows=40, tests=20)
    return [(x, expit(y) if kind == "shares" else y) for x, y in parts]


def trained(library, settings, x, y):
    if library == "xgboost":
        return xgboost.train(settings, xgboost.DMatrix(x, y), ROUNDS)
    return lightgbm.train(settings | SMALL, lightgbm.Dataset(x, y), ROUNDS)


def own_answers(booster, settings, x, y):
    """The booster's predicted labels, and its losses."""
    objective = settings["objective"]
    if isinstance(booster, xgboost.Booster):
        outputs = booster.predict(xgboost.DMatrix(x), output_margin=objective == "multi:softmax")
    else:
        outputs = booster.predict(x)
    if y.dtype.kind == "f":
        return outputs, (outputs - y) ** 2
    if objective == "binary:hinge":
        return outputs, outputs != y
    if objective == "binary:logitraw":
        outputs = expit(outputs)
    if objective == "multi:softmax":
        outputs = softmax(outputs, axis=1)
    chances = np.c_[1 - outputs, outputs] if outputs.ndim == 1 else outputs
    return chances.argmax(axis=1), -np.log(chances[np.arange(len(y)), y])


def assert_answers(study, expected):
    found = study.predictions()
    np.testing.assert_allclose(found[["predicted", "loss"]].T, expected, rtol=1e-4, atol=1e-5)


def assert_is_itself(given, library, settings, kind):
    (x, y), test = rows(kind)
    study = Study(given, (x, y), test)
    assert_answers(study, own_answers(trained(library, settings, x, y), settings, *test))
    assert study.warnings == []
    fewer = trained(library, settings, x[8:], y[8:])
    assert_answers(Study(given, (x[8:], y[8:]), test, refit=True), own_answers(fewer, settings, *test))


@pytest.mark.parametrize(
    ("library", "kind", "settings"),
    [*(("xgboost", *case) for case in XGBOOST), *(("lightgbm", *case) for case in LIGHTGBM)],
    ids=str,
)
def test_a_booster_and_its_file_keep_the_settings_that_they_record(library, kind, settings, tmp_path):
    booster = trained(library, settings, *rows(kind)[0])
    path = tmp_path / ("model.json" if library == "xgboost" else "model.txt")
    booster.save_model(path)
    assert_is_itself(booster, library, settings, kind)
    assert_is_itself(path, library, settings, kind)


@pytest.mark.parametrize("settings", XGBOOST_TREES, ids=str)
def test_an_xgboost_booster_in_memory_keeps_the_settings_of_its_trees(settings, tmp_path):
    settings = settings | {"objective": "reg:squarederror"}
    train, test = rows("positive")
    booster = trained("xgboost", settings, *train)
    assert_is_itself(booster, "xgboost", settings, "positive")
    Study(booster, train, test).save(tmp_path / "study")
    assert Study.open(tmp_path / "study").warnings == []


@pytest.mark.parametrize(
    ("library", "kind", "settings"),
    [
        *(("xgboost", *case) for case in XGBOOST if case[1].get("num_class") != 2),
        *(("lightgbm", *case) for case in LIGHTGBM),
    ],
    ids=str,
)
def test_an_estimator_is_itself_under_every_objective(library, kind, settings):
    kinds = {
        "xgboost": (xgboost.XGBRegressor, xgboost.XGBClassifier),
        "lightgbm": (lightgbm.LGBMRegressor, lightgbm.LGBMClassifier),
    }
    small = SMALL if library == "lightgbm" else {}
    (x, y), test = rows(kind)
    model = kinds[library][isinstance(kind, int)](n_estimators=ROUNDS, **settings, **small).fit(x, y)
    study = Study(model, (x, y), test, seed=3)
    np.testing.assert_allclose(study.predictions()["predicted"], model.predict(test[0]))
    np.testing.assert_allclose(
        study.predictions()["loss"], own_answers(trained(library, settings, x, y), settings, *test)[1], rtol=1e-4
    )
    assert study.warnings == []
    fewer = Study(model, (x[8:], y[8:]), test, seed=3, refit=True).predictions()
    np.testing.assert_allclose(fewer["predicted"], clone(model).fit(x[8:], y[8:]).predict(test[0]))


@pytest.mark.parametrize(("library", "objective"), [(key, name) for key, names in REFUSED.items() for name in names])
def test_ranking_and_survival_are_refused(library, objective):
    (x, y), _ = rows(2)
    if library == "xgboost":
        data = xgboost.DMatrix(x, y, label_lower_bound=y + 1.0, label_upper_bound=y + 2.0)
        booster = xgboost.train({"objective": objective}, data, 1)
    else:
        booster = lightgbm.train({"objective": objective} | SMALL, lightgbm.Dataset(x, y, group=[len(y)]), 1)
    with pytest.raises(ModelError, match=f"The objective {objective} scores"):
        Study(booster, (x, y))


def test_several_quantiles_and_a_classifier_of_raw_scores_are_refused():
    train, _ = rows("positive")
    with pytest.raises(ModelError, match="several numbers"):
        Study(trained("xgboost", {"objective": "reg:quantileerror", "quantile_alpha": [0.1, 0.9]}, *train), train)
    train, _ = rows(2)
    custom = lightgbm.LGBMClassifier(objective=lambda y, z: (expit(z) - y, expit(z) * expit(-z)), **SMALL)
    with pytest.raises(ModelError, match="none of its classes"):
        Study(custom.fit(*train), train)


def test_an_xgboost_estimator_that_loaded_a_file_keeps_what_the_file_records(tmp_path):
    settings = {"objective": "reg:quantileerror", "quantile_alpha": 0.1}
    trained("xgboost", settings, *rows("positive")[0]).save_model(tmp_path / "model.json")
    model = xgboost.XGBRegressor()
    model.load_model(tmp_path / "model.json")
    assert_is_itself(model, "xgboost", settings, "positive")


def test_hyperparameters_mean_what_the_library_means_by_them():
    (x, y), test = rows("positive")
    median, low = ({"objective": "quantile", "alpha": alpha} for alpha in (0.5, 0.1))
    booster = trained("lightgbm", median, x, y)
    study = Study(booster, (x, y), test, hyperparameters={"alpha": 0.1, "eta": 0.3}, refit=True)
    assert_answers(study, own_answers(trained("lightgbm", low | {"eta": 0.3}, x, y), low, *test))
    with pytest.raises(OptionError, match="did you mean 'alpha'"):
        Study(booster, (x, y), hyperparameters={"alpah": 0.1})


def test_a_lightgbm_file_cannot_make_a_refit_read_another_file(tmp_path):
    train, test = rows("positive")
    text = trained("lightgbm", {"objective": "regression"}, *train).model_to_string()
    (tmp_path / "splits.json").write_text('{"feature": 2, "threshold": 0.0}')
    named = text.replace("[forcedsplits_filename: ]", f"[forcedsplits_filename: {tmp_path / 'splits.json'}]")
    (tmp_path / "model.txt").write_text(named)
    assert named != text
    assert Study(tmp_path / "model.txt", train, test).what_if(drop=[0]).attrs["warnings"] == []


@pytest.mark.parametrize("saved", [False, True])
def test_an_early_stopped_xgboost_model_predicts_with_the_rounds_that_its_own_predict_uses(saved, tmp_path):
    (x, y), test = rows(2)
    settings, judged = {"objective": "binary:logistic"}, xgboost.DMatrix(*test)
    booster = xgboost.train(settings, xgboost.DMatrix(x, y), 50, evals=[(judged, "test")], early_stopping_rounds=5)
    estimator = xgboost.XGBClassifier(early_stopping_rounds=5).fit(x, y, eval_set=[test], verbose=False)
    assert booster.best_iteration + 1 < booster.num_boosted_rounds()
    for model, predicting in ((booster, booster), (estimator, booster[: booster.best_iteration + 1])):
        model.save_model(tmp_path / "model.json")
        given = tmp_path / "model.json" if saved else model
        for refit in (False, True):
            assert_answers(Study(given, (x, y), test, refit=refit), own_answers(predicting, settings, *test))


@pytest.mark.parametrize(
    "settings",
    [{"num_iterations": 60, "early_stopping": 3}, {"num_boost_round": 60, "n_iter_no_change": 3}, {"num_trees": 7}],
    ids=str,
)
def test_lightgbm_refits_grow_as_many_trees_under_any_alias(settings):
    train, test = rows(2)
    model = lightgbm.LGBMClassifier(learning_rate=0.3, **settings, **SMALL).fit(*train, eval_set=[test])
    assert model.booster_.current_iteration() < 60
    for given in (model, model.booster_):
        again = Study(given, train, test, refit=True).predictions()
        np.testing.assert_allclose(again["confidence"], model.predict_proba(test[0]).max(axis=1))


def test_other_seeds_move_a_lightgbm_file_that_spells_out_each_of_its_own():
    train, test = rows("positive")
    booster = trained("lightgbm", {"objective": "regression", "bagging_fraction": 0.6, "bagging_freq": 1}, *train)
    assert Study(booster, train, test).influence("loo").stderr.any()
