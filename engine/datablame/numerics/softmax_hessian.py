"""The Hessian of the softmax loss, from one weighted Gram matrix for each pair of classes.

Between two classes a row's curvature is −w p p′, and that of a class with itself is minus the sum of those. So no
digit is lost to 1 − p, and most rows have nothing to add to most pairs.
"""

import numpy as np

from datablame.numerics.arrays import Array, Matrix, blocks, dense, squared
from datablame.numerics.threads import on_all_cores

_ROUNDING_ERRORS = 8
"""Terms are dropped only while they add up to this many rounding errors of the diagonal."""
_WORTH_THREADS = 1e8
"""Operations in a block of rows."""


def softmax_hessian(features: Matrix, probabilities: Array, weights: Array, *, diagonal: Array, dtype: type) -> Array:
    """(d, C, d, C), without the penalty. `diagonal` (d, C) has the penalty, and tells which terms are negligible."""
    width, class_count = diagonal.shape
    by_classes: Array = np.zeros((class_count, class_count, width, width), dtype)
    negligible = _ROUNDING_ERRORS * np.finfo(dtype).eps * width / len(weights)
    column_scales = 1 / np.maximum(diagonal.min(axis=1), 1e-150)
    for rows in blocks(len(weights), width + class_count, least=1000):
        x = dense(features[rows])
        _add_pairs(
            by_classes,
            x.astype(dtype, order="C", copy=False),
            np.multiply(probabilities[rows].T, np.sqrt(weights[rows]), order="C"),
            floors=negligible / (squared(x) @ column_scales + 1e-150),
        )
    for first, row in enumerate(by_classes):
        by_classes[first + 1 :, first] = row[first + 1 :]
        row[first] = -row.sum(axis=0)
    return np.ascontiguousarray(by_classes.transpose(2, 0, 3, 1))


def _add_pairs(by_classes: Array, x: Array, factors: Array, *, floors: Array) -> None:
    """Above the diagonal. A row's weight in a pair is the product of two `factors` (C, rows), if above its floor."""

    def add_later_classes(first: int) -> None:
        for second, pair_weights in enumerate(factors[first] * factors[first + 1 :], first + 1):
            kept = np.flatnonzero(pair_weights > floors)
            scaled = x.take(kept, axis=0)
            scaled *= np.sqrt(pair_weights[kept]).astype(x.dtype)[:, None]
            by_classes[first, second] -= scaled.T @ scaled

    classes = range(len(factors) - 1)
    if len(x) * by_classes.size > _WORTH_THREADS:
        on_all_cores(add_later_classes, classes)
    else:
        for first in classes:
            add_later_classes(first)
