"""Metrics that add up each target's loss or error."""

from dataclasses import dataclass

import numpy as np

from datablame.data.predictions import Predictions
from datablame.data.rows import Rows
from datablame.metrics.protocol import Metric
from datablame.numerics.arrays import Array

_SMALLEST_PROBABILITY = np.finfo(float).eps


class LogLoss(Metric):
    """In nats."""

    name = "log_loss"
    title = "log loss"
    greater_is_better = False
    has_gradient = True

    def applies_to(self, targets: Rows, predictions: Predictions) -> bool:
        return predictions.probabilities is not None

    def value(self, targets: Rows, predictions: Predictions) -> float:
        chances = predictions.outputs[np.arange(len(targets)), targets.labels]
        smallest = np.finfo(predictions.outputs.dtype).eps
        return float(-targets.shares @ np.log(chances.clip(smallest, 1 - smallest)))

    def gradient(self, targets: Rows, predictions: Predictions) -> Array:
        gradient, own_class = np.zeros_like(predictions.outputs), (np.arange(len(targets)), targets.labels)
        gradient[own_class] = -targets.shares / np.maximum(predictions.outputs[own_class], _SMALLEST_PROBABILITY)
        return gradient


@dataclass(frozen=True)
class ModelLoss(Metric):
    """Whichever loss the model is judged by. Estimators explain it directly, so it needs no derivative."""

    title: str = "loss"
    name = "loss"
    greater_is_better = has_gradient = False

    def value(self, targets: Rows, predictions: Predictions) -> float:
        return float(targets.shares @ predictions.losses)


class _OfNumbers(Metric):
    has_gradient = True

    def applies_to(self, targets: Rows, predictions: Predictions) -> bool:
        return targets.target_type.task == "regression"


class RootMeanSquaredError(_OfNumbers):
    name = "rmse"
    title = "RMSE"
    greater_is_better = False

    def value(self, targets: Rows, predictions: Predictions) -> float:
        return float(np.sqrt(targets.shares @ (predictions.values - targets.labels) ** 2))

    def gradient(self, targets: Rows, predictions: Predictions) -> Array:
        errors = predictions.values - targets.labels
        return np.asarray(targets.shares * errors / (self.value(targets, predictions) or 1.0))


class MeanAbsoluteError(_OfNumbers):
    name = "mae"
    title = "MAE"
    greater_is_better = False

    def value(self, targets: Rows, predictions: Predictions) -> float:
        return float(targets.shares @ np.abs(predictions.values - targets.labels))

    def gradient(self, targets: Rows, predictions: Predictions) -> Array:
        return np.asarray(targets.shares * np.sign(predictions.values - targets.labels))


class RSquared(_OfNumbers):
    name = "r2"
    title = "R²"
    greater_is_better = True

    def value(self, targets: Rows, predictions: Predictions) -> float:
        error, variance = targets.shares @ (predictions.values - targets.labels) ** 2, _variance(targets)
        return float(1 - error / variance if variance else error == 0)

    def gradient(self, targets: Rows, predictions: Predictions) -> Array:
        return np.asarray(-2 * targets.shares * (predictions.values - targets.labels) / (_variance(targets) or 1.0))


def _variance(targets: Rows) -> float:
    labels = targets.labels - targets.labels[targets.shares.argmax()]  # So that equal labels give exactly 0.
    return float(targets.shares @ (labels - targets.shares @ labels) ** 2)
