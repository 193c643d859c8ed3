"""Each way of handing over the wrong rows gets a warning that names it, and the remedy works."""

import numpy as np
import pandas as pd
import pytest
from sklearn import ensemble
from sklearn import linear_model as lm
from sklearn.base import clone
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, LinearSVC

from datablame import Study
from tests import examples
from tests.oracles import refits

EXACT = lm.LogisticRegression(solver="newton-cholesky", tol=1e-12)


@pytest.fixture(scope="module")
def adult():
    return examples.adult()[0]


@pytest.mark.parametrize(
    "head",
    [
        lm.LogisticRegression(),
        *(
            pytest.param(head, marks=pytest.mark.slow)
            for head in (lm.LogisticRegression(solver="liblinear"), LinearSVC())
        ),
    ],
    ids=str,
)
def test_on_adult_only_the_wrong_rows_raise_an_alarm(adult, head):
    part = adult.sample(frac=0.8, random_state=0)
    model = examples.pipeline(part, "income", head)
    assert Study(model, part.sort_index(), label="income").warnings == []
    assert "does not look fitted" in Study(model, adult, label="income").warnings[0]


@pytest.mark.parametrize(
    ("model", "kind"),
    [
        (lm.Ridge(), "numbers"),
        (lm.Lasso(0.01), "numbers"),
        (lm.PoissonRegressor(), "counts"),
        (examples.l1_logistic(), 3),
        (ensemble.RandomForestClassifier(30), 2),
        (ensemble.HistGradientBoostingRegressor(max_iter=20), "numbers"),
        (KNeighborsClassifier(), 2),
        (SVC(), 2),
    ],
    ids=str,
)
def test_rows_that_the_model_never_saw_are_noticed(model, kind):
    train, test = examples.problem(kind, rows=400, width=6, tests=100)
    model.fit(*train)
    assert Study(model, train, test).warnings == []
    everything = np.r_[train[0], test[0]], np.r_[train[1], test[1]]
    assert "does not look fitted" in Study(model, everything).warnings[0]


def test_a_split_column_or_a_refit_mends_a_lost_split():
    train, test = examples.frames(2, rows=80, tests=30)
    model = lm.LogisticRegression().fit(train.drop(columns="y"), train["y"])
    whole = pd.concat([train.assign(part="Train"), test.assign(part="test")], ignore_index=True)
    lost = Study(model, whole, label="y")
    for warnings in (
        lost.influence().warnings,
        lost.self_influence().warnings,
        lost.cooks_distance().attrs["warnings"],
    ):
        assert "set split='part'" in warnings[0]

    mended = Study(model, whole, label="y", split="part").influence("loo")
    assert mended.warnings == []
    np.testing.assert_allclose(
        mended.values, refits.leave_one_out(EXACT, *examples.problem(2, rows=80, tests=30)), atol=1e-7
    )

    afresh = Study(model, whole, label="y", refit=True).influence("loo")
    arrays = [
        (whole.loc[ids, ["f0", "f1", "f2"]].to_numpy(), whole.loc[ids, "y"].to_numpy())
        for ids in (afresh.train_ids, afresh.target_ids)
    ]
    assert (afresh.warnings, len(afresh.target_ids)) == ([], 22)
    np.testing.assert_allclose(afresh.values, refits.leave_one_out(EXACT, *arrays), atol=1e-7)


@pytest.mark.parametrize(
    "model", [lm.LogisticRegression(), ensemble.RandomForestClassifier(5, random_state=0)], ids=str
)
def test_raw_features_for_a_model_of_scaled_ones(model):
    raw = [frame.assign(f0=frame["f0"] * 30 + 100, f1=frame["f1"] * 8 + 50) for frame in examples.frames(2, rows=60)]
    scaler = StandardScaler().fit(raw[0].drop(columns="y"))
    scaled = [(scaler.transform(frame.drop(columns="y")), frame["y"].to_numpy()) for frame in raw]
    model.fit(*scaled[0])
    assert "expect scaled features" in Study(model, *raw, label="y").warnings[0]

    truth = refits.leave_one_out(EXACT if isinstance(model, lm.LogisticRegression) else model, *scaled)
    scaled_tables = [pd.DataFrame(x).assign(y=y) for x, y in scaled]
    for study in (
        Study(model, *raw, label="y", preprocessor=scaler),
        Study(model, *scaled, display=raw),
        Study(model, *scaled_tables, label="y", display=raw),
    ):
        scores = study.influence("loo")
        assert scores.warnings == []
        np.testing.assert_allclose(scores.values, truth, atol=1e-7)
        assert scores.harmful(1)["f0"].iloc[0] == raw[0]["f0"][truth.mean(axis=0).argmin()]


@pytest.mark.parametrize(("name", "forward", "inverse"), [("log", np.log, np.exp), ("log1p", np.log1p, np.expm1)])
def test_a_model_of_the_log_is_noticed_and_reported_in_the_labels_units(name, forward, inverse):
    train, test = examples.problem("positive")
    model = lm.Ridge().fit(train[0], forward(train[1]))
    assert f"set label_transform={name!r}" in Study(model, train, test).warnings[0]
    study = Study(model, train, test, label_transform=name)
    truth = refits.leave_one_out(
        model, (train[0], forward(train[1])), test, lambda fit, x, y: (inverse(fit.predict(x)) - y) ** 2
    )
    assert study.warnings == []
    np.testing.assert_allclose(study.influence().values, truth, atol=1e-8)
    np.testing.assert_allclose(study.predictions()["predicted"], inverse(model.predict(test[0])))
    assert np.corrcoef(study.influence("influence-function").values.ravel(), truth.ravel())[0, 1] > 0.99


@pytest.mark.parametrize(("model", "kind"), [(EXACT, 2), (lm.Lasso(0.05, tol=1e-12), "numbers")], ids=str)
def test_forgotten_weights_are_named_and_then_enter_everything(model, kind):
    train, test = (frame.assign(w=np.random.default_rng(0).gamma(1, 2, len(frame))) for frame in examples.frames(kind))
    model = clone(model).fit(train[["f0", "f1", "f2"]], train["y"], sample_weight=train["w"])
    assert "set weight='w'" in Study(model, train, test, label="y").warnings[0]
    study = Study(model, train, test, label="y", weight="w")
    model.total_weight = train["w"].sum()
    truth = refits.leave_one_out(model, *examples.problem(kind), weights=train["w"].to_numpy())
    np.testing.assert_allclose(study.influence("loo").values, truth, atol=1e-6)
    np.testing.assert_allclose(
        study.influence("loo", joint=True).values[0], np.average(truth, axis=0, weights=test["w"]), atol=1e-6
    )


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_solver_that_ran_out_of_steps_is_told_apart_from_the_wrong_rows():
    (x, y), _ = examples.problem(2, rows=300, width=8)
    x = x * np.logspace(-1, 3, 8) + 100
    assert "stopped short" in Study(lm.LogisticRegression(max_iter=10).fit(x, y), (x, y)).warnings[0]
