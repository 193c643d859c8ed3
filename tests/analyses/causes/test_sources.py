"""With no test file, a faulty source is told by the other sources; and a handful of rows is told from a group."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.metrics import mean_squared_error

from datablame import Study
from datablame.analyses.overview import findings
from tests import examples, planted


def vendors(classes=True):
    table = planted.tables(classes=classes, rows=1500, tests=0)[0].drop(columns=["source", "region"])
    return table.assign(vendor=np.random.default_rng(1).choice(list("ABCDE"), len(table)))


@pytest.mark.parametrize("ignore", [None, "vendor"])
@pytest.mark.parametrize("fault", ["flipped", "unit", "none"])
def test_a_source_is_judged_by_the_others(fault, ignore):
    table = vendors(classes=fault != "unit")
    is_d = table["vendor"] == "D"
    if fault == "flipped":
        table.loc[is_d, "y"] = 1 - table["y"]
    elif fault == "unit":
        table.loc[is_d, "a"] *= 100
    causes = Study(None, table, label="y", ignore=ignore).causes()
    assert causes["rule"][causes["confirmed"]].tolist() == ([] if fault == "none" else ["vendor = D"])


def test_a_real_kind_of_row_is_no_faulty_source():
    table = pd.read_csv(examples.SAMPLES / "penguins.csv")
    assert Study(None, table, label="body_mass_g").causes().attrs["summary"].startswith("No cause")


def test_three_rows_that_bend_the_model_are_named_and_no_group_is_blamed():
    train, test = planted.tables(classes=False, rows=400, tests=400)
    train.loc[[5, 50, 300], ["a", "y"]] = [[14, -10], [12, -15], [-13, 20]]
    overview = planted.study(train, test).overview()
    errors = [
        mean_squared_error(test["y"], planted.fit(rows).predict(test[planted.FEATURES]))
        for rows in (train, train.drop([5, 50, 300]))
    ]
    assert overview.index[0] == "rows" and sorted(overview["rows"]["rows"]) == [5, 50, 300]
    assert overview["cost"]["rows"] == pytest.approx(errors[0] - errors[1]) and not overview["found"]["causes"]
    assert f"from {errors[1] ** 0.5:.3g} to {errors[0] ** 0.5:.3g}" in overview.attrs["summary"]
    assert planted.study(train, test).repair().steps["state"]["rows"] == "taken"


def test_a_sound_row_is_not_blamed_for_the_wild_one_beside_it():
    """Three rows alone share a kind, so the wild one drags the fit away from the others. No test row can tell."""
    table = pd.DataFrame({"a": np.random.default_rng(0).normal(size=120), "rare": 0.0})
    table["y"] = table["a"] + np.random.default_rng(1).normal(0, 0.1, 120)
    table.loc[[5, 6, 7], ["a", "rare", "y"]] = [[0, 1, 9], [0, 1, 0], [0, 1, 0]]
    model = LinearRegression().fit(table[["a", "rare"]][:100], table["y"][:100])
    study = Study(model, table[:100], table[100:], "y")
    assert (study.cooks_distance()["cooks_distance"][[5, 6, 7]] > 1).all()
    finding = findings.find(study._context, "rows")
    assert (finding.state, finding.rows) == ("fault", [5])
