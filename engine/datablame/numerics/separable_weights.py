"""A matrix of positive weights as a short sum of outer products, each weight kept to within a set share.

Weighting a factored gradient by such a sum leaves it factored. EK-FAC's 1 / (eigenvalue + damping) is close to one,
because its eigenvalues are nearly products of one number for each side.
"""

import numpy as np

from datablame.numerics.arrays import Array

TOLERANCE = 0.01
_STEP = 2


def separated(weights: Array, most_terms: int) -> tuple[Array, Array] | None:
    """The terms' two sides, (terms, rows) and (terms, columns), or None if more than `most_terms` are needed."""
    if len(weights) > weights.shape[1]:
        sides = separated(weights.T, most_terms)
        return None if sides is None else (sides[1], sides[0])
    weights = weights.astype(float)
    row_scale = weights.mean(axis=1, keepdims=True)
    column_scale = (weights / row_scale).mean(axis=0)
    balanced = weights / row_scale / column_scale
    left = np.linalg.eigh(balanced @ balanced.T)[1].T[::-1][:most_terms]
    right = left @ balanced
    error = balanced.copy()
    for start in range(0, len(left), _STEP):
        stop = start + _STEP
        error -= left[start:stop].T @ right[start:stop]
        if (np.abs(error) <= TOLERANCE * balanced).all():
            return left[:stop] * row_scale.T, right[:stop] * column_scale
    return None
