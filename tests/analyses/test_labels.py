import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import average_precision_score
from sklearn.model_selection import cross_val_predict
from sklearn.tree import DecisionTreeClassifier

from datablame import Study
from datablame.analyses.diagnoses.labels import predictors, ridge
from datablame.analyses.diagnoses.labels.predictors import Sample
from tests import examples
from tests.oracles.refits import usual_loss


def blobs(rows=300, classes=3, gap=4.0, seed=0):
    random = np.random.default_rng(seed)
    y = random.integers(classes, size=rows)
    return random.normal(size=(rows, 5)) + gap * np.eye(5)[y], y


@pytest.mark.parametrize("share", [0, 0.1, 0.2])
def test_planted_errors_are_flagged_counted_and_mended(share):
    x, truth = blobs()
    wrong = np.random.default_rng(1).random(len(x)) < share
    issues = Study(None, (x, np.where(wrong, (truth + 1) % 3, truth))).label_issues()
    assert issues.index.tolist() == list(range(300))
    assert (issues["flagged"] != wrong).sum() <= 6
    assert (issues["suggested"] != truth).sum() <= 6
    assert issues.attrs["estimated_wrong"] == pytest.approx(wrong.sum(), abs=6)
    assert issues["reason"][issues["flagged"]].str.contains("never saw this row").all()


def test_a_small_overlapping_class_is_not_flagged_wholesale():
    y = np.repeat([0, 1], [190, 10])
    x = np.random.default_rng(0).normal(size=(200, 2)) + y[:, None]
    assert Study(None, (x, y)).label_issues()["flagged"][190:].sum() <= 3


def test_one_shifted_target_on_a_line_ranks_first():
    x = np.linspace(0, 1, 20)[:, None]
    y = 2 * x[:, 0] + np.random.default_rng(0).normal(0, 0.05, 20) + 3 * (np.arange(20) == 7)
    study = Study(Ridge(1e-6).fit(x, y), (x, y))
    issues = study.label_issues()
    assert study.self_influence().top(1).index.tolist() == issues.index[issues["flagged"]].tolist() == [7]
    assert issues["suggested"][7] == pytest.approx(2 * x[7, 0], abs=0.15)


def test_a_skewed_target_is_judged_on_a_log_scale():
    random = np.random.default_rng(0)
    x = random.normal(size=(400, 3))
    y = np.exp(8 + x.sum(axis=1) + random.normal(0, 0.1, 400)) / np.where(np.arange(400) < 10, 10, 1)
    issues = Study(None, (x, y)).label_issues()
    assert set(issues["score"].nlargest(10).index) == set(range(10))
    assert "log scale" in issues.attrs["notes"][0]


def test_a_customers_rows_do_not_vouch_for_each_other():
    random, (x, truth) = np.random.default_rng(0), blobs(120, 2, 3.0)
    wrong = random.random(120) < 0.15
    frame = pd.DataFrame(np.repeat(np.c_[x, random.normal(size=(120, 10))], 5, 0) + random.normal(0, 0.05, (600, 15)))
    frame = frame.assign(y=np.repeat(truth ^ wrong, 5), customer=np.repeat(np.arange(120), 5))
    grouped, plain = (
        Study(None, frame, label="y", **role).label_issues() for role in ({"group": "customer"}, {"ignore": "customer"})
    )
    wrong = np.repeat(wrong, 5)
    assert grouped["flagged"][wrong].mean() > 0.7 > 0.3 > plain["flagged"][wrong].mean()
    assert average_precision_score(wrong, grouped["score"]) > 0.8


