"""The Hessian without its terms between outputs, which is cheap to invert however many outputs there are.

That leaves a matrix over the columns for each output. For one-against-the-rest losses it is the whole Hessian. For a
softmax it is near it when each class is mistaken for several others. Where those matrices are too many to hold, they
share one basis, in which each is nearly diagonal. With fewer rows than columns, each is inverted over the rows. For
sparse features, as of TF-IDF, products are so cheap that the diagonals often serve best.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse

from datablame.numerics.arrays import Array, Matrix, blocks, dense, squared, squared_norms, weighted_gram
from datablame.numerics.linear.inverse_hessian import symmetric_inverse
from datablame.numerics.objective import Objective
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
            x = objective.features[rows]
            for output, inverse in enumerate(self.inverses):
                variances[rows, output] = np.einsum("ij,ij->i", x @ inverse, dense(x))
        return np.asarray(variances / np.maximum(1 - curvatures * variances, _LEAST))


class RowSpace:
    """The same blocks, each inverted through G = (X Λ⁻¹ Xᵀ + diag(1 / curvature))⁻¹ by Woodbury's identity.

    Λ is the penalty. The columns Z that have none, such as the intercept's, are solved for apart.
    """

    def __init__(self, objective: Objective, curvatures: Array) -> None:
        self._features, self._is_free = objective.features, objective.l2 == 0
        self._free = dense(objective.features[:, self._is_free])
        self._variances = 1 / np.where(self._is_free, np.inf, objective.l2)
        self._noise = 1 / np.maximum(curvatures, 1e-9 * curvatures.max() + _LEAST)
        kernel = weighted_gram(objective.features.T, self._variances)
        jitter = 1e-13 * kernel.diagonal()  # Equal rows must not break the factor.
        self._factors = [
            linalg.cholesky((kernel + np.diag(noise + jitter)).T, lower=True, overwrite_a=True, check_finite=False)
            for noise in self._noise.T
        ]

    def solve(self, vectors: Array) -> Array:
        solved = vectors * self._variances
        for output, factor in enumerate(self._factors):
            right_sides = np.c_[self._features @ solved[:, output].T, self._free]
            duals, of_free = np.hsplit(
                linalg.cho_solve((factor, True), right_sides, check_finite=False), [len(vectors)]
            )
            left = vectors[:, output, self._is_free].T - self._free.T @ duals
            free_parameters = np.linalg.solve(self._free.T @ of_free, left)
            solved[:, output] -= (self._features.T @ (duals + of_free @ free_parameters)).T * self._variances
            solved[:, output, self._is_free] = free_parameters.T
        return solved

    def leave_one_out_variances(self, objective: Objective, curvatures: Array) -> Array:
        """1 / G_ii less 1 / curvature, as for a Gaussian process, once Z's directions are taken out of G."""
        precisions = []
        for factor in self._factors:
            root = linalg.lapack.dtrtri(factor, lower=True)[0]
            of_free = root.T @ np.linalg.qr(root @ self._free)[0]
            precisions.append(squared_norms(root.T) - squared_norms(of_free))
        return np.asarray(np.maximum(1 / np.transpose(precisions) - self._noise, 0))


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


Preconditioner = OutputBlocks | RowSpace | SharedBasis | Diagonal


def precondition(objective: Objective, theta: Array, seconds: float = 0.0) -> Preconditioner:
    """The blocks in their cheaper form. For sparse features they may take one solve's time, and these `seconds`."""
    curvatures, is_sparse = objective.curvature_diagonals(theta), sparse.issparse(objective.features)
    if objective.interpolates:
        return RowSpace(objective, curvatures)
    over_columns, over_rows = objective.blocks_seconds(theta)
    if min(over_columns, over_rows) < (objective.iterating_seconds(theta) + seconds if is_sparse else np.inf):
        return _output_blocks(objective, curvatures) if over_columns <= over_rows else RowSpace(objective, curvatures)
    if len(theta) <= _MAX_BASIS and not is_sparse:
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
        _add_grams(matrices, objective.features[rows], curvatures[rows])

    def invert(output: int) -> None:
        matrices[output] = symmetric_inverse(matrices[output] + np.diag(objective.l2 + _LEAST))[0]

    on_all_cores(invert, range(output_count))
    return OutputBlocks(matrices)


def _add_grams(matrices: Array, x: Matrix, curvatures: Array) -> None:
    def add(output: int) -> None:
        matrices[output] += weighted_gram(x, curvatures[:, output])

    on_all_cores(add, range(len(matrices)))
