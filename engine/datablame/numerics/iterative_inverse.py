"""The inverse Hessian by conjugate gradient, for models too wide for a dense one, such as those on TF-IDF."""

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
    def curvatures(self) -> Array:
        """Each row's, (n, C, C)."""
        return self.objective.curvatures(self.theta, slice(None))

    @cached_property
    def diagonal(self) -> Array:
        """The Hessian's, (d, C)."""
        x = self.objective.features
        squares = x.power(2) if sparse.issparse(x) else x**2
        return np.asarray(squares.T @ np.einsum("icc->ic", self.curvatures) + self.objective.l2[:, None] + 1e-12)

    def solve(self, vectors: Array) -> Array:
        """H⁻¹ v for vectors (k, d, C)."""
        inverse_diagonal = 1 / self.diagonal.ravel()

        def precondition(vector: Array) -> Array:
            return np.asarray(inverse_diagonal * vector)

        solutions = [
            conjugate_gradient(self._hessian_product, precondition, vector[None], self.tolerance, _ITERATIONS)
            for vector in vectors.reshape(len(vectors), -1)
        ]
        return np.concatenate(solutions).reshape(vectors.shape)

    def _hessian_product(self, vector: Array) -> Array:
        x, direction = self.objective.features, vector.reshape(self.theta.shape)
        curved_outputs = np.einsum("iab,ib->ia", self.curvatures, x @ direction)
        return np.asarray(x.T @ curved_outputs + self.objective.l2[:, None] * direction).reshape(1, -1)

    def leave_one_out_variances(self) -> Array:
        """J (H − H_i)⁻¹ Jᵀ for each row, with the Hessian replaced by its diagonal: (n, C)."""
        curvatures = np.einsum("icc->ic", self.curvatures)
        variances = np.empty(curvatures.shape)
        for rows in blocks(len(curvatures), 2000):
            x = sparse.coo_matrix(self.objective.features[rows])
            squares = x.data[:, None] ** 2
            diagonal_without_row = np.maximum(self.diagonal[x.col] - squares * curvatures[rows][x.row], 1e-12)
            for output, terms in enumerate((squares / diagonal_without_row).T):
                variances[rows, output] = np.bincount(x.row, weights=terms, minlength=x.shape[0])
        return variances
