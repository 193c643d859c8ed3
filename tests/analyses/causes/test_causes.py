"""Causes against planted groups, and their figures against scikit-learn's own refits."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score

from datablame import OptionError, Study, UnavailableError
from tests import planted


@pytest.mark.parametrize("measure", ["loss", "auc"])
def test_a_flipped_group_is_named_and_its_figure_is_a_real_refit(measure):
    train, test, group = planted.flipped()
    if measure == "auc":  # Flips spread evenly over the features leave the order as it is.
        train, test = planted.tables(tests=2000)
        group = train.index[(train["source"] == "C") & (train["c"] > 0)]
        train.loc[group, "y"] = 0
    causes = planted.study(train, test).causes(measure=measure)
    first, judging = causes.iloc[0], test.loc[causes.attrs["evaluation_targets"]]

    def badness(rows):
        chances = planted.fit(rows).predict_proba(judging[planted.FEATURES])[:, 1]
        return log_loss(judging["y"], chances) if measure == "loss" else -roc_auc_score(judging["y"], chances)

    assert causes["confirmed"].tolist().count(True) == 1 and first["confirmed"]
    assert planted.jaccard(first["rows"], group) > 0.6
    assert first["retrained"] == pytest.approx(badness(train.drop(first["rows"])) - badness(train), rel=1e-4)
    assert first["low"] < first["retrained"] < first["high"] < 0
    assert first["estimated"] == pytest.approx(first["retrained"], rel=0.4)
    assert len(judging) == len(test)
    if measure == "loss":
        assert causes.attrs["summary"].startswith(f"The {len(group)} rows with source = C and region = south raise")


def test_nearly_a_whole_class_is_not_blamed_though_an_underfitted_model_gains_without_it():
    random = np.random.default_rng(9)
    y = (random.random(1200) < np.repeat([0.33, 0.25], [800, 400])) * 1
    table = pd.DataFrame({"a": random.normal(size=1200) + y, "leak": 2 * y + random.normal(0, 0.05, 1200), "y": y})
    model = lightgbm.LGBMClassifier(n_estimators=15, verbose=-1).fit(table[:800].drop(columns="y"), y[:800])
    study = Study(model, table[:800], table[800:], label="y")
    assert not study.causes()["confirmed"].any() and len(study.repair().data) == 800


def test_a_group_whose_planted_labels_make_up_most_of_a_class_is_blamed():
    train, test = planted.tables()
    for table in (train, test):
        table["y"] *= table["a"] > 1.5
    group = train.index[train["source"] == "C"]
    train.loc[group, "y"] = 1
    first = planted.study(train, test).causes().iloc[0]
    assert len(group) > 0.7 * train["y"].sum() and first["confirmed"] and first["rule"] == "source = C"


def test_the_confirming_half_has_no_say_in_the_rules():
    train, test, _ = planted.flipped()
    study = planted.study(train, test)
    before, spoiled, judging = study.causes(), test.copy(), test.index.delete(study._context.selection_targets)
    spoiled.loc[judging, planted.FEATURES] *= -1  # There the planted labels are now the right ones.
    after = planted.study(train, spoiled).causes()
    assert after["rule"][0] == before["rule"][0] and not after["confirmed"].any()


def test_two_faults_are_two_causes_with_dates_as_a_range():
    train, test = planted.tables(classes=False)
    days = pd.Timestamp("2025-01-01") + pd.to_timedelta(np.arange(len(train)) % 100, "D")
    train["day"] = days.strftime("%d %b %Y")
    train.loc[days >= "2025-04-03", "y"] += 9
    train.loc[(train["source"] == "A") & (train["region"] == "east"), "y"] += 7
    causes = planted.study(train, test).causes()
    assert set(causes["rule"][causes["confirmed"]]) == {"day ≥ 2025-04-03", "source = A and region = east"}


def test_a_wrong_unit_is_named_even_where_it_does_no_harm():
    train, test = planted.tables(classes=False)
    for table in (train, test):
        table["a"] += 10
    group = train.index[(train["source"] == "B") & (train["region"] == "west")]
    train.loc[group, "a"] *= 1000
    linear = planted.study(train, test).causes().iloc[0]
    boosted = planted.study(train, test, lightgbm.LGBMRegressor(n_estimators=20, verbose=-1)).causes().iloc[0]
    assert linear["rule"] == boosted["rule"] == "source = B and region = west"
    assert linear["confirmed"] and not boosted["confirmed"] and "rare among the test rows" in boosted["summary"]


def test_a_word_is_a_condition():
    random = np.random.default_rng(0)
    labels = random.integers(2, size=900)
    tones = [["awful", "poor", "dull"], ["great", "lovely", "fine"]]
    filler = [f"word{number}" for number in range(60)]
    texts = [" ".join([*random.choice(tones[label], 2), *random.choice(filler, 6)]) for label in labels]
    table = pd.DataFrame({"review": texts, "y": labels})
    table.loc[::12, "review"] += " refund"
    train, test = table[:500].copy(), table[500:]
    train.loc[::12, "y"] = 1 - train["y"]
    causes = Study(None, train, test, label="y").causes()
    assert causes["rule"][0] == "review has the word “refund”" and causes["confirmed"][0]


def test_a_cluster_of_vectors_is_a_condition_shown_by_examples():
    random = np.random.default_rng(0)
    blobs = random.integers(8, size=800)
    vectors = 3 * random.normal(size=(8, 220))[blobs] + random.normal(size=(800, 220))
    labels = blobs % 2
    spoiled = np.where(blobs[:500] == 3, 0, labels[:500])
    model = LogisticRegression(C=0.01).fit(vectors[:500], spoiled)
    first = Study(model, (vectors[:500], spoiled), (vectors[500:], labels[500:])).causes().iloc[0]
    examples = [int(row) for row in first["rule"].removeprefix("row is like training rows ").split(", ")]
    assert first["rows"] == np.flatnonzero(blobs[:500] == 3).tolist() and set(blobs[examples]) == {3}


@pytest.mark.parametrize("case", ["clean", "noise", "recall", "class weights"])
def test_nothing_is_confirmed_where_nothing_is_wrong(case):
    train, test = planted.tables(seed=1)
    model = LogisticRegression(class_weight="balanced" if case == "class weights" else None)
    for table in (train, test):
        if case == "noise":
            table["y"] = np.random.default_rng(len(table) + table.index[0]).permutation(table["y"])
        elif case != "clean":  # With a rare class, dropping rows of either one moves the threshold.
            table["y"] *= np.arange(len(table)) % 3 == 0
    causes = planted.study(train, test, model, metric="recall" if case == "recall" else "loss").causes()
    assert not causes["confirmed"].any() and causes.attrs["summary"].startswith("No cause was found")


def test_estimates_alone_are_never_confirmed():
    train, test, group = planted.flipped()
    first = planted.study(train, test).causes(k=1, retrain=False).iloc[0]
    assert first["rows"] == group.tolist() and first["estimated"] < 0
    assert not first["confirmed"] and np.isnan(first["retrained"])


def test_a_column_that_the_model_does_not_use_is_part_of_the_cache_key():
    train, test, _ = planted.flipped()
    planted.study(train, test).causes(retrain=False)
    renamed = planted.study(train.replace({"source": {"C": "Z"}}), test).causes(retrain=False)
    assert renamed["rule"][0] == "source = Z and region = south"


def test_what_cannot_be_asked_is_refused_with_its_reason():
    train, test = planted.tables(rows=60, tests=60)
    study = planted.study(train, test)
    with pytest.raises(OptionError, match="number of rules"):
        study.causes(k=0)
    with pytest.raises(OptionError, match="neither good nor bad"):
        study.causes(measure="positive_rate")
    with pytest.raises(UnavailableError, match="too few"):
        study.causes(targets=test.index[:3])
    with pytest.raises(UnavailableError, match="refit=True"):
        planted.study(train, None).causes()
