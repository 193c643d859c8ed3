import numpy as np
import pytest
from sklearn import dummy, metrics
from sklearn.linear_model import LogisticRegression, Ridge

from datablame import Study
from tests import made


def weighted_study(model, kind):
    train, test = (frame.assign(w=1 + frame.index % 3) for frame in made.frames(kind, tests=40))
    columns = ["f0", "f1", "f2"]
    baseline = dummy.DummyClassifier() if kind == 2 else dummy.DummyRegressor()
    fitted = {
        name: one.fit(train[columns], train["y"], sample_weight=train["w"])
        for name, one in (("model", model), ("baseline", baseline))
    }
    return (Study(model, train, test, label="y", weight="w").metrics(), fitted, test[columns], test["y"], test["w"])


def test_class_metrics_equal_scikit_learns_with_weights():
    table, fitted, x, y, weights = weighted_study(LogisticRegression(), 2)
    for name, model in fitted.items():
        chance = model.predict_proba(x)[:, 1]
        pairs = [
            (metrics.accuracy_score, model.predict(x)),
            (metrics.balanced_accuracy_score, model.predict(x)),
            (metrics.log_loss, chance),
            (metrics.roc_auc_score, chance),
        ]
        assert table[name].tolist() == pytest.approx([score(y, given, sample_weight=weights) for score, given in pairs])


def test_number_metrics_equal_scikit_learns_with_weights():
    table, fitted, x, y, weights = weighted_study(Ridge(), "numbers")
    for name, model in fitted.items():
        scores = (metrics.root_mean_squared_error, metrics.mean_absolute_error, metrics.r2_score)
        np.testing.assert_allclose(table[name], [score(y, model.predict(x), sample_weight=weights) for score in scores])
