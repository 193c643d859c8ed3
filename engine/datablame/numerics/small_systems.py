"""Solving many small positive definite systems at once.

LAPACK spends most of a tiny system's time on being called. With the systems on the last axis, each step of a
factorisation is one long loop over all of them.
"""

import numpy as np

from datablame.numerics.arrays import Array

_MAX_SIZE = 32
_LEAST_COUNT = 100


def solve_many(matrices: Array, right_sides: Array) -> Array:
    """x (m, K) for matrices (m, m, K) and right sides (m, K)."""
    size, count = right_sides.shape
    if size > _MAX_SIZE or count < _LEAST_COUNT:
        return np.asarray(np.linalg.solve(matrices.transpose(2, 0, 1), right_sides.T[..., None])[..., 0].T)
    # A = Uᵀ D⁻¹ U with D the diagonal of U, a row at a time. The right sides are eliminated as one more column.
    upper = np.concatenate([matrices, right_sides[:, None]], axis=1)
    pivots = np.einsum("iik->ik", upper[:, :size])
    for row in range(1, size):
        upper[row, row:] -= np.einsum("ik,ijk->jk", upper[:row, row] / pivots[:row], upper[:row, row:])
    solutions = upper[:, size]
    for row in reversed(range(size)):
        solutions[row] /= pivots[row]
        solutions[:row] -= upper[:row, row] * solutions[row]
    return solutions.copy()
