"""CatBoost as an object, as its own file, and in a saved study."""

import catboost
import numpy as np
import pandas as pd
import pytest
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import log_loss
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.multiclass import OneVsRestClassifier

from datablame import ModelError, Study
from datablame.models.capabilities import REFIT
from tests import examples

SETTINGS = {"iterations": 15, "depth": 3, "verbose": False, "allow_writing_files": False, "thread_count": 1}


@pytest.fixture
def tables():
    penguins = examples.penguins().dropna().sample(frac=1, random_state=0)
    return penguins.iloc[:200], penguins.iloc[200:230]


def fitted(train, **settings):
    model = catboost.CatBoostClassifier(**SETTINGS | settings)
    return model.fit(train.drop(columns="species"), train["species"], cat_features=["island", "sex"])


def test_the_file_and_a_saved_study_are_the_same_model_as_the_object(tables, tmp_path):
    train, test = tables
    model = fitted(train, auto_class_weights="Balanced", l2_leaf_reg=7)
    model.save_model(str(tmp_path / "model.cbm"))
    study = Study(model, train, test, label="species")
    study.save(tmp_path / "study.datablame")
    shuffled_columns = [table[table.columns[::-1]].assign(note=1.0) for table in tables]
    from_file = Study(tmp_path / "model.cbm", *shuffled_columns, label="species")
    expected = study.influence(refits=2)
    for other in (from_file, Study.open(tmp_path / "study.datablame")):
        scores = other.influence(refits=2)
        np.testing.assert_allclose(scores.values, expected.values, atol=1e-9)
        assert scores.method == "leaf-kernel" and not scores.warnings


def test_dropping_rows_gives_the_users_own_refit(tables, tmp_path):
    train, test = tables
    fitted(train, learning_rate=0.3).save_model(str(tmp_path / "model.cbm"))
    outcome = Study(tmp_path / "model.cbm", train, test, label="species").what_if(drop=train.index[:30])
    refitted = fitted(train.iloc[30:], learning_rate=0.3)
    expected = log_loss(test["species"], refitted.predict_proba(test.drop(columns="species")))
    assert outcome["retrained"].mean() == pytest.approx(expected)


def test_a_file_cannot_make_retraining_write_anywhere(tmp_path):
    train, test = examples.problem("numbers", rows=60)
    folder = tmp_path / "logs"
    settings = SETTINGS | {"allow_writing_files": True, "train_dir": str(folder), "loss_function": "RMSE"}
    catboost.train(catboost.Pool(*train), settings).save_model(str(tmp_path / "model.cbm"))
    folder.rename(tmp_path / "first logs")
    assert Study(tmp_path / "model.cbm", train, test).influence(refits=2).values.shape == (6, 60)
    assert not folder.exists()


class OwnLoss:
    def calc_ders_range(self, approxes, targets, weights):
        return [(targets[row] - approxes[row], -1.0) for row in range(len(targets))]


CONTRACT = [
    (2, {"class_weights": [1, 3]}),
    (2, {"class_weights": {"b": 3.0, "a": 1.0}}),
    (2, {"scale_pos_weight": 4.0, "random_state": 3, "max_depth": 2, "depth": None}),
    (2, {"auto_class_weights": "SqrtBalanced", "custom_metric": ["AUC"], "eval_metric": "F1"}),
    (2, {"loss_function": "Focal:focal_alpha=0.3;focal_gamma=2"}),
    (3, {"class_weights": [1, 2, 3], "class_names": ["c", "a", "b"]}),
    (3, {"objective": "MultiClassOneVsAll", "ignored_features": ["f1"]}),
    ("numbers", {"monotone_constraints": {"f0": 1}, "feature_weights": [1, 0.5, 1, 2]}),
    ("numbers", {"loss_function": "Quantile:alpha=0.2", "per_float_feature_quantization": ["0:border_count=4"]}),
    ("numbers", {"grow_policy": "Lossguide", "one_hot_max_size": 1, "simple_ctr": ["Counter"]}),
    ("counts", {"loss_function": "Poisson"}),
]


def problem(kind, rows=60):
    tables = [
        table.assign(site=np.array(list("pqrs"))[table.index % 4])
        for table in examples.frames(kind, rows=rows, tests=40)
    ]
    return [table.assign(y=np.array(list("abc"))[table["y"]]) if isinstance(kind, int) else table for table in tables]


def trained(kind, table, settings, **arguments):
    model = (catboost.CatBoostClassifier if isinstance(kind, int) else catboost.CatBoostRegressor)(
        **SETTINGS | {"iterations": 6, "learning_rate": 0.3} | settings
    )
    return model.fit(table.drop(columns="y"), table["y"], cat_features=["site"], **arguments)


def own_losses(model, table):
    if isinstance(model, catboost.CatBoostRegressor):
        return (model.predict(table.drop(columns="y")) - table["y"]) ** 2
    positions = pd.Index(model.classes_).get_indexer(table["y"])
    return -np.log(model.predict_proba(table.drop(columns="y"))[np.arange(len(table)), positions])


