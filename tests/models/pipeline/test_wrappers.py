import numpy as np
import pandas as pd
import pytest
import skops.io
from sklearn import linear_model as lm
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.datasets import load_diabetes
from sklearn.ensemble import (
    ExtraTreesClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
    VotingClassifier,
)
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV, KFold, TunedThresholdClassifierCV
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler, TargetEncoder
from sklearn.svm import SVR

from datablame import Study
from tests import examples
from tests.oracles import refits

TAKES_A_SPLITTER = "cv_object" in TargetEncoder._parameter_constraints["cv"]  # From scikit-learn 1.9 on.


@pytest.fixture(params=["in memory", "through skops"])
def handed(request, tmp_path):
    def hand(model):
        if request.param == "in memory":
            return model
        skops.io.dump(model, tmp_path / "model.skops")
        return tmp_path / "model.skops"

    return hand


def test_a_search_over_nested_pipelines_keeps_its_chosen_settings(handed):
    train, test = examples.problem("numbers")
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
    train, test = examples.problem(kind)
    scores = Study(model.fit(*train), train, test).influence("loo")
    assert scores.warnings == []
    np.testing.assert_allclose(scores.values, refits.leave_one_out(plain(model), train, test), atol=1e-6)


@pytest.mark.parametrize("head", [lm.Ridge(), SVR()], ids=str)
def test_a_transformed_target_is_scored_in_the_labels_units(handed, head):
    train, test = examples.problem("positive", rows=30)
    model = TransformedTargetRegressor(head, func=np.log1p, inverse_func=np.expm1).fit(*train)
    scores = Study(handed(model), train, test).influence("loo")
    assert scores.warnings == []
    np.testing.assert_allclose(scores.values, refits.leave_one_out(model, train, test), atol=1e-8)


def test_a_selector_is_fitted_again_in_every_refit():
    train, test = examples.problem("numbers", rows=25, width=12)
    model = make_pipeline(SelectKBest(f_regression, k=5), lm.Ridge()).fit(*train)
    study = Study(model, train, test)
    assert (study.influence().method, study.influence("loo").warnings) == ("newton-step", [])
    np.testing.assert_allclose(study.influence("loo").values, refits.leave_one_out(model, train, test), atol=1e-10)
    assert "SelectKBest, which uses the label" in study.influence("newton-step").warnings[0]


def test_leaving_out_is_no_default_where_it_would_deal_an_encoders_folds_anew():
    (x, y), (x_test, y_test) = examples.problem("numbers", rows=40)
    model = make_pipeline(TargetEncoder(), lm.Ridge()).fit(x.round(), y)
    assert Study(model, (x.round(), y), (x_test.round(), y_test)).influence().method == "newton-step"


def test_a_target_encoder_is_fitted_again_while_the_scaler_beside_it_stays(handed):
    train, test = (
        frame.assign(shop=[f"s{row % 9}" for row in frame.index]) for frame in examples.frames("numbers", rows=40)
    )
    encoder = TargetEncoder(cv=KFold(4)) if TAKES_A_SPLITTER else TargetEncoder(cv=4, shuffle=False)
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


def test_a_threshold_decides_the_classes_of_the_model_and_of_its_refits(handed):
    (x, y), test = examples.problem(2, tests=60)
    model = FixedThresholdClassifier(lm.LogisticRegression(), threshold=0.85).fit(x, y)
    study = Study(handed(model), (x, y), test)
    assert model.score(*test) != model.estimator_.score(*test)
    assert study.metrics().loc["accuracy", "model"] == pytest.approx(model.score(*test))
    after = study.what_if(drop=range(10))["predicted_after"]
    np.testing.assert_array_equal(after, clone(model).fit(x[10:], y[10:]).predict(test[0]))


@pytest.mark.parametrize(
    "around",
    [
        lambda frozen: FixedThresholdClassifier(frozen, threshold=0.8),
        lambda frozen: TunedThresholdClassifierCV(frozen, cv="prefit", refit=False, thresholds=4),
        lambda frozen: CalibratedClassifierCV(frozen, cv=2),
        lambda frozen: VotingClassifier([("old", frozen), ("new", GaussianNB(var_smoothing=1))], voting="soft"),
        lambda frozen: FixedThresholdClassifier(make_pipeline("passthrough", frozen), threshold=0.8),
    ],
    ids=["fixed threshold", "tuned threshold", "calibration", "vote", "within a pipeline"],
)
def test_a_frozen_model_inside_another_is_retrained(around):
    (x, y), test = examples.problem(2, rows=14)

    def fitted(x, y):
        return around(FrozenEstimator(GaussianNB().fit(x, y))).fit(x, y)

    model, fewer = fitted(x, y), fitted(x[1:], y[1:])
    scores = Study(model, (x, y), test).influence("loo")
    assert scores.warnings == []
    np.testing.assert_allclose(
        scores.values[:, 0], refits.usual_loss(fewer, *test) - refits.usual_loss(model, *test), atol=1e-6
    )
    afresh = Study(model, (x[1:], y[1:]), test, refit=True).predictions()
    np.testing.assert_allclose(afresh["loss"], refits.usual_loss(fewer, *test), atol=1e-6)


