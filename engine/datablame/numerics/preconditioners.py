"""The Hessian without its terms between outputs, which is cheap to invert however many outputs there are.

That leaves a matrix over the columns for each output. For one-against-the-rest losses it is the whole Hessian. For a
softmax it is near it when each class is mistaken for several others. Where those matrices are too large, as on
TF-IDF, only their diagonals are kept.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from datablame.numerics.arrays import FLOPS, Array, blocks, dense, squared
from datablame.numerics.inverse_hessian import symmetric_inverse
from datablame.numerics.objective import MAX_PARAMETERS, Objective, weighted_gram
from datablame.numerics.threads import on_all_cores
from datablame.progress import track

_LEAST = 1e-12


@dataclass(frozen=True, eq=False)
class OutputBlocks:
    inverses: Array
    """(C, d, d)."""

    @property
    def inverse_diagonal(self) -> Array:
        """(C, d)."""
        return np.asarray(np.einsum("cjj->cj", self.inverses))

    def solve(self, vectors: Array) -> Array:
        """For vectors (k, C, d)."""
        return np.asarray(vectors.transpose(1, 0, 2) @ self.inverses).transpose(1, 0, 2)

    def leave_one_out_variances(self, objective: Objective, curvatures: Array) -> Array:
        """x (B − B_i)⁻¹ xᵀ for each row and each output's block B, as (n, C)."""
        variances = np.empty(curvatures.shape)
        seconds = 2 * len(curvatures) * self.inverses.size / FLOPS
        parts = blocks(len(curvatures), 4 * self.inverses.shape[1] + len(self.inverses))
        for rows in track(parts, "Measuring each row's leverage", seconds):
            x = dense(objective.features[rows])
            for output, inverse in enumerate(self.inverses):
                variances[rows, output] = np.einsum("ij,ij->i", x @ inverse, x)
        return np.asarray(variances / np.maximum(1 - curvatures * variances, _LEAST))


@dataclass(frozen=True, eq=False)
class Diagonal:
    inverse_diagonal: Array
    """(C, d)."""

    def solve(self, vectors: Array) -> Array:
        return np.asarray(vectors * self.inverse_diagonal)

    def leave_one_out_variances(self, objective: Objective, curvatures: Array) -> Array:
        variances = np.empty(curvatures.shape)
        for rows in blocks(len(curvatures), 2000):
            x = sparse.coo_matrix(objective.features[rows])
            squares = x.data**2
            for output, inverse in enumerate(self.inverse_diagonal):
                without_row = np.maximum(1 / inverse[x.col] - squares * curvatures[rows, output][x.row], _LEAST)
                variances[rows, output] = np.bincount(x.row, weights=squares / without_row, minlength=x.shape[0])
        return variances


Preconditioner = OutputBlocks | Diagonal


def precondition(objective: Objective, theta: Array) -> Preconditioner:
    width, output_count = theta.shape
    curvatures = objective.curvature_diagonals(theta)
    if output_count * width**2 > MAX_PARAMETERS**2:
        diagonal = squared(objective.features).T @ curvatures + objective.l2[:, None]
        return Diagonal(np.ascontiguousarray(1 / (diagonal.T + _LEAST)))
    matrices = np.zeros((output_count, width, width))
    for rows in blocks(len(curvatures), width, least=1000):
        _add_grams(matrices, dense(objective.features[rows]), curvatures[rows])

    def invert(output: int) -> None:
        matrices[output] = symmetric_inverse(matrices[output] + np.diag(objective.l2 + _LEAST))[0]

    on_all_cores(invert, range(output_count))
    return OutputBlocks(matrices)


def _add_grams(matrices: Array, x: Array, curvatures: Array) -> None:
    def add(output: int) -> None:
        matrices[output] += weighted_gram(x, curvatures[:, output])

    on_all_cores(add, range(len(matrices)))
