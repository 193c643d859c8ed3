"""Log loss, in nats."""

import numpy as np
from sklearn import metrics

from datablame.data.predictions import Predictions
from datablame.data.rows import Rows
from datablame.numerics.arrays import Array


class LogLoss:
    name = "log_loss"
    title = "log loss"
    greater_is_better = False

    def applies_to(self, targets: Rows, predictions: Predictions) -> bool:
        return predictions.probabilities is not None

    def value(self, targets: Rows, predictions: Predictions) -> float:
        probabilities = predictions.outputs.clip(0, 1)
        classes = range(probabilities.shape[1])
        return float(metrics.log_loss(targets.labels, probabilities, sample_weight=targets.shares, labels=classes))

    def gradient(self, targets: Rows, predictions: Predictions) -> Array:
        gradient, own_class = np.zeros_like(predictions.outputs), (np.arange(len(targets)), targets.labels)
        gradient[own_class] = -targets.shares / np.maximum(predictions.outputs[own_class], np.finfo(float).eps)
        return gradient
