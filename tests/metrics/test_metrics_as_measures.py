"""Influence on a metric, against finite differences of its smooth form and against real refits."""

import numpy as np
import pytest
from scipy.special import expit
from sklearn import metrics
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.svm import SVC

from datablame import OptionError, Study, UnavailableError
from datablame.data.target_types.protocol import LossTerm
from tests import examples


def log_odds(model, x):
    chances = model.predict_proba(x) + 0.005
    return np.log(chances[:, 1] / chances[:, 0])


def smooth_average_precision(z, y):
    above = expit(z - z[y == 1, None])
    return np.mean(above @ y / above.sum(axis=1))


SMOOTH_FORMS = {
    "accuracy": lambda z, y: expit(z * (2 * y - 1)).mean(),
    "balanced_accuracy": lambda z, y: (expit(z[y == 1]).mean() + expit(-z[y == 0]).mean()) / 2,
    "precision": lambda z, y: expit(z) @ y / expit(z).sum(),
    "recall": lambda z, y: expit(z[y == 1]).mean(),
    "f1": lambda z, y: 2 * expit(z) @ y / (expit(z).sum() + y.sum()),
    "positive_rate": lambda z, y: expit(z).mean(),
    "auc": lambda z, y: expit(z[y == 1, None] - z[y == 0]).mean(),
    "average_precision": smooth_average_precision,
}
SMOOTH_ALREADY = {
    ("log_loss", 3): lambda model, x, y: -metrics.log_loss(y, model.predict_proba(x)),
    ("rmse", "numbers"): lambda model, x, y: -metrics.root_mean_squared_error(y, model.predict(x)),
    ("mae", "numbers"): lambda model, x, y: -metrics.mean_absolute_error(y, model.predict(x)),
    ("r2", "numbers"): lambda model, x, y: metrics.r2_score(y, model.predict(x)),
}


def exact_logistic():
    return LogisticRegression(tol=1e-12, solver="newton-cholesky")


def assert_scores_are_slopes(model, train, test, measure, goodness):
    study = Study(model, train, test)
    found = study.influence("influence-function", targets=range(5, 40), joint=True, measure=measure)

    def with_weight(row, weight):
        refitted = clone(model).fit(*train, np.where(np.arange(50) == row, weight, 1))
        return goodness(refitted, test[0][5:], test[1][5:])

    slopes = [(with_weight(row, 1.001) - with_weight(row, 0.999)) / 0.002 for row in range(6)]
    np.testing.assert_allclose(found.values[0, :6], slopes, rtol=2e-3, atol=1e-7)


@pytest.mark.parametrize("measure", SMOOTH_FORMS)
def test_a_score_is_the_slope_of_the_smooth_form_in_the_rows_weight(measure):
    train, test = examples.problem(2, tests=40)
    model = exact_logistic().fit(*train)
    width = 0.15 * log_odds(model, test[0]).std()
    assert_scores_are_slopes(
        model, train, test, measure, lambda model, x, y: SMOOTH_FORMS[measure](log_odds(model, x) / width, y)
    )


@pytest.mark.parametrize(("measure", "kind"), SMOOTH_ALREADY)
def test_a_score_is_the_slope_of_a_smooth_metric(measure, kind):
    train, test = examples.problem(kind, tests=40)
    model = Ridge() if kind == "numbers" else exact_logistic()
    assert_scores_are_slopes(model.fit(*train), train, test, measure, SMOOTH_ALREADY[measure, kind])


@pytest.mark.parametrize(
    ("model", "measure", "scorer"),
    [
        (exact_logistic(), "auc", "roc_auc"),
        (exact_logistic(), metrics.get_scorer("neg_brier_score"), "neg_brier_score"),
        (SVC(), "f1", "f1"),
        (FixedThresholdClassifier(exact_logistic(), threshold=0.7), "recall", "recall"),
    ],
    ids=["auc", "scorer", "no probabilities", "threshold"],
)
def test_leave_one_out_gives_the_true_change(model, measure, scorer):
    (x, y), test = examples.problem(2, rows=25, tests=80)
    score = metrics.get_scorer(scorer)
    without = [score(clone(model).fit(np.delete(x, row, 0), np.delete(y, row)), *test) for row in range(25)]
    found = Study(model.fit(x, y), (x, y), test).influence("loo", joint=True, measure=measure)
    np.testing.assert_allclose(found.values[0], score(model, *test) - np.array(without), atol=1e-6)
    assert found.values.any() and found.unit == "worsening of the metric on removal"


