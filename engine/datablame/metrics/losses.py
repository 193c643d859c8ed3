"""The mean of each target's loss."""

from dataclasses import dataclass

import numpy as np

from datablame.data.predictions import Predictions
from datablame.data.rows import Rows
from datablame.errors import UnavailableError
from datablame.numerics.arrays import Array

_SMALLEST_PROBABILITY = np.finfo(float).eps


class LogLoss:
    """In nats."""

    name = "log_loss"
    title = "log loss"
    greater_is_better = False
    has_gradient = True

    def is_of_one_class(self, class_count: int) -> bool:
        return False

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
class ModelLoss:
    """Whichever loss the model is judged by. Estimators explain it directly, so it needs no derivative."""

    title: str
    name = "loss"
    greater_is_better = has_gradient = False

    def is_of_one_class(self, class_count: int) -> bool:
        return False

    def applies_to(self, targets: Rows, predictions: Predictions) -> bool:
        return True

    def value(self, targets: Rows, predictions: Predictions) -> float:
        return float(targets.shares @ predictions.losses)

    def gradient(self, targets: Rows, predictions: Predictions) -> Array:
        raise UnavailableError("The model's own loss is explained without a derivative; use the measure 'loss'.")
