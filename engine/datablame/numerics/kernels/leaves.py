"""The leaf kernel of some trees, and solving with it.

    K(x, x′) = mean over trees of [same leaf] / (Σ w of the training rows in that leaf + λ)

K = Φ D Φᵀ for a sparse Φ with one entry for each row and tree, so a product by K costs rows × trees. With λ = 0 each
row of K W adds up to 1, so W^½ K W^½ + μI has its spectrum in [μ, 1 + μ], and conjugate gradient needs few steps.
"""

from functools import cached_property

import numpy as np
from scipy import linalg, sparse

from datablame.numerics.arrays import Array, blocks
from datablame.numerics.iterative_solvers import conjugate_gradient

MOST_KEPT_CELLS = 6_000_000
"""Up to this size, over all of a model's outputs, K is formed, factored and kept."""
MOST_FACTORED = 6_500
"""Many targets at once are worth a factor of this many rows or leaves, which is dropped afterwards."""
MANY_TARGETS = 100
MOST_EXACT_SELF_WEIGHTS = 4_000
TOLERANCE = 1e-4
_MOST_STEPS = 200


class LeafKernel:
    def __init__(self, leaves: Array, weights: Array, penalty: float) -> None:
        """`leaves` is (all rows, trees), and `weights` has one for each training row."""
        self._leaves, self.weights = leaves, weights
        self._starts = np.r_[0, np.cumsum(leaves.max(axis=0).astype(np.int64) + 1)]
        self._train = self._indicators(leaves[: len(weights)])
        mass = self._train.T @ weights.astype(np.float32)
        scale = np.where(mass > 0, 1 / (np.maximum(mass, 1e-12) + penalty) / leaves.shape[1], 0)
        self._scale = scale.astype(np.float32)
        self.leaf_count = int(np.count_nonzero(scale))

    def rows(self, rows: Array, mix: Array | None = None) -> Array:
        """K between these rows, or their combinations `mix`, and the training rows."""
        if mix is None and len(rows) >= MANY_TARGETS:
            return np.asarray((self._scaled(rows) @ self._train.T).toarray(), float)
        # A few dense columns are cheaper than transposing all the leaves.
        mix = np.eye(len(rows)) if mix is None else mix
        size = np.abs(mix).max(axis=1, keepdims=True) + 1e-300  # Single precision could not hold the smallest.
        by_leaf = self._scaled(rows).T @ (mix / size).T.astype(np.float32)
        return np.asarray((self._train @ by_leaf).T * size)

    def times(self, vectors: Array) -> Array:
        """K v over the training rows, for vectors (training rows, m)."""
        return np.asarray(self._train @ (self._scale[:, None] * (self._train.T @ vectors.astype(np.float32))))

    def diagonal(self) -> Array:
        return np.asarray(self._train @ self._scale, float)

    def features(self, rows: Array) -> sparse.csr_array:
        """Φ D^½ for these rows, over the leaves that hold training rows."""
        used = np.flatnonzero(self._scale)
        return sparse.csr_array(self._indicators(self._leaves[rows])[:, used].multiply(np.sqrt(self._scale[used])))

    def _scaled(self, rows: Array) -> sparse.csr_array:
        indicators = self._indicators(self._leaves[rows])
        indicators.data = self._scale[indicators.indices]
        return indicators

    def _indicators(self, leaves: Array) -> sparse.csr_array:
        index_type = np.int32 if max(leaves.size, self._starts[-1]) < 2**31 else np.int64
        columns = np.add(leaves, self._starts[:-1], dtype=index_type, order="C", casting="unsafe").ravel()
        ends: Array = np.arange(0, leaves.size + 1, leaves.shape[1], dtype=index_type)
        return sparse.csr_array((np.ones(leaves.size, np.float32), columns, ends), (len(leaves), self._starts[-1]))