def test_shapley_values_add_up_to_the_metric_over_the_constant_answer():
    train, test = examples.problem("numbers", rows=12, tests=30)
    model = Ridge().fit(*train)
    found = Study(model, train, test).influence("tmc-shapley", joint=True, measure="mae", permutations=2, tolerance=0)
    expected = np.abs(test[1] - train[1].mean()).mean() - np.abs(test[1] - model.predict(test[0])).mean()
    assert found.values.sum() == pytest.approx(expected)


def with_groups(rows=300, tests=600):
    train, test = examples.frames(2, rows=rows, tests=tests, seed=3)
    tables = [
        table.assign(sex=np.where(table["f0"] > 0, "Female", "male"), y=table["y"].map({0: "bad", 1: "good"}))
        for table in (train, test)
    ]
    return exact_logistic().fit(train[["f0", "f1", "f2"]], tables[0]["y"]), *tables


def test_a_parity_gap_is_explained_verified_and_judged():
    model, train, test = with_groups()
    study = Study(model, train, test, "y", positive="bad")
    slices = {"measure": "positive_rate", "targets": {"sex": "female"}, "against": {"sex": ["MALE"]}}
    scores = study.influence(**slices)
    assert study.verify(scores, models=30).correlation > 0.7

    def gap(fitted):
        is_bad = fitted.predict(test[["f0", "f1", "f2"]]) == "bad"
        return is_bad[test["sex"] == "Female"].mean() - is_bad[test["sex"] == "male"].mean()

    dropped = (scores.helpful(30) if gap(model) > 0 else scores.harmful(30)).index
    left = train.drop(index=dropped)
    gain = study.what_if(drop=dropped, **slices).attrs["gain"]
    assert (gain.before, gain.after) == pytest.approx(
        (gap(model), gap(clone(model).fit(left[["f0", "f1", "f2"]], left["y"])))
    )
    assert abs(gain.after) < abs(gain.before) and gain.optimistic and gain.loss == "positive rate gap"


def test_a_studys_metric_and_positive_class_are_its_default_and_are_saved(tmp_path):
    model, train, test = with_groups(rows=80, tests=80)
    Study(model, train, test, "y", metric="recall", positive="bad").save(tmp_path / "study")
    study = Study.open(tmp_path / "study")
    named = Study(model, train, test, "y", positive="BAD").influence(joint=True, measure="recall")
    of_other_class = Study(model, train, test, "y").influence(joint=True, measure="recall")
    np.testing.assert_allclose(study.influence().values, named.values)
    assert np.corrcoef(named.values, of_other_class.values)[0, 1] < 0
    assert study.influence(targets=[0]).measure == "loss"
    assert study.what_if(drop=[0]).attrs["gain"].loss == "recall"


def test_dropping_a_weighted_minority_is_not_called_a_gain():
    random = np.random.default_rng(0)
    x = random.normal(size=(4000, 3))
    y = (x[:, 0] + random.normal(size=4000) > 1.7).astype(int)
    train, test = (x[:1000], y[:1000]), (x[1000:], y[1000:])
    study = Study(LogisticRegression(class_weight={0: 1, 1: 8}).fit(*train), train, test)
    scores = study.influence(joint=True)
    outcome = study.what_if(drop=scores.harmful(50).index, seen=[])
    gain = outcome.attrs["gain"]
    assert any("count some classes more" in note for note in scores.notes)
    assert any("mostly removes one class" in warning for warning in outcome.attrs["warnings"])
    assert gain.low > 0 and gain.verdict == "no better than random" and "recall from" in str(gain)
    assert gain.metrics.loc["recall", "high"] < 0 and not gain.metrics.loc["positive rate", "worse"]


def test_the_interval_of_a_metric_is_near_a_bootstraps():
    train, (x, y) = examples.problem(2, rows=100, tests=2000)
    model = exact_logistic().fit(*train)
    study = Study(model, train, (x, y))
    study.influence(joint=True)  # So that every target judges.
    found = study.what_if(drop=range(70)).attrs["gain"].metrics.loc["accuracy"]
    gains = (clone(model).fit(train[0][70:], train[1][70:]).predict(x) == y) * 1.0 - (model.predict(x) == y)
    assert found["gain"] == pytest.approx(gains.mean())
    assert found["high"] - found["gain"] == pytest.approx(2 * gains.std() / np.sqrt(2000), rel=0.3)


