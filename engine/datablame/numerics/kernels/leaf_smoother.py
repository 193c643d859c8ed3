"""Solving with the leaf kernel: k* (μI + W K)⁻¹, in single precision like the kernel.

With λ = 0 each row of K W adds up to 1, so A = W^½ K W^½ + μI has its spectrum in [μ, 1 + μ]. It is so well conditioned
that a factor loses few digits, and conjugate gradient needs few steps.
"""

from collections.abc import Callable

import numpy as np
from scipy import linalg, sparse

from datablame.numerics.arrays import FLOPS, Array, blocks, normalised
from datablame.numerics.iterative_solvers import conjugate_gradient
from datablame.numerics.kernels.leaves import LeafKernel

MOST_KEPT_CELLS = 12_000_000
"""Up to this size, over all of a model's outputs, a factor is kept for later questions."""
MOST_FACTORED = 6_500
"""Rows or leaves."""
MOST_EXACT_SELF_WEIGHTS = 1_200
"""They take a dense inverse, which up to here costs less than the refits. The estimate ranks rows nearly alike."""
TOLERANCE = 1e-4
"""About what single precision can reach, and ample for a ranking."""
_USUAL_STEPS, _MOST_STEPS = 15, 200
"""Of conjugate gradient. The usual number follows from the spectrum above."""
_NEGLIGIBLE_SECONDS = 0.02
"""Added to the iterative way's cost, so that an exact way wins wherever both are quick."""

Way = Callable[[Array, Array | None], Array]


class LeafSmoother:
    """It takes whichever of three equal ways is the cheapest for the size of the question."""

    def __init__(self, kernel: LeafKernel, damping: float, outputs: int = 1) -> None:
        """`outputs` says how many such smoothers the model needs, since they share the memory."""
        self._kernel, self._damping, self._outputs = kernel, damping, outputs
        self._root = np.sqrt(np.maximum(kernel.weights, 1e-12 * kernel.weights.max()))
        self._train_rows = np.arange(len(kernel.weights))
        self._kept_factors: dict[str, Array] = {}

    def weights(self, rows: Array, mix: Array | None = None) -> Array:
        seconds = self._seconds_by_way(len(rows if mix is None else mix))
        return min(seconds, key=seconds.__getitem__)(rows, mix)

    def self_weights(self) -> Array:
        """For many rows it comes from K's diagonal alone, which gives an upper bound."""
        if len(self._train_rows) > MOST_EXACT_SELF_WEIGHTS:
            diagonal = self._kernel.diagonal()
            return np.asarray(diagonal / (self._damping + self._kernel.weights * diagonal))
        if self._kernel.leaf_count < len(self._train_rows):
            train = self._kernel.features(self._train_rows)
            inverse = _inverse(self._damped_factor(self._gram_over_leaves(train)))
            return np.asarray(train.multiply(train @ inverse).sum(axis=1), float)
        matrix = self._gram_over_rows()
        return np.asarray(np.einsum("ij,ij->i", matrix, _inverse(self._damped_factor(matrix.copy()))) / self._root**2)

    def _seconds_by_way(self, count: int) -> dict[Way, float]:
        """Rough costs for `count` right-hand sides. They rest on sizes alone, so a question always goes one way."""
        rows, leaves, trees = len(self._train_rows), self._kernel.leaf_count, self._kernel.tree_count

        def solving(size: int) -> float:
            return float(size**2 * (size / 3 + 2 * count) / FLOPS) if size <= MOST_FACTORED else np.inf

        one_step = rows * (trees * (2e-9 + 5e-10 * count) + 1e-8 * count)
        return {
            self._solve_over_rows: solving(rows) + rows**2 * (1e-8 + 1.5e-10 * trees),
            self._solve_over_leaves: solving(leaves) + rows * trees**2 * 2e-9 + leaves**2 * 1e-8,
            self._iterate: _NEGLIGIBLE_SECONDS + _USUAL_STEPS * one_step,
        }

    def _solve_over_rows(self, rows: Array, mix: Array | None) -> Array:
        factor = self._factor("rows", self._gram_over_rows)
        return np.asarray(_solve(factor, self._kernel.rows(rows, mix) * self._root) / self._root)

    def _solve_over_leaves(self, rows: Array, mix: Array | None) -> Array:
        """φ*ᵀ (μI + Φᵀ W Φ)⁻¹ Φᵀ, which is the same and has one unknown for each leaf."""
        train, features = self._kernel.features(self._train_rows), self._kernel.features(rows)
        factor = self._factor("leaves", lambda: self._gram_over_leaves(train))
        solved, sizes = normalised(_solve(factor, features.toarray() if mix is None else mix @ features))
        return np.asarray((train @ solved.T).T * sizes)

    def _iterate(self, rows: Array, mix: Array | None) -> Array:
        root = self._root.astype(np.float32)

        def product(vectors: Array, _: Array) -> Array:
            return np.asarray(self._kernel.times((vectors * root).T).T * root + np.float32(self._damping) * vectors)

        right_sides, sizes = normalised(self._kernel.rows(rows, mix) * self._root)
        parts = blocks(len(right_sides), max(len(root), self._kernel.leaf_count), least=8)
        solved = [
            conjugate_gradient(product, np.asarray, right_sides[part], TOLERANCE, _MOST_STEPS)[0] for part in parts
        ]
        return np.asarray(np.vstack(solved) * sizes / self._root)

    def _gram_over_rows(self) -> Array:
        """W^½ K W^½."""
        matrix, root = self._kernel.matrix(), self._root.astype(np.float32)
        matrix *= root
        matrix *= root[:, None]
        return matrix

    def _gram_over_leaves(self, train: sparse.csr_array) -> Array:
        return np.asarray((train.T @ train.multiply(self._kernel.weights[:, None].astype(np.float32))).toarray())

    def _factor(self, name: str, gram: Callable[[], Array]) -> Array:
        factor = self._kept_factors.get(name)
        if factor is None:
            factor = self._damped_factor(gram())
        if self._outputs * factor.size <= MOST_KEPT_CELLS:
            self._kept_factors[name] = factor
        return factor

    def _damped_factor(self, gram: Array) -> Array:
        """The lower Cholesky factor, in the place of `gram`."""
        gram[np.diag_indices(len(gram))] += self._damping
        return np.asarray(linalg.cholesky(gram.T, lower=True, overwrite_a=True, check_finite=False))


def _solve(factor: Array, right_sides: Array) -> Array:
    """For right-hand sides (m, size)."""
    scaled, sizes = normalised(right_sides)
    return np.asarray(linalg.cho_solve((factor, True), scaled.T, check_finite=False).T * sizes)


def _inverse(factor: Array) -> Array:
    lower = linalg.lapack.spotri(factor, lower=True, overwrite_c=True)[0]
    return np.asarray(lower + np.tril(lower, -1).T)
