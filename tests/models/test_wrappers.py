import numpy as np
import pandas as pd
import pytest
import skops.io
from sklearn import linear_model as lm
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler, TargetEncoder
from sklearn.svm import SVR

from datablame import Study
from tests import made
from tests.oracles import refits


@pytest.fixture(params=["in memory", "through skops"])
def handed(request, tmp_path):
    def hand(model):
        if request.param == "in memory":
            return model
        skops.io.dump(model, tmp_path / "model.skops")
        return tmp_path / "model.skops"

    return hand


def test_a_search_over_nested_pipelines_keeps_its_chosen_settings(handed):
    train, test = made.problem("numbers")
    inner = Pipeline([("nothing", "passthrough"), ("ridge", lm.Ridge())])
    search = GridSearchCV(
        make_pipeline(make_pipeline(StandardScaler()), inner),
        {"pipeline-2__ridge__alpha": [3, 300]},
        cv=KFold(3),
        scoring="r2",
    ).fit(*train)
    scaled = [(search.best_estimator_[0].transform(x), y) for x, y in (train, test)]
    scores = Study(handed(search), train, test).influence()
    assert (scores.method, scores.warnings) == ("newton-step", [])
    np.testing.assert_allclose(scores.values, refits.leave_one_out(lm.Ridge(3), *scaled), atol=1e-10)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize(
    ("model", "kind", "plain"),
    [
        (lm.RidgeCV(), "numbers", lambda model: lm.Ridge(model.alpha_)),
        (lm.LassoCV(), "numbers", lambda model: lm.Lasso(model.alpha_, tol=1e-12)),
        (
            lm.LogisticRegressionCV(),
            2,
            lambda model: lm.LogisticRegression(C=np.ravel(model.C_)[0], solver="newton-cholesky", tol=1e-12),
        ),
    ],
)
def test_built_in_cross_validation_keeps_its_chosen_penalty(model, kind, plain):
    train, test = made.problem(kind)
    scores = Study(model.fit(*train), train, test).influence("loo")
    assert scores.warnings == []
    np.testing.assert_allclose(scores.values, refits.leave_one_out(plain(model), train, test), atol=1e-6)


@pytest.mark.parametrize("head", [lm.Ridge(), SVR()], ids=str)
def test_a_transformed_target_is_scored_in_the_labels_units(handed, head):
    train, test = made.problem("positive", rows=30)
    model = TransformedTargetRegressor(head, func=np.log1p, inverse_func=np.expm1).fit(*train)
    scores = Study(handed(model), train, test).influence("loo")
    assert scores.warnings == []
    np.testing.assert_allclose(scores.values, refits.leave_one_out(model, train, test), atol=1e-8)


def test_a_selector_is_fitted_again_in_every_refit():
    train, test = made.problem("numbers", rows=25, width=12)
    model = make_pipeline(SelectKBest(f_regression, k=5), lm.Ridge()).fit(*train)
    study = Study(model, train, test)
    assert (study.influence().method, study.influence().warnings) == ("loo", [])
    np.testing.assert_allclose(study.influence().values, refits.leave_one_out(model, train, test), atol=1e-10)
    assert "SelectKBest, which uses the label" in study.influence("newton-step").warnings[0]


def test_a_target_encoder_is_fitted_again_while_the_scaler_beside_it_stays(handed):
    train, test = (
        frame.assign(shop=[f"s{row % 9}" for row in frame.index]) for frame in made.frames("numbers", rows=40)
    )
    encoder = TargetEncoder(cv=KFold(4))
    encode = make_column_transformer((StandardScaler(), ["f0", "f1"]), (encoder, ["shop"]))
    model = make_pipeline(encode, lm.Ridge()).fit(train.drop(columns="y"), train["y"])
    scaler = StandardScaler().fit(train[["f0", "f1"]])

    def losses(rows):
        again = clone(encoder)
        ridge = lm.Ridge().fit(
            np.c_[scaler.transform(rows[["f0", "f1"]]), again.fit_transform(rows[["shop"]], rows["y"])], rows["y"]
        )
        return (
            ridge.predict(np.c_[scaler.transform(test[["f0", "f1"]]), again.transform(test[["shop"]])]) - test["y"]
        ) ** 2

    scores = Study(handed(model), train, test, label="y").influence("loo")
    assert scores.warnings == []
    np.testing.assert_allclose(
        scores.values, np.stack([losses(train.drop(row)) - losses(train) for row in train.index], axis=1), atol=1e-10
    )


def test_a_target_encoder_with_no_seed_raises_no_alarm_and_leaks_no_label():
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"shop": random.integers(0, 700, 1500).astype(str), "x": random.normal(size=1500)})
    frame["y"] = frame["x"] + random.logistic(size=1500) > 0
    encode = make_column_transformer((TargetEncoder(), ["shop"]), remainder="passthrough")
    study = Study(
        make_pipeline(encode, lm.LogisticRegression()).fit(frame[["shop", "x"]], frame["y"]), frame, label="y"
    )
    assert study.warnings == []
    assert abs(study.parameter_change([0]).attrs["theta"]["shop"]) < 0.5  # Frozen, the encoder earns about 7.