def assert_answers_as(study, model, test):
    np.testing.assert_allclose(study.predictions()["loss"], own_losses(model, test), rtol=1e-5)
    assert study.predictions()["predicted"].tolist() == np.ravel(model.predict(test.drop(columns="y"))).tolist()


@pytest.mark.parametrize(("kind", "settings"), CONTRACT, ids=str)
def test_it_is_explained_and_retrained_as_itself_under_any_setting(kind, settings, tmp_path):
    train, test = problem(kind)
    model, fewer = trained(kind, train, settings), trained(kind, train[9:], settings)
    model.save_model(str(tmp_path / "model.cbm"))
    for given in (model, tmp_path / "model.cbm"):
        study = Study(given, train, test, label="y")
        assert_answers_as(study, model, test)
        assert study.warnings == []
        assert_answers_as(Study(given, train[9:], test, label="y", refit=True), fewer, test)


def test_a_loss_of_the_users_own_is_retrained_and_saved_with_its_code(tmp_path):
    train, test = problem("numbers")
    settings = {"loss_function": OwnLoss(), "eval_metric": "RMSE", "iterations": 2}
    Study(trained("numbers", train, settings), train[9:], test, label="y", refit=True).save(tmp_path / "study")
    assert_answers_as(Study.open(tmp_path / "study", trust=True), trained("numbers", train[9:], settings), test)


def test_a_score_keeps_the_class_weights_that_all_rows_gave():
    train, test = problem(2, rows=12)
    model = trained(2, train, {"auto_class_weights": "Balanced"})
    fewer = trained(2, train[1:], {"class_weights": model.get_all_params()["class_weights"]})
    context = Study(model, train, test, label="y")._context
    losses = context.model.get(REFIT).subset_losses(context.model_inputs.targets)
    np.testing.assert_allclose(losses(np.arange(12)[None] > 0)[0], own_losses(fewer, test), rtol=1e-5)


def test_rows_that_lack_a_class_are_fitted_with_the_weights_of_the_others():
    train, test = problem(3)
    study = Study(trained(3, train, {"class_weights": [1, 2, 3]}), train, test, label="y")
    fewer, seen = trained(3, train.query("y != 'b'"), {"class_weights": [1, 3]}), test["y"] != "b"
    outcome = study.what_if(drop={"y": "b"})
    assert outcome["predicted_after"][seen].tolist() == np.ravel(fewer.predict(test[seen].drop(columns="y"))).tolist()


@pytest.mark.parametrize(
    "wrap", [lambda model: model, lambda model: OneVsRestClassifier(model)], ids=["bare", "wrapped"]
)
def test_a_model_with_no_seed_gets_other_seeds(wrap):
    train, test = examples.problem(2, rows=12)
    model = wrap(catboost.CatBoostClassifier(**SETTINGS | {"iterations": 3})).fit(*train)
    assert Study(model, train, test).influence("loo").stderr.any()


def test_a_frozen_model_under_a_threshold_is_fitted_again_with_its_class_weights():
    def thresholded(x, y):
        model = catboost.CatBoostClassifier(class_weights=[1, 3], learning_rate=0.3, **SETTINGS).fit(x, y)
        return FixedThresholdClassifier(FrozenEstimator(model), threshold=0.7).fit(x, y)

    (x, y), test = examples.problem(2, tests=20)
    found = Study(thresholded(x, y), (x[9:], y[9:]), test, refit=True).predictions()
    fewer = thresholded(x[9:], y[9:])
    assert found["predicted"].tolist() == fewer.predict(test[0]).tolist()
    np.testing.assert_allclose(found["loss"], -np.log(fewer.predict_proba(test[0])[np.arange(20), test[1]]), rtol=1e-5)


@pytest.mark.parametrize("stopping", [{"early_stopping_rounds": 5}, {"od_type": "Iter", "od_wait": 5}], ids=str)
def test_a_model_that_stopped_early_is_fitted_again_with_its_threshold(stopping, tmp_path):
    train, test = problem(2, rows=150)
    model = trained(2, train, {"iterations": 400} | stopping, eval_set=(test.drop(columns="y"), test["y"]))
    model.set_probability_threshold(0.8)
    model.save_model(str(tmp_path / "model.cbm"))
    assert model.tree_count_ < 200
    for given in (model, tmp_path / "model.cbm"):
        assert Study(given, train, test, label="y").warnings == []
        assert_answers_as(Study(given, train, test, label="y", refit=True), model, test)


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (catboost.CatBoostRanker(**SETTINGS), "only against each other"),
        (catboost.CatBoostRanker(loss_function="RMSE", **SETTINGS), "only against each other"),
        (catboost.CatBoost(SETTINGS | {"loss_function": "QueryRMSE"}), "only against each other"),
        (catboost.CatBoostClassifier(target_border=0.5, **SETTINGS), "records no classes"),
        (catboost.CatBoostRegressor(loss_function="RMSEWithUncertainty", **SETTINGS), "several"),
    ],
)
def test_a_model_that_predicts_no_one_label_is_refused(model, reason):
    (x, y), _ = examples.problem(2)
    with pytest.raises(ModelError, match=reason):
        Study(model.fit(catboost.Pool(x, y, group_id=np.arange(len(y)) // 10)), (x, y))
