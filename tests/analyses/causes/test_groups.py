import numpy as np
import pytest
from sklearn.metrics import log_loss, roc_auc_score

from datablame import Study
from datablame.jobs.requests import GroupInfluenceRequest
from tests import planted


def test_several_columns_with_intervals_flags_and_a_metric():
    train, test, group = planted.flipped(rows=600)
    study = planted.study(train, test)
    groups = study.group_influence(by=["source", "region"])
    assert groups.index[0] == ("C", "south") and groups.attrs["stand_out"] == [("C", "south")]
    assert groups["high"].iloc[0] < 0 and groups["retrained"].between(groups["low"], groups["high"]).all()
    assert groups["flagged"].iloc[0] == study.label_issues()["flagged"][group].mean()

    def auc(rows):
        return roc_auc_score(test["y"], planted.fit(rows).decision_function(test[planted.FEATURES]))

    by_auc = study.group_influence(group, targets=test.index, measure="auc")
    assert by_auc["retrained"].iloc[0] == pytest.approx(auc(train) - auc(train.drop(group)), abs=1e-5)


def test_a_group_that_widens_a_gap_is_harmful_whichever_slice_comes_first():
    train, test = planted.tables(rows=600)
    train.loc[(train["source"] == "C") & (train["a"] > 0), "y"] = 0
    context = planted.study(train, test)._context
    slices, half = [test.index[test["y"] == label] for label in (1, 0)], test.iloc[context.selection_targets]

    def gap(rows):
        model, sides = planted.fit(rows), [side for _, side in half.groupby("y")]
        losses = [log_loss(side["y"], model.predict_proba(side[planted.FEATURES]), labels=[0, 1]) for side in sides]
        return abs(losses[0] - losses[1])

    for first, second in (slices, slices[::-1]):
        groups = GroupInfluenceRequest(by="source", targets=first, against=second).run(context)
        worst = groups.table.iloc[0]
        assert worst.name == "C" and groups.has_finding and worst["additive"] < 0 and worst["newton"] < 0
        assert worst["retrained"] == pytest.approx(gap(train[train["source"] != "C"]) - gap(train), abs=1e-4)
    assert context.seen_targets().sum() == len(half)


def test_a_summary_that_finds_nothing_speaks_of_the_gap_that_was_asked_about():
    train, test = planted.tables(rows=200, tests=200)
    first, second = test.index[::2], test.index[1::2]
    request = GroupInfluenceRequest(by="source", targets=first, against=second)
    groups = request.run(planted.study(train, test)._context)
    assert not groups.has_finding and "widens the gap" in groups.summary


def test_quantities_and_dates_are_cut_into_tenths_and_codes_are_not():
    train, test = planted.tables(rows=400, tests=20)
    train["b"] = np.arange(400) % 80
    train["annotator"] = np.arange(400) % 60
    train["day"] = np.datetime_as_string(np.datetime64("2025-01-01") + np.arange(400) % 100)
    study = planted.study(train, test)
    names = {name: set(study.group_influence(by=name, retrain=False).index) for name in ("b", "annotator", "day")}
    assert "(7.9, 15.8]" in names["b"] and "2025-01-01 to 2025-01-10" in names["day"] and len(names["annotator"]) == 60


def test_without_a_test_set_the_careless_annotator_comes_first():
    train, _ = planted.tables(rows=1500, tests=0)
    is_careless = (train["region"] == "west") & (np.random.default_rng(1).random(1500) < 0.45)
    train["y"] ^= is_careless
    groups = Study(None, train, label="y", ignore=["source", "region"]).group_influence(by="region")
    assert groups.index[0] == "west" and groups["flagged"].iloc[0] > 2 * groups["flagged"].iloc[1:].max()
    assert any("no trusted test set" in warning for warning in groups.attrs["warnings"])


def test_a_row_without_weight_has_no_say_in_a_default_models_penalty():
    train, test = planted.tables(rows=200, tests=100)
    train["weight"] = np.arange(200) >= 5
    study = Study(None, train.astype({"weight": float}), test, label="y", weight="weight", ignore=["source", "region"])
    assert study.group_influence(range(5))["retrained"].iloc[0] == pytest.approx(0, abs=2e-4)
