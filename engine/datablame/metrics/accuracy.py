"""Accuracy. Its smooth form is the mean probability of the right class."""

import numpy as np

from datablame.data.predictions import Predictions
from datablame.data.rows import Rows
from datablame.numerics.arrays import Array


class Accuracy:
    name = "accuracy"
    title = "accuracy"
    greater_is_better = True

    def applies_to(self, targets: Rows, predictions: Predictions) -> bool:
        return targets.target_type.task == "classification"

    def value(self, targets: Rows, predictions: Predictions) -> float:
        return float(self.shares(targets) @ (predictions.values == targets.labels))

    def gradient(self, targets: Rows, predictions: Predictions) -> Array:
        gradient = np.zeros_like(predictions.outputs)
        gradient[np.arange(len(targets)), targets.labels] = self.shares(targets)
        return gradient

    def shares(self, targets: Rows) -> Array:
        return targets.shares


class BalancedAccuracy(Accuracy):
    """The mean recall of the classes that the targets have."""

    name = "balanced_accuracy"
    title = "balanced accuracy"

    def shares(self, targets: Rows) -> Array:
        class_totals = np.bincount(targets.labels, targets.shares)
        within_class = targets.shares / np.where(class_totals > 0, class_totals, 1)[targets.labels]
        return np.asarray(within_class / np.count_nonzero(class_totals))