@pytest.mark.parametrize("size", [1, 4])
def test_no_prediction_of_a_row_depends_on_its_label(size):
    x, y = blobs(120)
    sample = Sample(x.astype(np.float32), groups=np.arange(120) // size, train_positions=np.arange(120), seed=0)
    labels, changed = np.eye(3)[y], np.eye(3)[np.where(np.arange(120) < size, (y + 1) % 3, y)]
    for predict in (
        ridge.linear(sample),
        ridge.kernel(sample, 1.0),
        predictors.mean_label(predictors.neighbours(sample)[0], 10),
        predictors.forest(sample, DecisionTreeClassifier(max_features="sqrt"), y),
    ):
        # The label's only ways in are the choice of penalty and the overall mean.
        np.testing.assert_allclose(predict(labels, np.ones(120))[0], predict(changed, np.ones(120))[0], atol=0.1)


def test_harm_follows_real_refits_with_the_label_changed():
    (x, y), test = examples.problem(2, rows=150, tests=80)
    model = LogisticRegression(tol=1e-10).fit(x, y)
    study = Study(model, (x, y), test)
    chosen = [part[study._context.selection_targets] for part in test]
    real = [
        (
            usual_loss(model, *chosen)
            - usual_loss(LogisticRegression(tol=1e-10).fit(x, y ^ (np.arange(150) == row)), *chosen)
        ).mean()
        for row in range(30)
    ]
    assert np.corrcoef(real, study.label_issues()["harm"][:30])[0, 1] > 0.95


def test_conflicting_copies_and_copies_in_the_test_data_are_reported():
    train, test = examples.frames(2)
    train.loc[50], train.loc[51], train.loc[52] = train.loc[3], test.loc[2], train.loc[4]
    train.loc[50, "y"] = 1 - train.loc[3, "y"]
    found = Study(None, train, test, label="y").duplicates()
    assert found.index[found["conflict"]].tolist() == [3, 50]
    assert found["test_row"].dropna().to_dict() == {51: 2}
    assert len(found) == 3


@pytest.mark.parametrize("seed", range(3))
def test_cleaning_random_labels_claims_no_gain(seed):
    random = np.random.default_rng(seed)
    train, test = ((random.normal(size=(100, 4)), random.integers(2, size=100)) for _ in range(2))
    study = Study(None, train, test)
    assert study.what_if(drop=study.label_issues()["score"].nlargest(25).index).attrs["gain"].verdict != "better"


def test_dropping_what_harms_the_test_set_is_judged_on_other_rows_or_called_optimistic():
    random = np.random.default_rng(0)
    train, test = ((random.normal(size=(200, 40)), random.integers(2, size=200)) for _ in range(2))
    model = LogisticRegression().fit(*train)
    study = Study(model, train, test)
    gain = study.what_if(drop=study.influence(targets=range(100)).harmful(20).index).attrs["gain"]
    assert (gain.optimistic, gain.verdict != "better", gain.rows <= 100) == (False, True, True)
    assert study.what_if(drop=study.influence().harmful(20).index).attrs["gain"].verdict == "optimistic"


@pytest.mark.parametrize("rows", [15, 50])
def test_a_small_clean_table_of_numbers_raises_few_alarms(rows):
    assert (
        sum(
            Study(None, examples.problem("numbers", rows, seed=seed)[0]).label_issues()["flagged"].sum()
            for seed in range(4)
        )
        <= 2
    )


def test_the_rounded_search_finds_the_nearest_rows_far_from_the_origin_and_beside_an_outlier():
    points = np.random.default_rng(0).normal(1000, 1, size=(700, 6)).astype(np.float32)
    points[0] = 1e15
    distances, indices = predictors.smallest(predictors.squared_distances_to(points[:512])(points[512:]), 20)
    exact = cdist(points[512:], points[:512])
    np.testing.assert_allclose(distances, np.sort(exact)[:, :20], rtol=1e-3)
    np.testing.assert_allclose(np.take_along_axis(exact, indices, axis=1), distances, rtol=1e-3)


def test_a_search_by_cells_finds_nearly_all_the_true_neighbours(monkeypatch):
    x = blobs(1500)[0].astype(np.float32)
    monkeypatch.setattr(predictors, "_MOST_DISTANCES", 0)
    monkeypatch.setattr(predictors, "_FEWEST_CANDIDATES", 300)
    found = predictors.neighbours(Sample(x, groups=np.arange(1500), train_positions=np.arange(1500), seed=0))[0]
    exact = np.argsort(cdist(x, x))[:, 1:11]
    assert np.mean([np.isin(true, own[:10]).mean() for true, own in zip(exact, found, strict=True)]) > 0.95


def test_a_kernel_ridge_left_out_in_closed_form_matches_refits(monkeypatch):
    monkeypatch.setattr(ridge, "_PENALTIES", np.array([0.5]))
    x = blobs(60)[0]
    y, squares = np.sin(x[:, :1]), cdist(x, x, "sqeuclidean")
    sample = Sample(x.astype(np.float32) + 10, groups=np.arange(60), train_positions=np.arange(60), seed=0)
    features = np.linalg.cholesky(np.exp(-squares / squares.mean()) + 1e-9 * np.eye(60))
    refitted = cross_val_predict(Ridge(0.5 * features.var(axis=0).sum()), features, y[:, 0], cv=60)
    found = ridge.kernel(sample, 1.0)(y, np.ones(60))
    np.testing.assert_allclose((found + (y.mean() - y) / 59)[:, 0], refitted, atol=5e-3)


def test_a_wild_feature_neither_condemns_its_label_nor_stretches_a_suggestion():
    random = np.random.default_rng(0)
    size = random.uniform(4, 9, 2000)
    table = pd.DataFrame({name: size + 0.05 * random.normal(size=2000) for name in "xyz"})
    table["price"] = np.exp(size + 0.1 * random.normal(size=2000))
    table.loc[[0, 1], "y"] = 60, 0
    table.loc[2, "price"] *= 30
    issues = Study(None, table, label="price").label_issues()
    assert issues.index[issues["flagged"]].tolist() == [2]
    assert issues["suggested"].max() <= table["price"].max() * 1.001


def test_the_suggestion_for_an_extreme_row_may_lie_beyond_the_other_labels():
    random = np.random.default_rng(0)
    x = np.vstack([[5, 0, 0], random.normal(size=(500, 3))])
    y = np.r_[150, x[1:] @ [3, 1, 0] + 0.2 * random.normal(size=500)]
    assert Study(None, (x, y)).label_issues().loc[0, "suggested"] == pytest.approx(15, abs=1)
