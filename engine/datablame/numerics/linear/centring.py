"""Moving columns that lie far from zero, such as timestamps, to around zero.

A column of 1e7 ± 1 is nearly parallel to the intercept, and squaring that in the Hessian uses up all 16 digits. An
unpenalised constant column takes up any shift exactly, so the centred model is the same model:

    x θ = (x − μ) θ + μ θ
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from datablame.numerics.arrays import Array, Matrix, dense

_FAR = 100
"""In ranges of the column. Nearer ones lose at most a few digits, and stay as the user has them."""


@dataclass(frozen=True, eq=False)
class Centring:
    offsets: Array
    """What is taken off each column, (d,). Zero for most."""
    constant_column: int
    constant_value: float

    def features(self, features: Matrix) -> Matrix:
        if not sparse.issparse(features):
            return features - self.offsets
        ones = sparse.csr_matrix(np.ones((features.shape[0], 1)))
        return sparse.csr_matrix(features - ones @ sparse.csr_matrix(self.offsets[None]))

    def apply(self, theta: Array) -> Array:
        """Parameters (..., d, C) for the centred columns, from those for the original ones."""
        return self._shifted(theta, 1.0)

    def restore(self, theta: Array) -> Array:
        """The inverse of `apply`."""
        return self._shifted(theta, -1.0)

    def _shifted(self, theta: Array, sign: float) -> Array:
        shifted = theta.copy()
        shifted[..., self.constant_column, :] += sign * (self.offsets @ theta) / self.constant_value
        return shifted


def find(features: Matrix, is_penalised: Array) -> Centring | None:
    """None where no column is far from zero, or no constant column is free to take up the shift."""
    lowest, highest = dense(features.min(axis=0)).ravel(), dense(features.max(axis=0)).ravel()
    middle, is_constant = (lowest + highest) / 2, lowest == highest
    free_constants = np.flatnonzero(is_constant & (middle != 0) & ~is_penalised)
    is_far = ~is_constant & (np.abs(middle) > _FAR * (highest - lowest))
    if not len(free_constants) or not is_far.any():
        return None
    column = int(free_constants[-1])
    return Centring(offsets=np.where(is_far, middle, 0.0), constant_column=column, constant_value=float(middle[column]))
