"""What a metric has to answer, and what the smooth forms of metrics share."""

from typing import Protocol

import numpy as np

from datablame.data.predictions import Predictions
from datablame.data.rows import Rows
from datablame.errors import UnavailableError
from datablame.numerics.arrays import Array


class Metric(Protocol):
    @property
    def name(self) -> str:
        """What `measure=` takes."""

    @property
    def title(self) -> str:
        """What tables show."""

    @property
    def greater_is_better(self) -> bool | None:
        """None for a figure that is neither good nor bad, such as a rate."""

    @property
    def has_gradient(self) -> bool:
        """Without one, only the methods that retrain can follow it."""

    def is_of_one_class(self, class_count: int) -> bool:
        """Whether its value turns on which class is the positive one."""
        return False

    def applies_to(self, targets: Rows, predictions: Predictions) -> bool:
        return True

    def value(self, targets: Rows, predictions: Predictions) -> float:
        """The true figure, with the targets' weights. It equals scikit-learn's metric of the same name."""

    def gradient(self, targets: Rows, predictions: Predictions) -> Array:
        """The derivative in `predictions.outputs`, in their shape. A metric with steps gives that of a smooth form."""
        raise UnavailableError(
            f"The {self.title} has no derivative; use a method that retrains, such as downsampling, or another metric."
        )


def sign(metric: Metric) -> int:
    """1 where a helpful row raises the metric, and −1 where it lowers it."""
    return -1 if metric.greater_is_better is False else 1


# A smooth form puts a sigmoid, in the log odds, in place of a step.


PROBABILITY_FLOOR = 0.005
"""Added to a probability before its logarithm is taken, since a forest gives some classes no chance at all."""
_RELATIVE_WIDTH = 0.15
"""Tuned: `benchmarks.metrics` would show a change."""


def sigmoid_width(log_odds: Array) -> float:
    """The scale of the sigmoid: about how far the log odds move when some training rows go."""
    return _RELATIVE_WIDTH * float(log_odds.std()) or 1.0


def counted_classes(targets: Rows) -> Array:
    """The classes that a metric of one class is averaged over: the positive one or, with none, all of the targets'."""
    positive = targets.target_type.positive
    return np.flatnonzero(np.bincount(targets.labels, targets.shares)) if positive is None else np.array([positive])
