"""Dense and sparse arrays, in either precision, and cutting rows into blocks so that memory stays level."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray
from scipy import sparse

Array = NDArray[Any]
Matrix = Any
"""A two-dimensional array, dense or sparse."""

BLOCK_CELLS = 2_000_000
"""Cells in a working block: 16 MB, large enough for BLAS and small enough to stay near the cache."""

FLOPS = 5e10
"""A laptop's matrix-multiply rate, for rough costs."""
SPARSE_SLOWDOWN = 20
"""A sparse product takes about so much longer for each stored cell than BLAS does."""


def blocks(count: int, cells_each: int, least: int = 1) -> list[slice]:
    """Slices that cover `count` rows. Each holds about `BLOCK_CELLS` cells, and at least `least` rows."""
    size = max(least, BLOCK_CELLS // max(cells_each, 1))
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def dense(matrix: Matrix) -> Array:
    return np.asarray(matrix.toarray() if sparse.issparse(matrix) else matrix)


def as_numpy(values: Any) -> Array:
    """A copy. A tensor's floats of under four bytes, most of which NumPy lacks, come in single precision."""
    if not hasattr(values, "detach"):
        return np.array(values)
    is_short = values.is_floating_point() and values.element_size() < 4
    return np.array((values.float() if is_short else values).numpy(force=True))


def as_matrix(values: Any) -> Matrix:
    """Floats. They stay sparse where that makes products quicker, or saves much memory."""
    if sparse.issparse(values):
        cells = values.shape[0] * values.shape[1]
        is_quicker = cells > SPARSE_SLOWDOWN * values.nnz + BLOCK_CELLS / 10  # Each sparse call has its overhead.
        if is_quicker or cells > max(4 * values.nnz, 10 * BLOCK_CELLS):
            return sparse.csr_matrix(values, dtype=np.float64)
    return np.asarray(dense(values), dtype=np.float64)


def as_floats(values: Any) -> Matrix:
    """`as_matrix`, but an array in single precision is left as it is."""
    return values if isinstance(values, np.ndarray) and values.dtype == np.float32 else as_matrix(values)


def with_ones(matrix: Matrix) -> Matrix:
    ones = np.ones((matrix.shape[0], 1))
    return sparse.hstack([matrix, ones], format="csr") if sparse.issparse(matrix) else np.hstack([matrix, ones])


def squared_norms(matrix: Matrix) -> Array:
    if sparse.issparse(matrix):
        return np.asarray(matrix.multiply(matrix).sum(axis=1)).ravel()
    return np.asarray(np.einsum("ij,ij->i", matrix, matrix))


def squared(matrix: Matrix) -> Matrix:
    """Cell by cell."""
    return matrix.power(2) if sparse.issparse(matrix) else np.square(matrix)


def weighted_gram(x: Matrix, weights: Array) -> Array:
    """Xᵀ diag(w) X. Weights of one sign allow the symmetric product, at half the cost."""
    if sparse.issparse(x) and SPARSE_SLOWDOWN * x.nnz < x.shape[0] * x.shape[1]:
        return dense(x.T @ x.multiply(weights[:, None]))
    x = dense(x)
    if (weights < 0).any():
        return np.asarray(x.T @ (x * weights[:, None]))
    scaled = x * np.sqrt(weights).astype(x.dtype)[:, None]
    return np.asarray(scaled.T @ scaled)


# Single precision doubles the speed of matrix products, and its narrow range takes some care.


_TINY = 1e-18
"""The product of two smaller numbers could be subnormal, which some processors take a hundred times as long over."""


def can_hold(curvatures: Array) -> bool:
    """Whether a Hessian with this diagonal, and its inverse, are far from both ends of the range."""
    return bool(curvatures.min() > 1e-6 and curvatures.max() < 1e10)


def flushed(values: Array) -> Array:
    """In single precision, with tiny values as 0."""
    single = values.astype(np.float32)
    single[np.abs(single) < _TINY] = 0
    return single


def normalised(rows: Array, dtype: DTypeLike = np.float32) -> tuple[Array, Array]:
    """Rows (k, m) in this precision, and factors (k, 1) that restore them. So a tiny row keeps all its digits."""
    if dtype == np.float64:
        return rows, np.ones((len(rows), 1))
    sizes = np.abs(rows).max(axis=1, keepdims=True).astype(float) + np.finfo(float).tiny
    return flushed(rows / sizes), sizes
