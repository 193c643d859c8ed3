"""Planted odd values are named, and values that only look odd are not."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.datasets
from sklearn import datasets

from datablame import Study
from datablame.analyses.overview import findings
from tests import examples


def people(rows=900):
    """Sound, with a count, a skewed amount, an amount that is often truly nothing, and a scale about zero."""
    random = np.random.default_rng(0)
    size = random.normal(size=rows)
    table = pd.DataFrame(
        {
            "height": (170 + 7 * size + random.normal(0, 4, rows)).round(1),
            "weight": (75 + 9 * size + random.normal(0, 5, rows)).round(1),
            "insulin": (15 + np.exp(4.3 + 0.4 * size + random.normal(0, 0.3, rows))).round(),
            "children": random.poisson(1.5, rows),
            "income": np.exp(random.normal(10, 1.2, rows)).round(),
            "rent": (random.gamma(4, 200, rows) + 150).round() * (random.random(rows) < 0.6),
            "mood": random.integers(-1, 2, rows),
            "born": random.integers(1930, 2005, rows),
        }
    )
    table["y"] = (table["weight"] + 0.5 * table["height"] + table["children"] + random.normal(0, 3, rows)).round(2)
    return table


def study_of(table, **options):
    return Study(None, table[:650], table[650:], label="y", **options)


def values_of(table, **options):
    return findings.find(study_of(table, **options)._context, "values")


def test_a_sound_table_is_clear():
    assert values_of(people()).state == "clear"


@pytest.mark.parametrize(
    ("column", "code"),
    [("weight", -200), ("weight", 0), ("height", 999), ("rent", -1), ("children", -9), ("children", 99)],
)
def test_a_code_is_named_and_proposed_as_missing(column, code):
    table = people()
    table.loc[::12, column] = code
    study = study_of(table)
    found = findings.find(study._context, "values")
    assert (found.state, found.columns, found.rows) == ("fault", [column], list(range(0, 650, 12)))
    assert found.lead.startswith(f"{code} in '{column}' looks like a code for missing")
    assert study.what_if(missing={column: code}).attrs["gain"] == found.gain


def test_a_remote_number_that_recurs_is_a_code_whatever_its_digits():
    table = people()
    table.loc[[3, 300], "mood"] = 666
    assert values_of(table).lead.startswith("666 in 'mood' looks like a code for missing (2 rows")


def test_zeros_go_with_a_plain_code_only_where_the_rows_belie_them():
    table = people()
    table.loc[::40, "height"] = 0
    table.loc[1::3, "insulin"] = 0
    assert set(values_of(table).columns) == {"height", "insulin"}


@pytest.mark.slow
def test_rows_with_a_code_are_not_reported_again():
    table = people()
    table.loc[:649:15, ["height", "weight"]] = -200
    study = study_of(table)
    overview = study.overview()
    assert overview.index[0] == "values" and overview.loc["values", "gain"].is_real
    assert not overview.loc[["causes", "labels"], "found"].any()


@pytest.mark.parametrize(("bound", "word"), [("upper", "capped"), ("lower", "floored")])
def test_a_limit_is_a_fault_in_the_label_alone(bound, word):
    table = people()
    limits = table[["y", "weight"]].quantile(0.93 if bound == "upper" else 0.07).round()
    found = values_of(table.assign(y=table["y"].clip(**{bound: limits["y"]})))
    assert found.state == "fault" and found.lead.startswith(f"The label is {word} at {limits['y']:.0f}")
    found = values_of(table.assign(weight=table["weight"].clip(**{bound: limits["weight"]})))
    assert (found.state, found.columns, found.proposals) == ("observation", ["weight"], [])


def test_rows_whose_label_is_a_code_are_dropped():
    table = people()
    table.loc[:649:20, "y"] = -999
    study = study_of(table)
    found = findings.find(study._context, "values")
    assert found.gain.is_real and found.gain == study.what_if(drop={"y": -999}).attrs["gain"]


def test_an_absurd_value_is_only_noted_unless_it_does_harm():
    table = people()
    table.loc[5, "born"] = 2207
    found = values_of(table)
    assert (found.state, found.rows) == ("observation", [5]) and "2207 in 'born'" in found.summary
    table.loc[9, "weight"] = 7500
    assert values_of(table).state == "fault"


def test_durations_are_numbers_of_days():
    table = people()
    timed = table.assign(insulin=pd.to_timedelta(table["insulin"], "D"))
    assert values_of(timed).state == "clear"
    np.testing.assert_allclose(study_of(timed).predictions()["loss"], study_of(table).predictions()["loss"])
    timed.loc[::30, "insulin"] = pd.Timedelta(days=-999)
    found = values_of(timed)
    assert found.lead.startswith("-999 days") and found.gain is not None


def test_a_date_far_from_the_others_is_a_code():
    table = people().assign(seen=pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(900) % 300, "D"))
    table.loc[::30, "seen"] = pd.Timestamp("1900-01-01")
    for cells in (table["seen"], table["seen"].astype(str)):
        found = values_of(table.assign(seen=cells))
        assert found.lead.startswith("1900-01-01 in 'seen'") and found.gain is not None


@pytest.mark.parametrize(("column", "factor"), [("height", 0.01), ("height", 1 / 2.54), ("weight", 1000)])
def test_a_second_unit_is_found(column, factor):
    table = people()
    table.loc[::9, column] *= factor
    found = values_of(table)
    assert (found.state, found.rows) == ("fault", list(range(0, 650, 9)))
    assert f"{max(factor, 1 / factor):,.4g} times too" in found.summary


def test_numbers_written_as_text_are_found():
    table = people()
    found = values_of(table.assign(weight=table["weight"].astype(str).mask(table.index % 5 == 0, "not asked")))
    assert found.columns == ["weight"] and found.gain.is_real
    found = values_of(table.assign(weight=table["weight"].round().astype(str) + " kg"))
    assert found.state == "fault" and "make it text" in found.summary and not found.proposals


def test_gaps_that_tell_the_label_raise_a_question():
    table = people()
    table["y"] = np.where(table["y"] > table["y"].quantile(0.7), "ill", "well")
    assert values_of(table.assign(income=table["income"].mask(table.index % 4 == 0))).state == "clear"
    found = values_of(table.assign(income=table["income"].mask((table["y"] == "ill") & (table.index % 5 > 0))))
    assert found.state == "fault" and "100% of the rows where it is empty are 'ill'" in found.summary
    assert "'income'" in found.proposals[0].question


def test_an_arrays_column_is_named_by_its_position():
    table = people()
    table.loc[::12, "weight"] = -999
    found = findings.find(Study(None, (table.drop(columns="y").to_numpy(), table["y"].to_numpy()))._context, "values")
    assert found.columns == [1] and found.gain.is_real


REAL = {
    "iris": lambda: (datasets.load_iris(as_frame=True).frame, "target"),
    "wine": lambda: (datasets.load_wine(as_frame=True).frame, "target"),
    "cancer": lambda: (datasets.load_breast_cancer(as_frame=True).frame, "target"),
    "diabetes": lambda: (datasets.load_diabetes(as_frame=True, scaled=False).frame, "target"),
    "election": lambda: (statsmodels.datasets.anes96.load_pandas().data, "vote"),
    "concrete": lambda: (examples.SAMPLES / "concrete.csv", "compressive_strength"),
    "penguins": lambda: (examples.SAMPLES / "penguins.csv", "species"),
    "wages": lambda: (examples.SAMPLES / "wages_train.csv.gz", "income"),
}


@pytest.mark.parametrize("name", REAL)
def test_sound_real_tables_have_no_fault(name):
    table, label = REAL[name]()
    assert findings.find(Study(None, table, label=label)._context, "values").state in ("clear", "observation")
