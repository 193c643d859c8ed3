"""The Hessian without its terms between outputs, which is cheap to invert however many outputs there are.

That leaves a matrix over the columns for each output. For one-against-the-rest losses it is the whole Hessian. For a
softmax it is near it when each class is mistaken for several others. Where those matrices are too many to hold, they
share one basis, in which each is nearly diagonal. Where even one is too large, as on TF-IDF, their diagonals serve.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse

from datablame.numerics.arrays import Array, blocks, dense, squared
from datablame.numerics.linear.inverse_hessian import symmetric_inverse
from datablame.numerics.objective import MAX_PARAMETERS, Objective, weighted_gram
from datablame.numerics.threads import on_all_cores
from datablame.progress import track

_LEAST = 1e-12
"""Keeps a column with no curvature from dividing by zero."""
_MAX_BASIS = 4100
"""Room for an embedding of 4,096 columns and an intercept. The basis is cubic in that width."""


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
        parts = blocks(len(curvatures), 4 * self.inverses.shape[1] + len(self.inverses))
        for rows in track(parts, "Measuring each row's leverage"):
            x = dense(objective.features[rows])
            for output, inverse in enumerate(self.inverses):
                variances[rows, output] = np.einsum("ij,ij->i", x @ inverse, x)
        return np.asarray(variances / np.maximum(1 - curvatures * variances, _LEAST))


@dataclass(frozen=True, eq=False)
class SharedBasis:
    """In the basis, an output's matrix is taken as a diagonal, plus a term of rank one for the mean of its rows.

    By Sherman and Morrison its inverse is then diag(a) − b bᵀ.
    """

    basis: Array
    """(d, d), by columns."""
    diagonals: Array
    """a, (C, d)."""
    corrections: Array
    """b, (C, d)."""

    @property
    def inverse_diagonal(self) -> Array:
        return np.asarray(self.diagonals @ squared(self.basis).T - squared(self.corrections @ self.basis.T))

    def solve(self, vectors: Array) -> Array:
        rotated = (vectors.reshape(-1, len(self.basis)) @ self.basis).reshape(vectors.shape)
        solved = rotated * self.diagonals - np.vecdot(rotated, self.corrections)[..., None] * self.corrections
        return np.asarray(solved.reshape(-1, len(self.basis)) @ self.basis.T).reshape(vectors.shape)

    def leave_one_out_variances(self, objective: Objective, curvatures: Array) -> Array:
        """Diagonals hold little of any one row, so only its share of the mean is taken out."""
        variances = np.empty(curvatures.shape)
        shares = np.minimum(curvatures / (curvatures.sum(axis=0) + _LEAST), 1 - 1e-3)
        for rows in blocks(len(curvatures), len(self.basis) + len(self.diagonals), least=1000):
            rotated = objective.features[rows] @ self.basis
            variances[rows] = squared(rotated) @ self.diagonals.T - squared(rotated @ self.corrections.T)
        return np.asarray(variances.clip(0) / (1 - shares) ** 2)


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


Preconditioner = OutputBlocks | SharedBasis | Diagonal


def precondition(objective: Objective, theta: Array) -> Preconditioner:
    width, output_count = theta.shape
    curvatures = objective.curvature_diagonals(theta)
    if output_count * width**2 <= MAX_PARAMETERS**2:
        return _output_blocks(objective, curvatures)
    if width <= _MAX_BASIS and not sparse.issparse(objective.features):
        return _shared_basis(objective, curvatures)
    diagonal = squared(objective.features).T @ curvatures + objective.l2[:, None]
    return Diagonal(np.ascontiguousarray(1 / (diagonal.T + _LEAST)))


def _shared_basis(objective: Objective, curvatures: Array) -> SharedBasis:
    """The basis makes both the penalty and the outputs' mean matrix diagonal."""
    width = len(objective.l2)
    parts = blocks(len(curvatures), width, least=1000)
    mean_matrix = np.diag(objective.l2 + _LEAST)
    for rows in parts:
        mean_matrix += weighted_gram(objective.features[rows], curvatures[rows].mean(axis=1))
    mean_matrix[np.diag_indices(width)] *= 1 + 1e-10
    penalties, basis = linalg.eigh(np.diag(objective.l2), mean_matrix)
    totals = curvatures.sum(axis=0)[:, None] + _LEAST
    sums, squares = np.zeros((2, len(totals), width))
    for rows in parts:
        rotated = objective.features[rows] @ basis
        sums += curvatures[rows].T @ rotated
        squares += curvatures[rows].T @ squared(rotated)
    means = sums / np.sqrt(totals)
    # The floor is for the intercept, which has neither a spread nor a penalty.
    diagonals = 1 / (np.maximum(squares - means**2, 1e-3 * squares) + penalties.clip(0) + _LEAST)
    corrections = diagonals * means / np.sqrt(1 + np.vecdot(diagonals * means, means))[:, None]
    return SharedBasis(basis, diagonals, corrections)


def _output_blocks(objective: Objective, curvatures: Array) -> OutputBlocks:
    width, output_count = len(objective.l2), curvatures.shape[1]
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
