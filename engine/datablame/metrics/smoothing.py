"""What the smooth forms of metrics share. Each puts a sigmoid, in the log odds, in place of a step."""

import numpy as np

from datablame.data.rows import Rows
from datablame.numerics.arrays import Array

FLOOR = 0.005
"""Added to a probability before its logarithm is taken, since a forest gives some classes no chance at all."""
_RELATIVE_WIDTH = 0.15


def width(log_odds: Array) -> float:
    """The scale of the sigmoid: about how far the log odds move when some training rows go."""
    return _RELATIVE_WIDTH * float(log_odds.std()) or 1.0


def counted_classes(targets: Rows) -> Array:
    """The classes that a metric of one class is averaged over: the positive one or, with none, all of the targets'."""
    positive = targets.target_type.positive
    return np.unique(targets.labels[targets.shares > 0]) if positive is None else np.array([positive])
