"""What each column is worth and how it drifts, against fits and counts by hand."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from datablame import Study
from datablame.analyses.columns import reliance
from datablame.analyses.columns.histogram import histogram
from datablame.context import measures
from tests import examples


def test_shuffling_a_wide_array_singles_out_the_columns_that_matter(monkeypatch):
    random = np.random.default_rng(0)
    x = random.normal(size=(1600, 600))
    y = 3 * x[:, 17] + 2 * x[:, 444]
    context = Study(LinearRegression().fit(x[:800], y[:800]), (x[:800], y[:800]), (x[800:], y[800:]))._context
    metric, calls, predict = measures.judging_metric(context, None), [], LinearRegression.predict
    monkeypatch.setattr(LinearRegression, "predict", lambda *given: calls.append(1) or predict(*given))
    losses = reliance.losses(context, metric)
    # Shuffling a column adds twice its term's variance to the squared error.
    assert losses.nlargest(2).to_dict() == pytest.approx({17: 18, 444: 8}, rel=0.2)
    assert len(calls) < 150 and losses.isna().sum() > 400


def tables():
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(50, 5, (900, 4)).round(2), columns=["needed", "twin", "noise", "moves"])
    table["other twin"] = table["twin"] + random.normal(0, 0.5, 900)
    table["y"] = table["needed"] + table["twin"] + table["other twin"] + random.normal(0, 1, 900)
    table.loc[::10, "noise"] = -999
    table.loc[600:, "moves"] += 5
    return table[:600], table[600:]


def test_each_column_has_its_worth_its_drift_and_its_odd_values():
    train, test = tables()
    features = list(train.columns[:-1])
    study = Study(LinearRegression().fit(train[features], train["y"]), train, test, label="y")
    found, half = study.columns(), test.iloc[study._context.selection_targets]

    def error(names):
        return np.mean((LinearRegression().fit(train[names], train["y"]).predict(half[names]) - half["y"]) ** 2)

    by_hand = {name: error([one for one in features if one != name]) - error(features) for name in features}
    assert found["without"].to_dict() == pytest.approx(by_hand, abs=1e-6)
    assert found.index[0] == "needed" and found.attrs["summary"].startswith("'needed' matters most")
    assert found.loc["twin", "shuffled"] > 20 * found.loc["twin", "without"]
    # Two normal distributions that are one standard deviation apart differ by 0.38.
    assert found.index[found["drifts"]].tolist() == ["moves"] and found["drift"].max() == pytest.approx(0.38, abs=0.07)
    assert found.loc["noise", "odd_values"] == [-999] and found.loc["noise", "odd_rows"] == list(range(0, 600, 10))


def test_the_rows_that_judge_dropping_a_column_have_no_say_in_its_figures():
    train, test = tables()
    study = Study(None, train, test, label="y")
    found, gain = study.columns(), study.what_if(drop_columns="noise").attrs["gain"]
    judges = np.delete(np.arange(len(test)), study._context.selection_targets)
    assert gain.rows == len(judges) and not gain.optimistic
    test = test.copy()
    test.iloc[judges, test.columns.get_loc("y")] += 100
    figures = ["without", "shuffled"]
    pd.testing.assert_frame_equal(
        Study(None, train, test, label="y").columns().loc[found.index, figures], found[figures]
    )


def test_a_column_of_texts_counts_as_one():
    table = examples.texts()
    found = Study(None, table.assign(length=np.arange(len(table)) % 7), label="label").columns(retrain=False)
    assert found["kind"].to_dict() == {"text": "free text", "length": "numbers"} and found["without"].isna().all()
    assert found.loc["text", "shuffled"] > 0.1


def test_a_histogram_counts_each_row_once_and_sets_odd_values_apart():
    train, test = tables()
    found = histogram(Study(None, train, test, label="y")._context, "noise", [-999])
    assert found.table[["share", "test_share"]].sum().tolist() == pytest.approx([1, 1])
    assert found.table.iloc[0][["name", "share", "is_odd"]].tolist() == ["-999", 0.1, True]
    bar, after = found.table["name"].iloc[8:10].items()
    is_inside = train["noise"].between(float(bar[1][:-1]), float(after[1][:-1]), "left")
    assert is_inside.any() and (found.bars == bar[0]).tolist() == is_inside.tolist()


def test_dates_that_can_be_read_in_two_ways_are_described_as_the_categories_that_the_model_takes():
    table = pd.DataFrame(
        {"month": [f"01/{1 + row % 12:02}/2024" for row in range(120)], "y": np.arange(120) % 12 * 1.5}
    )
    model = make_pipeline(OneHotEncoder(), LinearRegression()).fit(table[["month"]][:84], table["y"][:84])
    assert Study(model, table[:84], table[84:], "y").columns().index.tolist() == ["month"]
