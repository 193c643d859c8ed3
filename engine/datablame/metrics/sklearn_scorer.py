"""A scikit-learn scorer as a metric. It has no derivative, so only the methods that retrain can follow it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from datablame.data.predictions import Predictions
from datablame.data.rows import Rows, take
from datablame.errors import OptionError, first_line
from datablame.metrics.protocol import Metric
from datablame.numerics.arrays import Array


@dataclass(frozen=True, eq=False)
class SklearnScorer(Metric):
    scorer: Callable[..., float]
    name = "scorer"
    title = "scorer's value"
    greater_is_better = True
    has_gradient = False

    def value(self, targets: Rows, predictions: Predictions) -> float:
        positions = np.flatnonzero(targets.shares)
        weights, labels = targets.weights[positions], targets.target_type.decode(targets.labels[positions])
        # The weights keep their scale, since a scorer may total a cost.
        options = {} if (weights == 1).all() or not weights.any() else {"sample_weight": weights}
        model = _stored_model(targets, predictions.take(positions))
        try:
            return float(self.scorer(model, take(targets.features, positions), labels, **options))
        except Exception as error:  # The user's own code runs here.
            raise OptionError(
                f"The scorer failed on the targets ({first_line(error)}); give one from make_scorer that fits these "
                "labels, or the name of a metric."
            ) from error


class _StoredRegressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Answers with predictions that were made already, whatever it is asked about."""

    answers: Array

    def predict(self, features: Any) -> Array:
        return self.answers


class _StoredClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    answers: Array
    classes_: Array
    predict = _StoredRegressor.predict


class _StoredProbabilities(_StoredClassifier):
    probabilities: Array

    def predict_proba(self, features: Any) -> Array:
        return self.probabilities


class _StoredDecisions(_StoredClassifier):
    scores: Array

    def decision_function(self, features: Any) -> Array:
        return self.scores[:, 1] if self.scores.shape[1] == 2 else self.scores


def _stored_model(targets: Rows, predictions: Predictions) -> BaseEstimator:
    classes = targets.target_type.classes
    order = np.argsort(classes)  # scikit-learn's metrics take the classes as sorted.
    model: Any
    if predictions.probabilities is not None:
        model = _StoredProbabilities()
        model.probabilities = predictions.probabilities[:, order]
    elif predictions.decision_scores is not None:
        model = _StoredDecisions()
        model.scores = predictions.decision_scores[:, order]
    else:
        model = _StoredClassifier() if len(classes) else _StoredRegressor()
    model.classes_, model.answers = classes[order], targets.target_type.decode(predictions.values)
    return model
