"""The audit where nothing should be found."""

import numpy as np
import pandas as pd
import pytest
from sklearn.neighbors import KNeighborsRegressor

from datablame import Study
from tests import examples

TOO_LITTLE = "features say too little"


def shifted_classes(sizes, shift, seed):
    """Standard normal features, with each class's mean `shift` away from every other's."""
    labels = np.repeat(np.arange(len(sizes)), sizes)
    noise = np.random.default_rng(seed).normal(size=(len(labels), 4))
    return noise + shift / np.sqrt(2) * np.eye(4)[labels], labels


def uninformative(kind):
    random = np.random.default_rng(0)
    noise = random.normal(size=(100, 4))
    return {
        "noise": (noise, random.integers(2, size=100)),
        "much noise": (random.normal(size=(1000, 4)), random.integers(2, size=1000)),
        "constant column": (np.ones((100, 1)), np.array(["a", "b"] * 50)),
        "small class": shifted_classes([190, 10], 0.5, seed=0),
        "copied noise": (np.tile(noise[:40], (3, 1)), np.tile(random.integers(2, size=40), 3)),
        "numbers": (noise, np.where(random.random(100) < 0.75, 0, random.lognormal(size=100))),
    }[kind]


@pytest.mark.parametrize("kind", ["noise", "much noise", "constant column", "small class", "copied noise", "numbers"])
def test_features_that_say_little_condemn_no_label_and_the_result_says_so(kind):
    issues = Study(None, uninformative(kind)).label_issues()
    assert not issues["flagged"].any()
    assert issues["score"].mean() < 0.02
    assert issues.attrs["can_judge"] is False
    assert TOO_LITTLE in issues.attrs["summary"]
    assert issues.attrs["summary"] in issues.attrs["warnings"]
    assert issues.attrs["estimated_range"] == (0, len(issues))


def test_the_report_says_that_the_features_say_too_little(tmp_path):
    Study(None, uninformative("noise")).report(tmp_path / "report.html")
    assert TOO_LITTLE in (tmp_path / "report.html").read_text(encoding="utf-8").partition("<svg")[0]


def test_few_clean_labels_are_flagged_over_a_grid():
    grid = [(sizes, shift) for sizes in ([20, 20], [50, 50], [135, 15], [40, 40, 40]) for shift in (0.5, 1, 2)]
    shares = [
        Study(None, shifted_classes(sizes, shift, seed)).label_issues()["flagged"].mean()
        for seed, (sizes, shift) in enumerate(grid)
    ]
    assert np.mean(shares) < 0.02
    assert max(shares) <= 0.1


@pytest.mark.parametrize("shape", ["uniform", "exponential", "lognormal"])
def test_clean_labels_are_spared_when_the_features_are_far_from_normal(shape):
    random = np.random.default_rng(0)
    x = getattr(random, shape)(size=(100, 4))
    labels = 2 * (x[:, 0] - x[:, 0].mean()) / x[:, 0].std() + random.logistic(size=100) > 0
    assert Study(None, (x, labels)).label_issues()["flagged"].mean() <= 0.05


def test_a_column_of_two_values_that_mostly_predicts_the_class_does_not_condemn_the_exceptions():
    random = np.random.default_rng(0)
    x = np.c_[random.integers(2, size=300), random.normal(size=(300, 2))]
    labels = (random.random(300) < 0.2 + 0.6 * x[:, 0]).astype(int)
    issues = Study(None, (x, labels)).label_issues()
    assert issues["flagged"].mean() < 0.02
    assert "There may be many" in issues.attrs["summary"]


def test_numbers_that_are_mostly_zero_are_not_condemned_for_being_above_it():
    random = np.random.default_rng(0)
    x = random.normal(size=(300, 4))
    assert (
        Study(None, (x, np.maximum(2 * x[:, 0] + random.normal(size=300) - 1, 0))).label_issues()["flagged"].sum() <= 6
    )


def test_a_rush_hour_that_every_predictor_misses_is_not_condemned():
    random = np.random.default_rng(0)
    hour, is_workday = random.integers(24, size=500), random.random(500) < 0.7
    riders = 10 * hour + (200 + 300 * np.isin(hour, (8, 17))) * is_workday + random.normal(0, 20, 500)
    x = np.c_[hour, is_workday, random.normal(size=(500, 8))]
    assert Study(None, (x, riders)).label_issues()["flagged"].sum() <= 2


def test_rounded_measurements_are_not_excused_as_counts():
    random = np.random.default_rng(0)
    x = random.normal(size=(200, 2))
    y = np.exp(3 + 0.5 * x[:, 0] + random.normal(0, 0.02, 200)).round()
    y[:3] *= 2
    assert np.flatnonzero(Study(None, (x, y), task="regression").label_issues()["flagged"]).tolist() == [0, 1, 2]


def test_a_small_class_that_the_features_miss_is_spared_while_mistakes_in_the_others_are_flagged():
    x, truth = shifted_classes([150, 150], 6, seed=0)
    labels = truth.copy()
    labels[:10], labels[150:160], labels[10:20] = 1, 0, 2
    issues = Study(None, (x, labels)).label_issues()
    assert issues.index[issues["flagged"]].tolist() == [*range(10), *range(150, 160)]
    assert issues.attrs["can_judge"] is True
    assert issues.attrs["estimated_range"][0] <= 20 <= issues.attrs["estimated_range"][1]
    assert any("too little to judge the rows labelled 2" in note for note in issues.attrs["notes"])


def test_copying_every_row_changes_no_verdict():
    once = pd.read_csv(examples.SAMPLES / "concrete.csv").head(300)
    flagged = [
        Study(None, table, label=once.columns[-1]).label_issues()["flagged"].sum()
        for table in (once, pd.concat([once, once], ignore_index=True))
    ]
    assert flagged[1] <= 2 * flagged[0] + 2 <= 12


@pytest.mark.parametrize("copied", [[3], list(range(60))], ids=["one row", "every row"])
@pytest.mark.parametrize("grouped", [False, True])
def test_copies_of_a_wrong_number_do_not_vouch_for_it(copied, grouped):
    x = np.random.default_rng(0).normal(size=(60, 2))
    table = pd.DataFrame({"a": x[:, 0], "b": x[:, 1], "y": x.sum(axis=1) + 8 * (np.arange(60) == 3)})
    table = pd.concat([table, *[table.iloc[copied]] * 4], ignore_index=True)
    model = KNeighborsRegressor(1).fit(table[["a", "b"]], table["y"])
    roles = {"group": "batch"} if grouped else {"ignore": "batch"}
    issues = Study(model, table.assign(batch=np.arange(len(table)) // 2), label="y", **roles).label_issues()
    assert issues["flagged"].tolist() == (table["a"] == x[3, 0]).tolist()


def test_rows_that_are_identical_by_chance_outvote_a_wrong_one():
    random = np.random.default_rng(0)
    x, wrong = random.integers(3, size=(300, 2)), random.random(300) < 0.04
    assert Study(None, (x, (x.sum(axis=1) > 2) ^ wrong)).label_issues()["flagged"].tolist() == wrong.tolist()
