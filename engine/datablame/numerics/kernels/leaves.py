"""The leaf kernel of some trees.

    K(x, x′) = mean over trees of [same leaf] / (Σ w of the training rows in that leaf + λ)

K = Φ D Φᵀ for a sparse Φ with one entry for each row and tree, so a product by K costs rows × trees. Forming K sparsely
costs the square of each leaf's size, so the few large leaves go through a dense product instead.
"""

import numpy as np
from scipy import sparse
from sklearn.utils import gen_even_slices

from datablame.numerics.arrays import Array, blocks, normalised
from datablame.numerics.threads import on_all_cores

_MANY_ROWS = 100
"""From here, a sparse product pays for transposing the leaves."""
_MOST_BANDS = 6
"""More would skip little more of the upper triangle, and each slices the leaves again."""
_LARGE_LEAF = 0.05
"""As a share of the training rows. About here, the dense and the sparse product cost the same."""


class LeafKernel:
    def __init__(self, leaves: Array, weights: Array, penalty: float) -> None:
        """`leaves` is (all rows, trees), and `weights` has one for each training row."""
        self._leaves, self.weights = leaves, weights
        self._starts = np.r_[0, np.cumsum(leaves.max(axis=0).astype(np.int64) + 1)]
        self._train = by_leaf(leaves[: len(weights)], self._starts)
        mass = self._train.T @ weights.astype(np.float32)
        scale = np.where(mass > 0, 1 / (np.maximum(mass, 1e-12) + penalty) / leaves.shape[1], 0)
        self._scale = scale.astype(np.float32)
        self.leaf_count, self.tree_count = int(np.count_nonzero(scale)), leaves.shape[1]

    def rows(self, rows: Array, mix: Array | None = None) -> Array:
        """K between these rows, or their combinations `mix`, and the training rows."""
        if mix is None and len(rows) >= _MANY_ROWS:
            return np.asarray((self._scaled(rows) @ self._train.T).toarray(), float)
        # A few dense columns are cheaper than transposing all the leaves.
        mix, sizes = normalised(np.eye(len(rows)) if mix is None else mix)
        return np.asarray((self._train @ (self._scaled(rows).T @ mix.T)).T * sizes)

    def matrix(self) -> Array:
        """K over the training rows, in single precision."""
        row_count = len(self.weights)
        members = sparse.csr_array(self._train.T)
        sizes = np.diff(members.indptr)
        members.data = np.repeat(np.sqrt(self._scale), sizes)
        is_large = sizes > _LARGE_LEAF * row_count
        small, large = members[~is_large], members[is_large]
        small_by_row, matrix = sparse.csr_array(small.T), np.zeros((row_count, row_count), np.float32)

        def fill(band: slice) -> None:
            """K is symmetric, so a band of rows only goes as far as the diagonal."""
            block = (small_by_row[band] @ small[:, : band.stop]).toarray()
            matrix[band, : band.stop], matrix[: band.start, band] = block, block[:, : band.start].T

        on_all_cores(fill, list(gen_even_slices(row_count, min(row_count // 300 + 1, _MOST_BANDS)))[::-1])
        for part in blocks(large.shape[0], row_count, least=2000):
            features = large[part].toarray()
            matrix += features.T @ features
        return np.asarray(matrix)

    def times(self, vectors: Array) -> Array:
        """K v over the training rows, for vectors (training rows, m)."""
        return np.asarray(self._train @ (self._scale[:, None] * (self._train.T @ vectors.astype(np.float32))))

    def diagonal(self) -> Array:
        return np.asarray(self._train @ self._scale, float)

    def features(self, rows: Array) -> sparse.csr_array:
        """Φ D^½ for these rows, over the leaves that hold training rows."""
        used = np.flatnonzero(self._scale)
        return sparse.csr_array(by_leaf(self._leaves[rows], self._starts)[:, used].multiply(np.sqrt(self._scale[used])))

    def _scaled(self, rows: Array) -> sparse.csr_array:
        indicators = by_leaf(self._leaves[rows], self._starts)
        indicators.data = self._scale[indicators.indices]
        return indicators


def by_leaf(leaves: Array, starts: Array, values: Array | None = None) -> sparse.csr_array:
    """(rows, all leaves), with 1 or the value at each row's leaf in each tree. `leaves` and `values` are (rows, trees).

    `starts` has each tree's first column, and then the number of columns.
    """
    index_type = np.int32 if max(leaves.size, starts[-1]) < 2**31 else np.int64
    columns = np.add(leaves, starts[:-1], dtype=index_type, order="C", casting="unsafe").ravel()
    ends: Array = np.arange(0, leaves.size + 1, leaves.shape[1], dtype=index_type)
    cells = np.ones(leaves.size, np.float32) if values is None else values.ravel()
    return sparse.csr_array((cells, columns, ends), (len(leaves), starts[-1]))