class PlainSmoother:
    """The kernel's own row k*, with no solve."""

    has_exact_self_weights = True

    def __init__(self, kernel: LeafKernel) -> None:
        self._kernel = kernel

    def weights(self, rows: Array, mix: Array | None = None) -> Array:
        return self._kernel.rows(rows, mix)

    def self_weights(self) -> Array:
        return self._kernel.diagonal()


class LeafSmoother:
    """k* (μI + W K)⁻¹, by whichever of three equal ways is the cheapest for the size of the question."""

    def __init__(self, kernel: LeafKernel, damping: float, outputs: int = 1) -> None:
        """`outputs` says how many such smoothers the model needs, since they share the memory."""
        self._kernel, self._damping = kernel, damping
        self._root = np.sqrt(np.maximum(kernel.weights, 1e-12 * kernel.weights.max()))
        self._train_rows = np.arange(len(kernel.weights))
        self._keeps_factor = outputs * len(kernel.weights) ** 2 <= MOST_KEPT_CELLS
        self.has_exact_self_weights = len(kernel.weights) <= MOST_EXACT_SELF_WEIGHTS

    def weights(self, rows: Array, mix: Array | None = None) -> Array:
        has_many = mix is None and len(rows) >= MANY_TARGETS
        row_count = len(self._train_rows)
        if has_many and not self._keeps_factor and self._kernel.leaf_count <= min(row_count, MOST_FACTORED):
            return self._solve_over_leaves(rows)
        right_sides = (self._kernel.rows(rows, mix) * self._root).T
        if self._keeps_factor:
            solved = linalg.cho_solve(self._kept_factor, right_sides, check_finite=False)
        elif has_many and row_count <= MOST_FACTORED:
            solved = linalg.cho_solve(self._factor_over_rows(), right_sides, check_finite=False)
        else:
            parts = blocks(right_sides.shape[1], max(row_count, self._kernel.leaf_count), least=8)
            solved = np.hstack([self._iterate(right_sides[:, part]) for part in parts])
        return np.asarray(solved.T / self._root)

    def self_weights(self) -> Array:
        """For many rows it comes from K's diagonal alone, which gives an upper bound."""
        if self.has_exact_self_weights:
            return np.diagonal(self.weights(self._train_rows)).copy()
        diagonal = self._kernel.diagonal()
        return np.asarray(diagonal / (self._damping + self._kernel.weights * diagonal))

    @cached_property
    def _kept_factor(self) -> tuple[Array, bool]:
        return self._factor_over_rows()

    def _factor_over_rows(self) -> tuple[Array, bool]:
        """Of the symmetric W^½ K W^½ + μI."""
        matrix = self._kernel.rows(self._train_rows)
        matrix *= self._root
        matrix *= self._root[:, None]
        return self._damped_factor(matrix)

    def _solve_over_leaves(self, rows: Array) -> Array:
        """φ*ᵀ (μI + Φᵀ W Φ)⁻¹ Φᵀ, which is the same and has one unknown for each leaf."""
        train = self._kernel.features(self._train_rows).astype(np.float64)
        gram = (train.T @ train.multiply(self._kernel.weights[:, None])).toarray()
        solved = linalg.cho_solve(self._damped_factor(gram), self._kernel.features(rows).toarray().T)
        return np.asarray((train @ solved).T)

    def _damped_factor(self, matrix: Array) -> tuple[Array, bool]:
        matrix[np.diag_indices(len(matrix))] += self._damping
        factor: tuple[Array, bool] = linalg.cho_factor(matrix.T, overwrite_a=True, check_finite=False)
        return factor

    def _iterate(self, right_sides: Array) -> Array:
        root = self._root.astype(np.float32)
        sizes = np.abs(right_sides).max(axis=0) + 1e-300  # Single precision could not hold the smallest.

        def product(vectors: Array) -> Array:
            return np.asarray(self._kernel.times((vectors * root).T).T * root + np.float32(self._damping) * vectors)

        scaled = (right_sides / sizes).T.astype(np.float32)
        return np.asarray(conjugate_gradient(product, lambda same: same, scaled, TOLERANCE, _MOST_STEPS).T * sizes)
