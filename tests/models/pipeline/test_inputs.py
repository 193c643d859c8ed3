"""A model gets its features from a file as it got them in training."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import ColumnTransformer, make_column_transformer
from sklearn.ensemble import GradientBoostingClassifier, HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler, TargetEncoder
from sklearn.tree import DecisionTreeClassifier

from datablame import ModelError, OptionError, Study
from tests import examples


def table(values=("red", "green", "blue"), kind=2, rows=200):
    frame = examples.frames(kind, rows=rows)[0].rename(columns={"f0": "first one"})
    return frame.drop(columns="y").assign(c=np.array(values)[np.digitize(frame["f1"], [-0.5, 0.5])]), frame["y"]


def encoded(head, encoder=None):
    encoder = OneHotEncoder(handle_unknown="ignore") if encoder is None else encoder
    return make_pipeline(make_column_transformer((encoder, ["c"]), (StandardScaler(), ["first one", "f2"])), head)


def agrees(model, x, y, folder):
    x.assign(y=y).to_csv(folder / "rows.csv", index=False)
    study = Study(model, folder / "rows.csv", label="y")
    assert study.warnings == []
    np.testing.assert_allclose(study.predictions()["confidence"], model.predict_proba(x).max(axis=1), atol=1e-6)


@pytest.mark.parametrize(
    "values", [("None", "NA", "?"), ("01234", "20001", "90210"), ("True", "False", "True"), ("10%", "20%", "5%")]
)
def test_categories_that_look_like_something_else(values, tmp_path):
    x, y = table(values)
    y = y.map({0: "None", 1: "Mild"})
    agrees(encoded(LogisticRegression()).fit(x, y), x, y, tmp_path)


def test_categories_inside_another_estimator(tmp_path):
    x, y = table((" red", "?", "NA"))
    agrees(CalibratedClassifierCV(encoded(LogisticRegression())).fit(x, y), x, y, tmp_path)


@pytest.mark.parametrize("values", [("red", "green", "blue"), (30, 10, 20)])
@pytest.mark.parametrize(
    "model",
    [
        HistGradientBoostingClassifier(max_iter=9),
        lightgbm.LGBMClassifier(n_estimators=9, verbose=-1),
        xgboost.XGBClassifier(n_estimators=9, enable_categorical=True),
    ],
    ids=["scikit-learn", "LightGBM", "XGBoost"],
)
def test_native_categories_and_spaces_in_names(model, values, tmp_path):
    x, y = table(values)
    x = x.drop(columns="f1").astype({"c": "category"})
    agrees(model.fit(x, y), x, y, tmp_path)


def test_boosters_that_stopped_early_are_refitted_to_the_same_length():
    train, test = examples.problem(2, rows=200, tests=60)
    light = lightgbm.LGBMClassifier(verbose=-1).fit(*train, eval_set=[test], callbacks=[lightgbm.early_stopping(3)])
    extreme = xgboost.XGBClassifier(early_stopping_rounds=3).fit(*train, eval_set=[test], verbose=False)
    assert Study(light, train).warnings == Study(extreme, train).warnings == []


@pytest.mark.parametrize(
    "model",
    [encoded(Ridge(), TargetEncoder()), encoded(DecisionTreeClassifier(max_depth=6))],
    ids=["target encoder", "tree"],
)
def test_a_model_with_no_seed_raises_no_false_alarm(model):
    x, y = table(rows=300)
    np.random.seed(0)  # noqa: NPY002
    assert [Study(model.fit(x, y), (x, y)).warnings for _ in range(15)] == [[]] * 15


@pytest.mark.parametrize(
    "model",
    [GradientBoostingClassifier(subsample=0.8, random_state=0), xgboost.XGBClassifier(subsample=0.8)],
    ids=["scikit-learn", "XGBoost"],
)
def test_unseen_rows_are_noticed_through_the_noise_of_subsampling(model):
    (x, y), _ = examples.problem(2, rows=500, width=6)
    model.fit(x[:400], y[:400])
    assert Study(model, (x[:400][::-1], y[:400][::-1])).warnings == []
    assert "does not look fitted" in Study(model, (x, y)).warnings[0]


def test_columns_that_are_dropped_by_a_slice_may_be_absent():
    x, y = table()
    model = make_pipeline(
        ColumnTransformer([("keep", StandardScaler(), slice(0, 2)), ("rest", "drop", slice(2, 4))]),
        LogisticRegression(),
    )
    assert Study(model.fit(x, y), (x.iloc[:, :2], y)).warnings == []


def test_the_default_model_leaves_out_text_that_names_each_row_and_bins_can_be_saved(tmp_path):
    x, y = table()
    study = Study(None, (x.assign(customer=[f"C{row}" for row in x.index], band=pd.cut(x["f2"], 3)), y))
    study.save(tmp_path / "study")
    assert "'customer' has another text in nearly every row" in study.notices[0]
    pd.testing.assert_frame_equal(Study.open(tmp_path / "study").parameter_change(), study.parameter_change())


def test_values_in_place_of_a_column_name_are_refused():
    with pytest.raises(OptionError, match="name of a column"):
        Study(None, table(), weight=np.ones(200))


def calendar(frame):
    """Reads only what is typed as a date, as table encoders do."""
    dates = frame.select_dtypes(["datetime", "datetimetz"])
    parts = pd.DataFrame(0.0, frame.index, ["day", "hour"])
    for name in dates:
        parts += np.c_[dates[name].dt.day, dates[name].dt.hour]
    return parts


@pytest.mark.parametrize(
    ("encoder", "zone", "layout"),
    [
        (OneHotEncoder(handle_unknown="ignore"), None, None),
        (FunctionTransformer(calendar), None, None),
        (FunctionTransformer(calendar), None, "%d/%m/%Y %H:%M"),
        (FunctionTransformer(calendar), "Asia/Tokyo", None),
        (FunctionTransformer(calendar), "Europe/Paris", None),
    ],
)
def test_dates_reach_the_model_as_dates_and_dates_that_it_knows_as_text_stay_text(encoder, zone, layout, tmp_path):
    random = np.random.default_rng(0)
    moments = pd.date_range("2024-03-01 01:00", periods=12, freq="127h", tz=zone)
    x = pd.DataFrame(
        {"when": moments[random.integers(12, size=80)], "batch": random.choice(["2020-01-05", "2020-02-20"], 80)}
    )
    y = x["when"].dt.day + x["when"].dt.hour + 9.0 * (x["batch"] == "2020-01-05")
    encode = make_column_transformer((encoder, ["when"]), (OneHotEncoder(handle_unknown="ignore"), ["batch"]))
    model = make_pipeline(encode, Ridge()).fit(x, y)
    early = x[x["when"].dt.day <= 12].head(3)  # Their days could be months.
    for name, rows in (("train", x), ("test", early)):
        rows.assign(y=y).to_csv(tmp_path / f"{name}.csv", index=False, date_format=layout)
    study = Study(model, tmp_path / "train.csv", tmp_path / "test.csv", label="y")
    np.testing.assert_allclose(study.predictions()["predicted"], model.predict(early))
    assert study.warnings == []


def test_a_table_of_dates_reaches_a_model_that_knows_them_as_text():
    x = pd.DataFrame({"when": np.tile(["2020-01-05", "2020-02-20", "2020-03-21"], 10)})
    y = pd.Series(np.tile([1.0, 5.0, 2.0], 10))
    model = make_pipeline(OneHotEncoder(handle_unknown="ignore"), Ridge()).fit(x, y)
    study = Study(model, (x.astype("datetime64[s]"), y))
    np.testing.assert_allclose(study.predictions()["predicted"], model.predict(x))


@pytest.mark.parametrize("model", [xgboost.XGBClassifier(n_estimators=3), LogisticRegression()])
def test_numbers_that_were_read_as_text_are_refused_by_name(model):
    numbers = pd.DataFrame({"balance": np.arange(-20, 60) / 4, "age": np.arange(80) % 7})
    labels = (numbers["balance"] < 3).astype(int)
    written = [f"{-number} CR" if number < 0 else str(number) for number in numbers["balance"]]
    with pytest.raises(ModelError, match=r"'balance' has text such as '5\.0 CR'"):
        Study(model.fit(numbers, labels), numbers.assign(balance=written, y=labels), label="y").predictions()
