"""Single precision, which doubles the speed of matrix products, and the care that its narrow range takes."""

import numpy as np

from datablame.numerics.arrays import Array

_TINY = 1e-18
"""The product of two smaller numbers could be subnormal, which some processors take a hundred times as long over."""


def can_hold(curvatures: Array) -> bool:
    """Whether a Hessian with this diagonal, and its inverse, are far from both ends of the range."""
    return bool(curvatures.min() > 1e-6 and curvatures.max() < 1e10)


def flushed(values: Array) -> Array:
    """In single precision, with tiny values as 0."""
    single = values.astype(np.float32)
    single[np.abs(single) < _TINY] = 0
    return single


def normalised(rows: Array, dtype: np.dtype) -> tuple[Array, Array]:
    """Rows (k, m) in this precision, and factors (k, 1) that restore them. So a tiny row keeps all its digits."""
    if dtype == np.float64:
        return rows, np.ones((len(rows), 1))
    sizes = np.abs(rows).max(axis=1, keepdims=True) + np.finfo(float).tiny
    return flushed(rows / sizes), sizes
