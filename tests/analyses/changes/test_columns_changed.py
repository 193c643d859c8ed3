"""Dropping columns and marking gaps: the judge's refit, the corrected study and the export, against fits by hand."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.compose import TransformedTargetRegressor, make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

from datablame import OptionError, Study

NUMBERS = ["a", "b", "c"]
CHANGE = {"drop_columns": ["a"], "missing": {"b": [-999, -1]}}


def tables(rows=160, tests=60):
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(5, 1, (rows + tests, 3)).round(3), columns=NUMBERS)
    table["kind"] = random.choice(["p", "q", "r"], len(table))
    table["y"] = table[NUMBERS] @ [1, 2, 3] + (table["kind"] == "q") + random.normal(0, 0.3, len(table))
    table.loc[::7, "b"] = -999
    return table[:rows].copy(), table[rows:].copy()


def changed(table):
    return table.drop(columns="a").replace(-999, np.nan)


def judged_and_corrected(study, **change):
    outcome, corrected = study.what_if(**change), study.corrected(**change)
    predicted = corrected.predictions()["predicted"]
    np.testing.assert_allclose(outcome["predicted_after"][predicted.index], predicted, rtol=1e-5)
    return outcome, corrected


@pytest.mark.parametrize(
    "name", ["linear", "neighbours", *(pytest.param(name, marks=pytest.mark.slow) for name in ("forest", "boosting"))]
)
def test_a_default_model_is_the_one_of_a_study_of_the_changed_tables(name):
    train, test = tables()
    study = Study(None, train, test, label="y", default_model=name)
    outcome, _ = judged_and_corrected(study, drop=[0, 1], **CHANGE)
    by_hand = Study(None, changed(train[2:]), changed(test), label="y", default_model=name)
    np.testing.assert_allclose(outcome["predicted_after"], by_hand.predictions()["predicted"])


@pytest.mark.slow
def test_the_default_network_is_built_again_for_its_columns():
    judged_and_corrected(Study(None, *tables(), label="y", default_model="mlp"), **CHANGE)


def test_held_out_rows_stay_and_are_changed_alike():
    study = Study(None, tables()[0], label="y", ignore="c")
    _, corrected = judged_and_corrected(study, drop_columns=["A", "c"], missing={"b": "-999"})
    assert corrected.predictions().index.equals(study.predictions().index)


def by_name(numbers):
    scaled = make_pipeline(SimpleImputer(), StandardScaler())
    return make_pipeline(make_column_transformer((scaled, numbers), (OneHotEncoder(), ["kind"])), Ridge())


def by_type(_):
    branches = (SimpleImputer(), make_column_selector(dtype_include="number")), (OneHotEncoder(), ["kind"])
    return make_pipeline(make_column_transformer(*branches), RandomForestRegressor(5, max_features=2, random_state=0))


def by_position(numbers):
    branches = (SimpleImputer(), list(range(len(numbers)))), (OneHotEncoder(), [len(numbers)])
    return make_pipeline(make_column_transformer(*branches), Ridge())


def on_a_log_scale(numbers):
    return TransformedTargetRegressor(by_name(numbers), func=np.log, inverse_func=np.exp)


@pytest.mark.parametrize("build", [by_name, by_type, by_position, on_a_log_scale])
def test_the_users_pipeline_is_fitted_as_they_would_fit_it(build, tmp_path):
    train, test = tables()
    study = Study(build(NUMBERS).fit(train.drop(columns="y"), train["y"]), train, test, label="y")
    outcome, corrected = judged_and_corrected(study, **CHANGE)
    by_hand = build(NUMBERS[1:]).fit(changed(train).drop(columns="y"), train["y"])
    np.testing.assert_allclose(outcome["predicted_after"], by_hand.predict(changed(test).drop(columns="y")))
    assert not any("cannot be fitted" in note for note in outcome.attrs["notes"])
    corrected.save(tmp_path / "corrected.datablame")
    assert Study.open(tmp_path / "corrected.datablame", trust=True).metrics().equals(corrected.metrics())


@pytest.mark.parametrize("library", ["lightgbm", "xgboost"])
def test_a_booster_keeps_its_categories_and_gets_real_gaps(library):
    module = pytest.importorskip(library)
    build = {
        "lightgbm": lambda: module.LGBMRegressor(n_estimators=5, min_child_samples=5, verbose=-1),
        "xgboost": lambda: module.XGBRegressor(n_estimators=5, enable_categorical=True),
    }[library]
    train, test = (table.astype({"kind": "category"}) for table in tables())
    study = Study(build().fit(train.drop(columns="y"), train["y"]), train, test, label="y")
    outcome, _ = judged_and_corrected(study, **CHANGE)
    by_hand = build().fit(changed(train).drop(columns="y"), train["y"])
    np.testing.assert_allclose(outcome["predicted_after"], by_hand.predict(changed(test).drop(columns="y")), rtol=1e-5)


def test_settings_by_position_do_not_slide_onto_another_column():
    train, test = (table[[*NUMBERS, "y"]] for table in tables())
    model = HistGradientBoostingRegressor(max_iter=5, interaction_cst=[[0, 1]]).fit(train[NUMBERS], train["y"])
    outcome, _ = judged_and_corrected(Study(model, train, test, label="y"), drop_columns="a")
    by_hand = HistGradientBoostingRegressor(max_iter=5, interaction_cst=[[0]]).fit(train[["b", "c"]], train["y"])
    np.testing.assert_allclose(outcome["predicted_after"], by_hand.predict(test[["b", "c"]]))


def last_two(table):
    return table.iloc[:, 1:3]


def test_a_model_that_needs_every_cell_gets_the_usual_value_and_says_so():
    train, test = (table[[*NUMBERS, "y"]] for table in tables())
    model = make_pipeline(FunctionTransformer(last_two), LinearRegression()).fit(train[NUMBERS], train["y"])
    outcome, corrected = judged_and_corrected(
        Study(model, train, test, label="y"), drop_columns="c", missing={"b": -999}
    )
    by_hand = make_pipeline(SimpleImputer(strategy="median"), LinearRegression()).fit(changed(train)[["b"]], train["y"])
    np.testing.assert_allclose(outcome["predicted_after"], by_hand.predict(changed(test)[["b"]]))
    for said in (outcome.attrs["notes"], corrected.notices):
        assert "without 'c'" in str(said) and "marked in 'b'" in str(said)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("is_own", [False, True])
def test_an_arrays_columns_go_by_position(form, is_own, tmp_path):
    train, test = ((form(table[NUMBERS].to_numpy()), table["y"].to_numpy()) for table in tables())
    study = Study(Ridge().fit(*train) if is_own else None, train, test)
    outcome, _ = judged_and_corrected(study, drop_columns=0, missing={"x1": -999})
    assert outcome.attrs["gain"].after < outcome.attrs["gain"].before
    if form is np.asarray:
        study.export(tmp_path / "out.npz", drop_columns=[0], missing={1: -999})
        np.testing.assert_array_equal(np.load(tmp_path / "out.npz")["x"], changed(tables()[0])[["b", "c"]])


def test_a_word_marked_as_missing_leaves_a_column_of_numbers():
    train, test = tables()
    for table in (train, test):
        table["b"] = table["b"].astype(str).replace("-999.0", "not asked")
        table["c"] = table["c"].round()
    study = Study(None, train.assign(b=train["b"].mask(train.index % 3 == 0, "not asked")), test, label="y")
    outcome, _ = judged_and_corrected(study, missing={"b": "Not asked"})
    assert outcome.attrs["gain"].verdict == "better"


def test_the_export_and_the_report_have_the_change(tmp_path):
    for name, table in zip(("train", "test"), tables(), strict=True):
        table.to_csv(tmp_path / f"{name}.csv", index=False)
    study = Study(None, tmp_path / "train.csv", tmp_path / "test.csv", label="y")
    log = study.export(tmp_path / "out.csv", drop=[3], **CHANGE)
    expected = changed(tables()[0]).drop(index=3).reset_index(drop=True)
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "out.csv"), expected)
    assert "test data" in log.attrs["notes"][0]
    study.corrected(drop=[3], **CHANGE).export(tmp_path / "again.csv")
    assert (tmp_path / "again.csv").read_bytes() == (tmp_path / "out.csv").read_bytes()
    study.report(tmp_path / "report.html", missing={"b": -999})
    assert "Treated -999 as missing in" in (tmp_path / "report.html").read_text()


def test_a_ranking_has_still_seen_the_targets_once_their_columns_change():
    study = Study(None, *tables(), label="y")
    study.influence()
    assert study.corrected(drop_columns="a").what_if(drop=[0]).attrs["gain"].optimistic


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"drop_columns": ["kinds"]}, "no column 'kinds'; did you mean 'kind'"),
        ({"drop_columns": "y"}, "is the label column"),
        ({"drop_columns": [["a"]]}, "name of a column"),
        ({"drop_columns": [*NUMBERS, "kind"]}, "No feature would be left"),
        ({"missing": {"y": 0}}, "drop the rows"),
        ({"missing": ["b"]}, "maps columns"),
        ({"missing": {"b": [[0]]}}, "a value or a list"),
        ({"missing": {"b": 12345}}, "No cell of 'b' is 12345"),
    ],
)
def test_a_change_that_cannot_be_made_is_refused(change, message):
    study = Study(None, *tables(), label="y")
    for method in (study.what_if, study.corrected):
        with pytest.raises(OptionError, match=message):
            method(**change)
