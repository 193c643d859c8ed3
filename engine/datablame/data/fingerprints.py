"""A 64-bit hash of each row, for finding identical rows without comparing pairs."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components

Hashes = NDArray[np.uint64]
_BLOCK_CELLS = 100_000
"""A block then stays in the processor's cache."""
_WIDE, _STRIDE = 250, 11
"""Most rows of so many numbers differ in every eleventh already. A prime does not follow a picture's edge."""


def fingerprints(features: Any) -> Hashes:
    """One hash for each row of a DataFrame, an array or a sparse matrix. `1` and `1.0` hash alike."""
    if sparse.issparse(features):
        return _of_sparse(features.sorted_indices())
    if isinstance(features, np.ndarray):
        features = features.reshape(len(features), -1)
        if features.dtype.kind in "iufb":
            return _of_numbers(features)
    total = np.zeros(len(features), np.uint64)
    for _, column in pd.DataFrame(features).items():
        total = combined(total, _of_column(column))
    return total


def distinct_numbers(features: Any) -> NDArray[np.intp]:
    """For each row, the number of its distinct row, counted in the order of their first appearances."""
    if not isinstance(features, np.ndarray) or features[:1].size < _WIDE:
        return np.asarray(pd.factorize(fingerprints(features))[0])
    hashes = fingerprints(features.reshape(len(features), -1)[:, ::_STRIDE])
    if (is_open := pd.Index(hashes).duplicated(keep=False)).any():
        hashes[is_open] = fingerprints(features[is_open])
    return np.asarray(pd.factorize(hashes)[0])


def combined(first: Hashes, second: Hashes) -> Hashes:
    """One hash for each pair. The order of the two matters."""
    return np.asarray(pd.util.hash_array(first) + second)


def linked_sets(first: NDArray[Any], second: NDArray[Any], row_count: int) -> NDArray[Any]:
    """For each row, a number that it shares with those that a chain of these pairs links it to."""
    links = sparse.coo_array((np.ones(len(first)), (first, second)), shape=(row_count, row_count))
    return np.asarray(connected_components(links, directed=False)[1])


def _of_column(column: pd.Series) -> Hashes:
    if column.dtype.kind in "iu" and not column.hasnans and column.abs().max() > 2**53:  # Floats would round these.
        return np.asarray(pd.util.hash_array(column.to_numpy(np.int64)))
    if column.dtype.kind in "iufb":
        return np.asarray(pd.util.hash_array(column.to_numpy(float, na_value=np.nan) + 0.0))
    if isinstance(column.dtype, pd.CategoricalDtype | pd.StringDtype):  # Each value is hashed once.
        codes, values = pd.factorize(column)
        return np.asarray(_of_column(pd.Series(np.append(values.to_numpy(object), ""), dtype=object))[codes])
    cells = column.to_numpy(object, na_value="")
    if pd.api.types.infer_dtype(cells) not in ("string", "bytes"):
        cells = np.array([str(cell) for cell in cells], object)
    return np.asarray(pd.util.hash_array(cells))


def _of_sparse(rows: Any) -> Hashes:
    cells = pd.util.hash_array(pd.util.hash_array(rows.data.astype(float)) + rows.indices.astype(np.uint64))
    running_total = np.r_[np.uint64(0), np.cumsum(cells * (rows.data != 0))]
    return np.asarray(np.diff(running_total[rows.indptr]))


def _of_numbers(rows: NDArray[Any]) -> Hashes:
    """Each cell's bits times an odd constant of its column, added up."""
    multipliers = pd.util.hash_array(np.arange(1, rows.shape[1] + 1)) | np.uint64(1)
    hashes = np.empty(len(rows), np.uint64)
    step = max(1, _BLOCK_CELLS // rows.shape[1])
    for start in range(0, len(rows), step):
        bits = np.add(rows[start : start + step], 0.0, dtype=np.float64, order="C").view(np.uint64)
        bits ^= bits >> np.uint64(32)  # A round number differs from another in its high bits alone.
        hashes[start : start + step] = np.einsum("ij,j->i", bits, multipliers)
    return hashes
