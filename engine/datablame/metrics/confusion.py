"""Metrics of the predicted classes, at the model's own threshold.

Each is a sum over the classes of a function of three shares of the targets: those rightly predicted as the class, all
those predicted as it, and those that have it. The smooth form counts a target in each class by a softmax of its log
probabilities, centred on that threshold.
"""

from abc import ABC, abstractmethod

import numpy as np
from scipy.special import softmax

from datablame.data.predictions import Predictions
from datablame.data.rows import Rows
from datablame.metrics.protocol import PROBABILITY_FLOOR, counted_classes, sigmoid_width
from datablame.numerics.arrays import Array

_STEP = 1e-7
"""For finite differences: near the square root of double precision's rounding error."""


class _OfPredictedClasses(ABC):
    greater_is_better: bool | None = True
    has_gradient = True

    @abstractmethod
    def by_class(self, right: Array, predicted: Array, actual: Array) -> Array:
        """Each class's figure."""

    def class_shares(self, targets: Rows, predictions: Predictions) -> Array:
        """How much each class's figure counts. With no positive class, all that occur or are predicted count alike."""
        classes = counted_classes(targets)
        if targets.target_type.positive is None:
            classes = np.union1d(classes, predictions.values[targets.shares > 0])
        return _mean_over(classes, targets)

    def is_of_one_class(self, class_count: int) -> bool:
        return True

    def applies_to(self, targets: Rows, predictions: Predictions) -> bool:
        return targets.target_type.task == "classification"

    def value(self, targets: Rows, predictions: Predictions) -> float:
        right = _totals(targets.labels, targets.shares * (predictions.values == targets.labels), targets)
        predicted = _totals(predictions.values, targets.shares, targets)
        actual = _totals(targets.labels, targets.shares, targets)
        return float(self.class_shares(targets, predictions) @ self.by_class(right, predicted, actual))

    def gradient(self, targets: Rows, predictions: Predictions) -> Array:
        logits, scale = _sharpened_logits(predictions)
        decisions, own_class = softmax(logits, axis=1), (np.arange(len(targets)), targets.labels)
        right = _totals(targets.labels, targets.shares * decisions[own_class], targets)
        predicted, actual = targets.shares @ decisions, _totals(targets.labels, targets.shares, targets)

        figures, class_shares = self.by_class(right, predicted, actual), self.class_shares(targets, predictions)
        in_right = class_shares * (self.by_class(right + _STEP, predicted, actual) - figures) / _STEP
        in_predicted = class_shares * (self.by_class(right, predicted + _STEP, actual) - figures) / _STEP
        in_decisions = np.tile(in_predicted, (len(targets), 1))
        in_decisions[own_class] += in_right[targets.labels]
        in_logits = decisions * (in_decisions - (decisions * in_decisions).sum(axis=1, keepdims=True))
        return np.asarray(targets.shares[:, None] * in_logits / (scale * (predictions.outputs + PROBABILITY_FLOOR)))


class Accuracy(_OfPredictedClasses):
    name = title = "accuracy"

    def is_of_one_class(self, class_count: int) -> bool:
        return False

    def by_class(self, right: Array, predicted: Array, actual: Array) -> Array:
        return right

    def class_shares(self, targets: Rows, predictions: Predictions) -> Array:
        return np.ones(len(targets.target_type.classes))


class Recall(_OfPredictedClasses):
    name = title = "recall"

    def by_class(self, right: Array, predicted: Array, actual: Array) -> Array:
        return _ratio(right, actual)

    def applies_to(self, targets: Rows, predictions: Predictions) -> bool:
        return super().applies_to(targets, predictions) and self._has_rows_to_recall(targets, predictions)

    def _has_rows_to_recall(self, targets: Rows, predictions: Predictions) -> bool:
        return bool(self.class_shares(targets, predictions) @ _totals(targets.labels, targets.shares, targets))


class BalancedAccuracy(Recall):
    """The mean recall of the classes that the targets have."""

    name = "balanced_accuracy"
    title = "balanced accuracy"

    def is_of_one_class(self, class_count: int) -> bool:
        return False

    def class_shares(self, targets: Rows, predictions: Predictions) -> Array:
        return _mean_over(np.flatnonzero(_totals(targets.labels, targets.shares, targets)), targets)


class Precision(_OfPredictedClasses):
    name = title = "precision"

    def by_class(self, right: Array, predicted: Array, actual: Array) -> Array:
        return _ratio(right, predicted)


class F1(_OfPredictedClasses):
    name = "f1"
    title = "F1"

    def by_class(self, right: Array, predicted: Array, actual: Array) -> Array:
        return _ratio(2 * right, predicted + actual)


class PositiveRate(_OfPredictedClasses):
    """The share of the targets that are predicted as the positive class."""

    name = "positive_rate"
    title = "positive rate"
    greater_is_better = None

    def by_class(self, right: Array, predicted: Array, actual: Array) -> Array:
        return predicted

    def applies_to(self, targets: Rows, predictions: Predictions) -> bool:
        return targets.target_type.positive is not None


def _sharpened_logits(predictions: Predictions) -> tuple[Array, float]:
    """Logits whose softmax is close to the predicted class, and what they were divided by."""
    logits = np.log(predictions.outputs + PROBABILITY_FLOOR)
    scale = sigmoid_width(np.diff(logits) if logits.shape[1] == 2 else logits)
    if logits.shape[1] == 2:
        logits[:, 1] -= _threshold(logits[:, 1] - logits[:, 0], predictions.values == 1)
    return logits / scale, scale


def _threshold(log_odds: Array, is_second_class: Array) -> float:
    """The log odds nearest to 0 that part the two predicted classes."""
    below = log_odds[~is_second_class].max(initial=-np.inf)
    above = log_odds[is_second_class].min(initial=np.inf)
    return float(np.clip(0.0, below, above)) if below <= above else 0.0


def _totals(classes: Array, shares: Array, targets: Rows) -> Array:
    return np.bincount(classes, shares, len(targets.target_type.classes))


def _mean_over(classes: Array, targets: Rows) -> Array:
    return np.bincount(classes, minlength=len(targets.target_type.classes)) / len(classes)


def _ratio(numerator: Array, denominator: Array) -> Array:
    """0 where the denominator is, as in scikit-learn."""
    return np.divide(numerator, denominator, out=np.zeros(len(numerator)), where=denominator > 0)
