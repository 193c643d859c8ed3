"""Array types, and cutting rows into blocks so that memory stays level."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

Array = NDArray[Any]
Matrix = Any
"""A two-dimensional array, dense or sparse."""

BLOCK_CELLS = 2_000_000
"""Cells in a working block: 16 MB, large enough for BLAS and small enough to stay near the cache."""

FLOPS = 5e10
"""A laptop's matrix-multiply rate, for rough costs."""


def blocks(count: int, cells_each: int, least: int = 1) -> list[slice]:
    """Slices that cover `count` rows. Each holds about `BLOCK_CELLS` cells, and at least `least` rows."""
    size = max(least, BLOCK_CELLS // max(cells_each, 1))
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def dense(matrix: Matrix) -> Array:
    return np.asarray(matrix.toarray() if sparse.issparse(matrix) else matrix)


def as_matrix(values: Any) -> Matrix:
    """Floats, dense unless the matrix is both large and mostly zero."""
    if sparse.issparse(values):
        cells = values.shape[0] * values.shape[1]
        if (cells > 10 * BLOCK_CELLS or values.shape[1] > 3000) and values.nnz < cells / 4:
            return sparse.csr_matrix(values, dtype=np.float64)
    return np.asarray(dense(values), dtype=np.float64)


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