def test_what_cannot_be_measured_is_named():
    train, test = examples.frames("numbers")
    study = Study(None, train, test, "y")
    for ask, error, words in [
        (lambda: study.influence(measure="mae"), OptionError, "joint=True"),
        (lambda: study.influence(joint=True, measure="auc"), UnavailableError, "'auc'.*'rmse'"),
        (
            lambda: study.influence("newton-step", joint=True, measure=metrics.get_scorer("r2")),
            UnavailableError,
            "retrains",
        ),
        (lambda: study.influence(targets={"f9": 1}), OptionError, "no column 'f9'"),
        (lambda: study.influence(targets={"f0": 99}), OptionError, "has 99 in 'f0'"),
        (lambda: Study(None, train, test, "y", positive=1), OptionError, "no positive class"),
        (lambda: Study(None, train, test, "y", metric="AUROC"), OptionError, "no metric"),
    ]:
        with pytest.raises(error, match=words):
            ask()


def test_large_labels_leave_a_retrained_metric_its_digits():
    (x, y), (x_test, y_test) = examples.problem("numbers", tests=30)

    def scores(scale):
        study = Study(Ridge().fit(x, scale * y), (x, scale * y), (x_test, scale * y_test))
        return study.influence("downsampling", joint=True, measure="r2", models=20).values

    np.testing.assert_allclose(scores(1e6), scores(1), atol=1e-5)


def test_methods_are_compared_on_the_studys_metric_and_leave_half_the_targets_unseen():
    train, test = examples.problem(2, rows=80, tests=200)
    study = Study(exact_logistic().fit(*train), train, test, metric="auc")
    comparison = study.compare(["newton-step", "knn-shapley"])
    assert "Newton step: it predicts the ROC AUC after retraining" in comparison.reason
    assert not study.what_if(drop=[0]).attrs["gain"].optimistic
    alone = study.compare("newton-step", targets=range(200), measure="auc").table["correlation"].iloc[0]
    assert alone == pytest.approx(study.verify(study.influence(), models=200).correlation)


def test_a_labels_harm_is_to_the_studys_metric():
    (x, y), test = examples.problem("numbers", rows=200, tests=100)
    y[:3] += [4, -5, 6] * np.std(y, keepdims=True)
    twice = tuple(np.concatenate([part] * 40) for part in test)  # Either half of them is like the whole.
    issues = Study(Ridge().fit(x, y), (x, y), twice, metric="mae").label_issues()

    def error(row):
        labels = np.where(np.arange(200) == row, y + 0.001 * (issues["alternative"] - y), y)
        return metrics.mean_absolute_error(test[1], Ridge().fit(x, labels).predict(test[0]))

    assert issues.attrs["harm_to"] == "MAE"
    np.testing.assert_allclose(issues["harm"][:3], [1000 * (error(None) - error(row)) for row in range(3)], atol=3e-3)


@pytest.mark.parametrize("weights", [None, 3.0, "varied"])
def test_a_scorer_that_totals_a_cost_gets_the_users_own_weights(weights):
    def cost(truth, predicted, sample_weight=None):
        return np.sum(np.abs(truth - predicted) * (1 if sample_weight is None else sample_weight))

    train, test = examples.frames("numbers", rows=12, tests=20)
    train["w"], test["w"] = 1.0, (test.index % 4 + 1.0 if weights == "varied" else weights or 1.0)
    features, chosen = ["f0", "f1", "f2"], test[:15]

    def total(rows):
        return cost(chosen["y"], Ridge().fit(rows[features], rows["y"]).predict(chosen[features]), chosen["w"])

    study = Study(Ridge().fit(train[features], train["y"]), train, test, label="y", weight="w")
    scorer = metrics.make_scorer(cost, greater_is_better=False)
    found = study.influence("loo", joint=True, measure=scorer, targets=range(15))
    np.testing.assert_allclose(found.values[0], [total(train.drop(row)) - total(train) for row in range(12)], atol=1e-4)


def test_accuracy_over_many_classes_takes_few_rankings_and_keeps_its_scores(monkeypatch):
    train, test = examples.problem(12, rows=400, width=4, tests=60)
    study = Study(LogisticRegression().fit(*train), train, test)
    terms = []
    of_classes = LossTerm.of_classes

    def scores(most_dropped):
        def spy(weights, negligible=0.01):
            terms.append(of_classes(weights, min(negligible, most_dropped)))
            return terms[-1]

        monkeypatch.setattr(LossTerm, "of_classes", spy)
        return study.influence("influence-function", measure="accuracy", joint=True).values[0]

    few, whole = scores(1), scores(0)
    assert len(terms[1]) <= 6 < len(terms[2])
    np.testing.assert_allclose(few, whole, atol=0.02 * np.abs(whole).max())
