"""The scale on which numeric labels are compared."""

import numpy as np

from datablame.numerics.arrays import Array

_NORMAL_DECILE_RANGE = 2.56


class LabelScale:
    """Standardises labels by their quantiles, after taking logs if that makes skewed ones more even."""

    def __init__(self, labels: Array) -> None:
        positive = labels[labels > 0]
        self._shift = float(np.quantile(positive, 0.05)) if 0 < len(positive) < len(labels) else 0.0
        self.is_log = False
        if labels.min() >= 0 and len(positive) and _skewness(labels) > 0.2:
            self.is_log = abs(_skewness(np.log(labels + self._shift))) < _skewness(labels)
        values = self._logged_if_skewed(labels)
        low, self._median, high = np.quantile(values, [0.1, 0.5, 0.9])
        self._spread = (high - low) / _NORMAL_DECILE_RANGE or values.std() or 1.0

    def transform(self, labels: Array) -> Array:
        return np.asarray((self._logged_if_skewed(labels) - self._median) / self._spread)

    def inverse_transform(self, values: Array) -> Array:
        values = values * self._spread + self._median
        return np.asarray(np.maximum(np.exp(values) - self._shift, 0) if self.is_log else values)

    def _logged_if_skewed(self, labels: Array) -> Array:
        return np.asarray(np.log(np.maximum(labels + self._shift, 1e-300))) if self.is_log else labels


def _skewness(values: Array) -> float:
    """By quantiles, which a few wrong labels cannot move."""
    low, median, high = np.quantile(values, [0.1, 0.5, 0.9])
    return float((high + low - 2 * median) / (high - low or 1))
