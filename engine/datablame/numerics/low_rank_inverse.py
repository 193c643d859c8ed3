"""(ΦᵀΦ + λ)⁻¹ for a Φ that is read in blocks of rows, from the leading eigenvectors of ΦᵀΦ.

The other eigenvalues are taken as 0, which matters little while they are below the damping λ.
Memory grows with Φ's width and not with its rows. The eigenvectors come from a random sketch and one more pass, as in
Halko, Martinsson and Tropp, "Finding Structure with Randomness", 2011.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from datablame.numerics.arrays import Array
from datablame.numerics.kernels.nystroem import whitening

_LEAST_EIGENVALUE = 1e-5
"""As a share of the largest. Single precision cannot tell smaller ones from 0."""


@dataclass(frozen=True, eq=False)
class LowRankInverse:
    vectors: Array
    """(rank, width), orthonormal."""
    values: Array

    @property
    def left_out_value(self) -> float:
        """No eigenvalue that was left out is larger, so under this damping they would have changed little."""
        return float(self.values.min()) if len(self.values) else 0.0

    @property
    def weighted_mean_value(self) -> float:
        """With each eigenvalue as its own weight. It is far above the mean where a few directions hold most."""
        return float(np.average(self.values, weights=self.values.astype(float))) if len(self.values) else 1.0

    def solve(self, rows: Array, damping: float) -> Array:
        """Each of the rows times the inverse."""
        shrinkage = self.values / (self.values + damping)
        return np.asarray((rows - (rows @ self.vectors.T * shrinkage) @ self.vectors) / damping)


def leading_eigenvectors(times_gram: Callable[[Array], Array], *, width: int, rank: int, seed: int) -> LowRankInverse:
    """`times_gram` multiplies rows by ΦᵀΦ, and is called twice."""
    sketch = np.random.default_rng(seed).standard_normal((min(rank, width), width), np.float32)
    basis = linalg.qr(times_gram(sketch).T, mode="economic")[0].T
    product = times_gram(basis)
    # Nyström's form, ΦᵀΦ ≈ productᵀ (basis productᵀ)⁻¹ product, through eigenvectors of small matrices alone.
    root = whitening((basis @ product.T).astype(float), least_share=_LEAST_EIGENVALUE).T.astype(product.dtype) @ product
    rotation = whitening(root.astype(float) @ root.astype(float).T, least_share=_LEAST_EIGENVALUE)
    values = 1 / np.square(rotation).sum(axis=0)
    return LowRankInverse(rotation.T.astype(root.dtype) @ root, values.astype(root.dtype))
