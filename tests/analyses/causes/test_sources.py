"""With no test file, a faulty source is told by the other sources; and a handful of rows is told from a group."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.metrics import mean_squared_error

from datablame import Study
from datablame.analyses.diagnoses.causes import sources
from datablame.analyses.diagnoses.rules import columns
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


def test_a_source_is_repaired_with_the_figures_of_its_card_which_says_who_did_not_judge():
    """Some of its labels are far off, so that on its own held-out rows the model is better with it."""
    table = vendors(classes=False)
    table["y"] += (table["vendor"] == "D") * (8 + 8 * table["a"])
    study = Study(None, table, label="y", ignore="vendor")
    card, repair = study.overview().loc["causes"], study.repair()
    assert card["gain"].rows + card["gain"].doubted == len(study.predictions())
    assert all(f"leaving out {card['gain'].doubted} test rows" in text for text in (card["summary"], repair.summary))
    assert repair.steps.loc["causes", ["state", "gain"]].tolist() == ["taken", pytest.approx(card["gain"].size)]
    assert "D" not in set(repair.data["vendor"])


def test_dropping_a_value_of_a_feature_is_only_offered():
    """No held-out row of that vendor judges, so none could show that the model has lost it."""
    table = vendors(classes=False)
    table["y"] += (table["vendor"] == "D") * (8 + 8 * table["a"])
    study = Study(None, table, label="y")
    offer = study.repair()
    assert offer.steps["state"]["causes"] == "offered" and "predicting rows with vendor = D?" in offer.summary
    assert "D" not in set(study.repair(take=["causes"]).data["vendor"])


def test_a_feature_that_moves_the_label_is_no_faulty_source():
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(4000, 3)), columns=list("abc"))
    table["record"] = np.where(random.random(4000) < 0.2, "yes", "no")
    table["y"] = table["a"] + 3 * (table["record"] == "yes") + random.logistic(size=4000) > 3
    for ignore, rules in ((None, []), ("record", ["record = yes"])):
        context = Study(None, table, label="y", ignore=ignore)._context
        assert [one.rule for one in sources.find(context, columns.of_study(context))] == rules


@pytest.mark.parametrize("kind", ["narrow", "codes", "borne out", "unit", "two units"])
def test_a_group_with_larger_numbers_is_in_another_unit_only_if_nothing_else_changes(kind):
    table, random = vendors(), np.random.default_rng(2)
    is_d, size = (table["vendor"] == "D").to_numpy(), random.normal(size=len(table))
    table["pay"] = np.exp(0.4 * size + 0.1 * random.normal(size=len(table)))
    table["years"] = np.exp(0.3 * (size + random.normal(size=len(table)) + 1.5 * is_d * (kind == "borne out")))
    if kind == "codes":
        table["pay"] = random.integers(3, 7, len(table)).astype(float)
    table.loc[is_d, "pay"] = 7.8 * table["pay"] ** (0.3 if kind == "narrow" else 1)
    table.loc[is_d, "years"] *= 12 if kind == "two units" else 1
    context = Study(None, table, label="y")._context
    rules = [one.rule for one in sources.find(context, columns.of_study(context)) if "another unit" in one.evidence]
    assert rules == (["vendor = D"] if "unit" in kind else [])


def test_a_cause_that_a_small_gain_confirms_is_repaired():
    train, test = planted.tables(classes=False, rows=6000, tests=6000)
    train.loc[:39, "c"] += 3.5 + train["c"].abs()[:40] - train["c"][:40]
    train.loc[:39, "y"] += 0.7
    study = planted.study(train, test)
    card = study.overview().loc["causes"]
    assert card["fault"] and card["gain"].is_slight and study.repair().steps["state"]["causes"] == "taken"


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
    assert "retraining. They lie far" in overview["summary"]["rows"]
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


def test_a_wild_row_that_a_wilder_one_hides_is_named_too():
    random = np.random.default_rng(0)
    x = random.normal(size=(400, 3))
    y = x.sum(axis=1) + 0.3 * random.normal(size=400)
    x[:2, 0], y[:2] = (25, 7), (-10, 0)
    study = Study(LinearRegression().fit(x[:300], y[:300]), (x[:300], y[:300]), (x[300:], y[300:]))
    assert study.cooks_distance()["cooks_distance"][1] < 0.5
    assert findings.find(study._context, "rows").rows == [0, 1]


def test_held_out_groups_show_a_group_with_unusual_values():
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(1500, 3)), columns=list("abc")).assign(site=np.arange(1500) // 100)
    table["y"] = 3 * table["a"] + table["b"] + random.normal(size=1500)
    table.loc[table["site"] == 3, "a"] += 32
    causes = Study(None, table, label="y", group="site").causes()
    assert causes["rule"][causes["confirmed"]].tolist() == ["site = 3"]