def test_a_calibration_on_other_rows_than_its_frozen_model_is_named():
    train, test = examples.problem(2, tests=30)
    model = CalibratedClassifierCV(FrozenEstimator(GaussianNB().fit(*train)), cv=2).fit(*test)
    assert "its frozen GaussianNB and what is wrapped around that" in Study(model, train).warnings[0]


class CautiousPipeline(Pipeline):
    def predict(self, x):
        return (self.predict_proba(x)[:, 1] > 0.9).astype(int)


def test_a_wrapper_with_a_predict_of_its_own_is_not_taken_apart():
    train, test = examples.problem(2, tests=60)
    model = CautiousPipeline([("scale", StandardScaler()), ("model", lm.LogisticRegression())]).fit(*train)
    study = Study(model, train, test)
    np.testing.assert_array_equal(study.predictions()["predicted"], model.predict(test[0]))
    assert study.warnings == []


def test_a_refit_on_other_rows_fits_the_transformer_of_the_label_again():
    (x, y), test = examples.problem("positive")
    model = TransformedTargetRegressor(SVR(), transformer=StandardScaler()).fit(x, y)
    found = Study(model, (x[20:], y[20:]), test, refit=True).predictions()
    np.testing.assert_allclose(found["predicted"], clone(model).fit(x[20:], y[20:]).predict(test[0]))


@pytest.mark.parametrize(
    "model",
    [
        HistGradientBoostingClassifier(max_iter=3, class_weight="balanced"),
        HistGradientBoostingClassifier(max_iter=3, class_weight={0: 1, 1: 5}),
        RandomForestClassifier(3, class_weight="balanced", random_state=0),
        RandomForestClassifier(3, class_weight="balanced_subsample", random_state=0),
        ExtraTreesClassifier(3, class_weight="balanced", max_depth=3, random_state=0),
        lm.Perceptron(class_weight="balanced"),
    ],
    ids=str,
)
def test_class_weights_beside_row_weights_and_named_classes_are_reproduced(model):
    train, test = (
        frame.assign(y=frame["y"].map({0: "no", 1: "yes"}), w=1 + 4 * frame["y"] * (frame.index % 2))
        for frame in examples.frames(2, rows=80)
    )
    model.fit(train[["f0", "f1", "f2"]], train["y"], sample_weight=train["w"])
    scores = Study(model, train, test, label="y", weight="w").influence("downsampling", models=10)
    assert scores.warnings == []


def test_results_that_fit_the_preprocessing_again_say_when_that_gives_another_model():
    (x, y), test = examples.problem(2, rows=30)
    scaler = StandardScaler().fit(5 * x)
    model = lm.LogisticRegression().fit(scaler.transform(x), y)
    study = Study(model, (x, y), test, preprocessor=scaler)
    assert study.influence("loo").warnings == []
    for warnings in (
        study.what_if(drop=[0]).attrs["warnings"],
        study.group_influence([0, 1]).attrs["warnings"],
        study.fewest_to_flip(0).warnings,
    ):
        assert "does not reproduce" in warnings[0]


def test_a_refit_with_the_same_probabilities_and_other_classes_is_not_the_model():
    train, test = examples.problem(2, rows=40)
    model = TunedThresholdClassifierCV(GaussianNB(), cv=2, thresholds=4).fit(*train)
    model.best_threshold_ = 0.99
    assert "does not reproduce" in Study(model, train, test).what_if(drop=[0]).attrs["warnings"][-1]


def test_the_model_of_a_corrected_study_is_the_users_pipeline_fitted_again():
    x, y = load_diabetes(return_X_y=True, as_frame=True)
    pipeline = Pipeline([("scale", StandardScaler()), ("fit", Ridge())]).fit(x, y)
    model = Study(pipeline, (x, y), (x[:9] + 0.01, y[:9])).corrected(drop=range(100)).model
    assert list(model.named_steps) == ["scale", "fit"]
    np.testing.assert_allclose(model.predict(x), clone(pipeline).fit(x[100:], y[100:]).predict(x))
