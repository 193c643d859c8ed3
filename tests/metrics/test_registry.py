"""A metric that is only declared and listed is reported and explained."""

import numpy as np
import pytest
from sklearn.linear_model import Ridge

from datablame import Study
from datablame.metrics import registry
from tests import examples


class MeanPrediction:
    name = "mean_prediction"
    title = "mean prediction"
    greater_is_better = has_gradient = True

    def is_of_one_class(self, class_count):
        return False

    def applies_to(self, targets, predictions):
        return True

    def value(self, targets, predictions):
        return float(targets.shares @ predictions.values)

    def gradient(self, targets, predictions):
        return targets.shares.reshape(predictions.outputs.shape)


def test_a_listed_metric_is_in_the_table_and_serves_as_a_measure(monkeypatch):
    monkeypatch.setitem(registry.METRICS, MeanPrediction.name, MeanPrediction())
    (x, y), test = examples.problem("numbers")
    model = Ridge().fit(x, y)
    study = Study(model, (x, y), test)

    assert study.metrics().loc["mean prediction"].iloc[0] == pytest.approx(model.predict(test[0]).mean())
    falls = [
        (model.predict(test[0]) - Ridge().fit(np.delete(x, row, 0), np.delete(y, row)).predict(test[0])).mean()
        for row in range(5)
    ]
    np.testing.assert_allclose(study.influence("loo", joint=True, measure="mean_prediction").values[0, :5], falls)
