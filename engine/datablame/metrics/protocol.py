"""What a metric has to answer."""

from typing import Protocol

from datablame.data.predictions import Predictions
from datablame.data.rows import Rows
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

    def applies_to(self, targets: Rows, predictions: Predictions) -> bool: ...

    def value(self, targets: Rows, predictions: Predictions) -> float:
        """The true figure, with the targets' weights. It equals scikit-learn's metric of the same name."""

    def gradient(self, targets: Rows, predictions: Predictions) -> Array:
        """The derivative in `predictions.outputs`, in their shape. A metric with steps gives that of a smooth form."""


def sign(metric: Metric) -> int:
    """1 where a helpful row raises the metric, and −1 where it lowers it."""
    return -1 if metric.greater_is_better is False else 1
