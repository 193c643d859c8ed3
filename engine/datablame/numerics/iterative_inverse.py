"""Linear models with too many parameters for a dense Hessian, such as those on TF-IDF. Features stay sparse."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from datablame.numerics.arrays import Array, blocks
from datablame.numerics.iterative_solvers import conjugate_gradient
from datablame.numerics.objective import Objective

_ITERATIONS = 500


@dataclass(frozen=True, eq=False)
class IterativeInverse:
    objective: Objective
    theta: Array
    tolerance: float = 1e-6
    flat_directions = 0

    @cached_property
    def _curvatures(self) -> Array:
        return self.objective.curvatures(self.theta, slice(None))

    @cached_property
    def diagonal(self) -> Array:
        x, bends = self.objective.features, np.einsum("icc->ic", self._curvatures)
        return np.asarray((x.power(2) if sparse.issparse(x) else x**2).T @ bends + self.objective.l2[:, None] + 1e-12)

    def solve(self, vectors: Array) -> Array:
        """H⁻¹ v for vectors (k, d, C), by conjugate gradient."""
        flat, scale = vectors.reshape(len(vectors), -1), 1 / self.diagonal.ravel()
        solved = [
            conjugate_gradient(self._product, scale.__mul__, one[None], self.tolerance, _ITERATIONS) for one in flat
        ]
        return np.concatenate(solved).reshape(vectors.shape)

    def _product(self, vector: Array) -> Array:
        x, moves = self.objective.features, vector.reshape(self.theta.shape)
        curved = np.einsum("iab,ib->ia", self._curvatures, x @ moves)
        return np.asarray(x.T @ curved + self.objective.l2[:, None] * moves).reshape(1, -1)

    def responses_without(self) -> Array:
        """J (H − H_i)⁻¹ Jᵀ for each row, with the Hessian's diagonal in its place: (rows, C)."""
        bends, found = np.einsum("icc->ic", self._curvatures), []
        for rows in blocks(len(bends), 2000):
            x = sparse.coo_matrix(self.objective.features[rows])
            squares = x.data[:, None] ** 2
            shares = squares / np.maximum(self.diagonal[x.col] - squares * bends[rows][x.row], 1e-12)
            found.append(np.stack([np.bincount(x.row, column, x.shape[0]) for column in shares.T], axis=1))
        return np.concatenate(found)
