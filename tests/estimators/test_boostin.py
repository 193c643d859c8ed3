import numpy as np
import pandas as pd
import pytest
import skops.io
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn import ensemble
from sklearn.svm import SVC
from xgboost import XGBClassifier, XGBRegressor

from datablame import Study, UnavailableError
from tests import examples

pytestmark = pytest.mark.filterwarnings("ignore")
QUIET = {"verbose": -1, "n_estimators": 20}
FOLLOWED = [
    *((model(**QUIET), kind) for model, kind in ((LGBMClassifier, 2), (LGBMClassifier, 3), (LGBMRegressor, "numbers"))),
    *((model(), kind) for model, kind in ((XGBClassifier, 2), (XGBClassifier, 3), (XGBRegressor, "numbers"))),
    *((ensemble.GradientBoostingClassifier(n_estimators=20), kind) for kind in (2, 3)),
    *((ensemble.HistGradientBoostingClassifier(max_iter=20), kind) for kind in (2, 3)),
    (ensemble.GradientBoostingRegressor(n_estimators=20), "numbers"),
    (ensemble.HistGradientBoostingRegressor(max_iter=20, l2_regularization=2), "numbers"),
    (ensemble.HistGradientBoostingClassifier(max_iter=20, early_stopping=True), 2),
    (LGBMClassifier(reg_alpha=1, reg_lambda=2, class_weight="balanced", **QUIET), 2),
    (LGBMClassifier(is_unbalance=True, **QUIET), 2),
    (XGBClassifier(reg_alpha=1, scale_pos_weight=3, colsample_bytree=0.7), 2),
]


@pytest.mark.parametrize(("model", "kind"), FOLLOWED, ids=str)
def test_the_replay_follows(model, kind):
    train, test = examples.problem(kind, rows=300)
    scores = Study(model.fit(*train), train, test).influence("boostin")
    assert scores.warnings == []
    assert np.abs(scores.values).max() > 0


@pytest.mark.parametrize(
    "model",
    [
        XGBClassifier(subsample=0.6, n_estimators=10),
        LGBMClassifier(subsample=0.6, subsample_freq=1, **QUIET),
        ensemble.RandomForestClassifier(10, random_state=0),
        SVC(),
    ],
    ids=str,
)
def test_other_models_get_a_reason_another_method_and_a_distance(model):
    train, test = examples.problem(2, rows=80)
    study = Study(model.fit(*train), train, test)
    with pytest.raises(UnavailableError, match=r"because.*use (leaf|model)-kernel"):
        study.influence("boostin")
    assert study.influence().values.any()
    assert study.self_influence().values.any()
    assert study.cooks_distance()["cooks_distance"].sum() == pytest.approx(1)


def test_scores_equal_finite_differences_of_each_leaf():
    (x, y), test = examples.problem(2, rows=40)
    model = ensemble.GradientBoostingClassifier(n_estimators=4, random_state=0).fit(x, y)
    leaves, target_leaves = model.apply(x)[:, :, 0], model.apply(test[0])[:, :, 0]
    chances = [np.full(40, y.mean()), *(p[:, 1] for p in model.staged_predict_proba(x))]
    target_chances = [np.full(6, y.mean()), *(p[:, 1] for p in model.staged_predict_proba(test[0]))]
    expected = np.zeros((6, 40))
    for tree in range(4):
        p, same = chances[tree], target_leaves[:, tree, None] == leaves[:, tree]
        for row, move in enumerate(1e-6 * np.eye(40)):
            less, more = (0.1 * (same @ (w * (y - p))) / (same @ (w * p * (1 - p))) for w in (1 - move, 1 + move))
            expected[:, row] += (target_chances[tree] - test[1]) * (less - more) / 2e-6
    np.testing.assert_allclose(Study(model, (x, y), test).influence("boostin").values, expected, atol=1e-6)


def with_categories(kind):
    train, test = examples.frames(kind, rows=900)
    for frame in (train, test):
        frame["f0"] = pd.Categorical(
            [f"c{code}" for code in (frame["f0"] * 2).clip(-3, 3).round().astype(int)],
            [f"c{code}" for code in sorted(range(-3, 4), key=str)],
        )
    return train, test


@pytest.mark.parametrize("kind", [2, 3, "numbers"])
@pytest.mark.parametrize("library", ["lightgbm", "xgboost"])
def test_native_categories_and_every_kind_of_file(library, kind, tmp_path):
    train, test = with_categories(kind)
    train.to_csv(tmp_path / "train.csv", index=False)
    test.to_csv(tmp_path / "test.csv", index=False)
    if library == "lightgbm":
        model = (LGBMRegressor if kind == "numbers" else LGBMClassifier)(**QUIET, learning_rate=0.2)
    else:
        model = (XGBRegressor if kind == "numbers" else XGBClassifier)(
            enable_categorical=True, n_estimators=10, learning_rate=0.2
        )
    model.fit(train.drop(columns="y"), train["y"])
    booster = model.booster_ if library == "lightgbm" else model.get_booster()
    native = tmp_path / ("model.txt" if library == "lightgbm" else "model.ubj")
    booster.save_model(native)
    skops.io.dump(model, tmp_path / "model.skops")
    expected = Study(model, train, test, label="y").influence("boostin").values
    lost = {"learning_rate": 0.2} if library == "xgboost" else None
    for model_or_path, hyperparameters in ((booster, None), (native, lost), (tmp_path / "model.skops", None)):
        Study(
            model_or_path, tmp_path / "train.csv", tmp_path / "test.csv", label="y", hyperparameters=hyperparameters
        ).save(tmp_path / "study")
        study = Study.open(tmp_path / "study")
        np.testing.assert_allclose(study.influence("boostin").values, expected, atol=1e-5)
        assert not study.influence("downsampling", models=10).warnings


def test_lost_hyperparameters_are_asked_for(tmp_path):
    train, test = examples.problem(2, rows=200)
    XGBClassifier(max_depth=2, learning_rate=0.05).fit(*train).save_model(tmp_path / "model.json")
    study = Study(tmp_path / "model.json", train, test)
    assert "hyperparameters" in study.notices[0]
    assert "hyperparameters" in study.warnings[0]
