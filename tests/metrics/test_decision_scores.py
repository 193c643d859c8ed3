"""Metrics of models that have decision scores and no probabilities."""

import numpy as np
import pytest
from scipy.stats import spearmanr
from sklearn import metrics
from sklearn.base import clone
from sklearn.datasets import make_blobs
from sklearn.linear_model import RidgeClassifier
from sklearn.multiclass import OneVsOneClassifier
from sklearn.svm import SVC, LinearSVC

from datablame import Study
from tests import examples


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("model", [SVC(), RidgeClassifier()], ids=["kernel", "linear"])
def test_the_order_of_decision_scores_is_measured_as_scikit_learn_does(model, classes):
    (x, y), (x_test, y_test) = examples.problem(classes, tests=60)
    study = Study(clone(model).fit(x, y), (x, y), (x_test, y_test))
    study.influence(joint=True)  # So that every target judges.
    gains = study.what_if(drop=range(10)).attrs["gain"].metrics
    is_class = y_test if classes == 2 else np.eye(classes)[y_test]
    before, after = (clone(model).fit(x[first:], y[first:]).decision_function(x_test) for first in (0, 10))
    for title, score in (("ROC AUC", metrics.roc_auc_score), ("average precision", metrics.average_precision_score)):
        assert study.metrics().loc[title, "model"] == pytest.approx(score(is_class, before))
        assert gains.loc[title, "after"] == pytest.approx(score(is_class, after))


@pytest.mark.parametrize(("model", "classes"), [(SVC(), 2), (LinearSVC(), 2), (RidgeClassifier(), 3)])
def test_scores_for_the_auc_predict_retraining(model, classes):
    (x, y), (x_test, y_test) = examples.problem(classes, rows=200, tests=300)
    scores = Study(model.fit(x, y), (x, y), (x_test, y_test)).influence(joint=True, measure="auc")
    is_class = y_test if classes == 2 else np.eye(classes)[y_test]
    masks = np.random.default_rng(0).random((40, len(y))) < 0.8
    real = [metrics.roc_auc_score(is_class, clone(model).fit(x[m], y[m]).decision_function(x_test)) for m in masks]
    assert scores.method in ("newton-step", "model-kernel")
    assert spearmanr(masks @ scores.values[0], real)[0] > 0.5


def test_a_scorer_is_handed_the_decision_scores():
    train, test = examples.problem(2, rows=15, tests=40)
    study = Study(SVC().fit(*train), train, test)
    by_scorer = study.influence(joint=True, measure=metrics.get_scorer("roc_auc"))
    np.testing.assert_allclose(by_scorer.values, study.influence("loo", joint=True, measure="auc").values, atol=1e-6)


@pytest.mark.parametrize("model", [SVC(kernel="linear"), OneVsOneClassifier(SVC(kernel="linear"))])
def test_a_class_that_clearly_wins_every_duel_has_no_hinge_loss(model):
    centres = 10.0 * np.eye(4)
    x, y = make_blobs(60, centers=centres, random_state=0)
    test = np.r_[centres, centres[:1]], np.array([0, 1, 2, 3, 1])
    losses = Study(model.fit(x, y), (x, y), test).predictions()["loss"]
    assert (losses[:4] == 0).all() and losses[4] > 2
