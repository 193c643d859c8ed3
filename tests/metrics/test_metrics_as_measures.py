"""Each metric's derivative, and influence on it, against finite differences of scikit-learn's figures."""

import numpy as np
import pytest
from scipy.special import expit, logit
from sklearn import metrics
from sklearn.linear_model import LogisticRegression, Ridge

from datablame import OptionError, Study, UnavailableError
from tests import examples


def right_class(model, x, y):
    return model.predict_proba(x)[np.arange(len(y)), y]


def smooth_auc(model, x, y):
    z = logit(model.predict_proba(x)[:, 1])
    return expit(z[y == 1, None] - z[y == 0]).mean()


GOODNESS = {
    ("accuracy", 3): lambda model, x, y: right_class(model, x, y).mean(),
    ("balanced_accuracy", 2): lambda model, x, y: np.mean([right_class(model, x, y)[y == c].mean() for c in (0, 1)]),
    ("log_loss", 3): lambda model, x, y: -metrics.log_loss(y, model.predict_proba(x)),
    ("auc", 2): smooth_auc,
    ("rmse", "numbers"): lambda model, x, y: -metrics.root_mean_squared_error(y, model.predict(x)),
    ("mae", "numbers"): lambda model, x, y: -metrics.mean_absolute_error(y, model.predict(x)),
    ("r2", "numbers"): lambda model, x, y: metrics.r2_score(y, model.predict(x)),
}


@pytest.mark.parametrize(("measure", "kind"), GOODNESS)
def test_a_score_is_the_slope_of_the_smooth_metric_in_the_rows_weight(measure, kind):
    train, (x, y) = examples.problem(kind, tests=40)
    model = Ridge() if kind == "numbers" else LogisticRegression(tol=1e-12, solver="newton-cholesky")
    study = Study(model.fit(*train), train, (x, y))
    found = study.influence("influence-function", targets=range(5, 40), joint=True, measure=measure)

    def goodness(row, weight):
        return GOODNESS[measure, kind](model.fit(*train, np.where(np.arange(50) == row, weight, 1)), x[5:], y[5:])

    slopes = [(goodness(row, 1.001) - goodness(row, 0.999)) / 0.002 for row in range(6)]
    np.testing.assert_allclose(found.values[0, :6], slopes, rtol=2e-3, atol=1e-7)


def test_a_metric_needs_the_targets_together_and_labels_of_its_kind():
    train, test = examples.problem("numbers")
    study = Study(Ridge().fit(*train), train, test)
    with pytest.raises(OptionError, match="joint=True"):
        study.influence(measure="mae")
    with pytest.raises(UnavailableError, match="'auc'"):
        study.influence(joint=True, measure="auc")
