"""The parameters of a linear head."""

from typing import Any

import numpy as np

from datablame.numerics.arrays import Array, dense


def has_intercept(head: Any) -> bool:
    return bool(getattr(head, "fit_intercept", True))


def parameters(head: Any) -> Array:
    """θ as (features, outputs), with the intercept as one more row if there is one."""
    coefficients = np.atleast_2d(dense(head.coef_)).T.astype(np.float64)
    return np.vstack([coefficients, np.ravel(head.intercept_)]) if has_intercept(head) else coefficients
