"""Models without trees: closed forms against real refits, and every default against real retraining."""

from itertools import product

import numpy as np
import pytest
from sklearn import ensemble, linear_model, naive_bayes, neighbors, neural_network, svm
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from datablame import Study
from tests import examples


@pytest.mark.parametrize("model", [naive_bayes.GaussianNB(), naive_bayes.MultinomialNB(), naive_bayes.BernoulliNB()])
def test_naive_bayes_has_the_derivative_of_the_loss_in_the_weight(model):
    random = np.random.default_rng(0)
    labels = np.arange(36) % 3
    counts = random.poisson(1 + np.eye(3, 4)[labels]).astype(float)
    (x, y), (test_x, test_y) = train, test = (counts[:30], labels[:30]), (counts[30:], labels[30:])

    def losses(row, change):
        refitted = clone(model).fit(x, y, sample_weight=1 + change * (np.arange(30) == row))
        return -refitted.predict_log_proba(test_x)[np.arange(6), test_y]

    expected = np.transpose([(losses(row, -1e-5) - losses(row, 1e-5)) / 2e-5 for row in range(30)])
    scores = Study(clone(model).fit(x, y), train, test).influence(refits=0)
    np.testing.assert_allclose(scores.values, expected, atol=1e-5)


def test_neighbours_have_the_mean_change_in_the_vote_over_all_subsets():
    (x, y), (test_x, test_y) = train, test = examples.problem("numbers", rows=13, tests=1)
    order = np.argsort(((x - test_x) ** 2).sum(axis=1))
    masks = np.array(list(product([False, True], repeat=13)))
    masks = masks[masks.sum(axis=1) > 2]
    votes = np.array([y[order][mask[order]][:2].mean() for mask in masks])
    change = np.array([votes[kept].mean() - votes[~kept].mean() for kept in masks.T])
    scores = Study(neighbors.KNeighborsRegressor(2).fit(x, y), train, test).influence().values[0]
    assert np.corrcoef(scores, change * np.sign(test_y - votes.mean()))[0, 1] > 0.999


def members(*more):
    return [("bayes", naive_bayes.GaussianNB()), ("forest", ensemble.RandomForestClassifier(5, max_depth=3)), *more]


SCALED_SVM = ("svm", make_pipeline(StandardScaler(), svm.SVC()))
REGRESSORS = [("ridge", linear_model.Ridge()), ("neighbours", neighbors.KNeighborsRegressor())]
MODELS = {
    "SVC": (2, svm.SVC(), "own kernel"),
    "SVC, three classes": (3, svm.SVC(kernel="poly", coef0=1), "own kernel"),
    "calibrated SVC": (2, CalibratedClassifierCV(svm.SVC(), ensemble=False, cv=3), "own kernel"),
    "SVR": ("numbers", svm.SVR(), "own kernel"),
    "neighbours": (3, neighbors.KNeighborsClassifier(15), "nearest neighbours"),
    "QDA": (2, QuadraticDiscriminantAnalysis(), "smooth kernel stand-in"),
    "MLP": ("numbers", neural_network.MLPRegressor(hidden_layer_sizes=4, solver="lbfgs", max_iter=15), "stand-in"),
    "voting": (3, ensemble.VotingClassifier(members(), voting="soft", weights=[2, 1]), "members"),
    "stacking": (2, ensemble.StackingClassifier(members(SCALED_SVM), cv=2), "members"),
    "stacked numbers": ("numbers", ensemble.StackingRegressor(REGRESSORS, cv=2), "members"),
}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("name", MODELS)
def test_the_default_names_its_stand_in_and_predicts_real_retraining(name):
    kind, model, stand_in = MODELS[name]
    train, test = examples.problem(kind, rows=150, tests=20)
    study = Study(model.fit(*train), train, test)
    scores = study.influence(refits=4)
    assert scores.method == "model-kernel" and stand_in in scores.notes[0]
    assert study.verify(scores.values, models=20).correlation > 0.35
