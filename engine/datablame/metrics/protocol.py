"""What a metric has to answer."""

from typing import Protocol

from datablame.data.predictions import Predictions
from datablame.data.rows import Rows
from datablame.numerics.arrays import Array


class Metric(Protocol):
    name: str
    """What `measure=` takes."""
    title: str
    """What tables show."""
    greater_is_better: bool

    def applies_to(self, targets: Rows, predictions: Predictions) -> bool: ...

    def value(self, targets: Rows, predictions: Predictions) -> float:
        """The true figure, with the targets' weights. It equals scikit-learn's metric of the same name."""

    def gradient(self, targets: Rows, predictions: Predictions) -> Array:
        """The derivative in `predictions.outputs`, in their shape. A metric with steps gives that of a smooth form."""
