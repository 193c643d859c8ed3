"""The audit's scores and counts, against data whose mistakes are known."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special

from datablame import Study
from datablame.analyses.diagnoses.labels import class_noise_model
from datablame.analyses.diagnoses.labels.votes import Votes


def test_the_objectives_gradient_equals_finite_differences():
    random = np.random.default_rng(0)
    votes = Votes(np.arange(70) % 40, random.integers(4, size=70), random.integers(3, size=70), pd.Index(list("abcd")))
    objective = class_noise_model.Objective(
        random.normal(size=(2, 40, 3)), votes=votes, isolation=random.normal(size=40)
    )
    point = objective.start(1) + random.normal(0, 0.3, len(objective.start(1)))
    numeric = optimize.approx_fprime(point, lambda parameters: objective.value_and_gradient(parameters)[0])
    np.testing.assert_allclose(objective.value_and_gradient(point)[1], numeric, atol=1e-4)


@pytest.mark.parametrize("slope", [0, 1.5])
def test_the_posterior_equals_bayes_rule_whether_or_not_isolated_rows_are_mislabelled_more(slope):
    random = np.random.default_rng(0)
    logits, isolation = random.normal(0, 6, 4000), random.normal(size=4000)
    class_one, mistake = special.expit(logits), special.expit(-2 + slope * isolation)
    labels = ((random.random(4000) < class_one) ^ (random.random(4000) < mistake)).astype(int)
    labelled_class = np.where(labels == 1, class_one, 1 - class_one)
    if_wrong = (1 - labelled_class) * mistake
    expected = if_wrong / (if_wrong + labelled_class * (1 - mistake))

    predictions = np.c_[-logits, logits][None]
    model = class_noise_model.fit(predictions, votes=Votes.anonymous(labels), isolation=isolation)
    posterior = model.posterior(model.true_class(predictions), Votes.anonymous(labels), isolation)[0]
    assert model.isolation_slope == pytest.approx(slope, abs=0.2)
    assert np.abs(posterior[np.arange(4000), 1 - labels] - expected).mean() < 0.02


def test_scores_are_calibrated_where_mistakes_fall_at_random():
    random = np.random.default_rng(0)
    truth, wrong = random.integers(2, size=800), random.random(800) < 0.15
    x = random.normal(size=(800, 2)) + 2.5 * truth[:, None]
    issues = Study(None, (x, truth ^ wrong)).label_issues()
    bands = issues.assign(wrong=wrong).groupby(np.digitize(issues["score"], [0.05, 0.8]))[["score", "wrong"]].mean()
    np.testing.assert_allclose(bands["score"], bands["wrong"], atol=0.1)
    low, high = issues.attrs["estimated_range"]
    assert 0.3 * wrong.sum() < low <= wrong.sum() <= high
    assert issues.attrs["summary"].startswith(f"{issues['flagged'].sum()} of the 800 labels are flagged as wrong")
    assert "There may be many more" in issues.attrs["summary"]


def test_the_range_holds_mistakes_that_follow_the_features_though_the_scores_miss_them():
    random = np.random.default_rng(0)
    x = random.normal(size=(500, 2))
    wrong = random.random(500) < 0.5 * np.exp(-np.square(x[:, 0]))
    issues = Study(None, (x, (x[:, 0] > 0) ^ wrong)).label_issues()
    assert issues.attrs["estimated_wrong"] < wrong.sum() / 2
    assert wrong.sum() <= issues.attrs["estimated_range"][1] < 400
    assert "mistakes that similar rows share" in issues.attrs["summary"]
