"""A model's numeric inputs, read by position a batch at a time, so that they need not all be in memory.

Pictures that are decoded on demand are `models.image_input.PictureSource`, and texts that are
tokenised on demand `models.text_input.TokenSource`.
"""

from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import numpy as np
from scipy import sparse

from datablame.numerics.arrays import Array, Matrix

Selection = slice | Array
"""A slice, or an array of positions."""


@runtime_checkable
class RowSource(Protocol):
    @property
    def shape(self) -> tuple[int, ...]:
        """The number of rows, then the shape of each."""

    def read(self, positions: Selection) -> Array:
        """These rows as a dense array, which the caller must not write to."""

    def select(self, positions: Selection) -> "RowSource":
        """A source of these rows alone."""


@dataclass(frozen=True, eq=False)
class ArraySource:
    values: Array

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape

    def read(self, positions: Selection) -> Array:
        return self.values[positions]

    def select(self, positions: Selection) -> "ArraySource":
        return ArraySource(self.values[positions])


@dataclass(frozen=True, eq=False)
class SparseSource:
    """Only the rows that are read become dense."""

    matrix: Matrix
    """In CSR format."""

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.matrix.shape)

    def read(self, positions: Selection) -> Array:
        rows: Array = self.matrix[positions].toarray()
        return rows

    def select(self, positions: Selection) -> "SparseSource":
        return SparseSource(self.matrix[positions])


def row_lengths(source: RowSource) -> Array | None:
    """Each row's number of tokens, for a source that pads what is read to its own longest row."""
    return getattr(source, "lengths", None)


def of_like_length(lengths: Array, most_tokens: int) -> list[Array]:
    """The positions in batches of rows of like length, each with at most so many tokens once it is padded."""
    order, batches, start = np.argsort(-lengths, kind="stable"), [], 0
    while start < len(order):
        size = max(1, most_tokens // max(int(lengths[order[start]]), 1))
        batches.append(order[start : start + size])
        start += size
    return batches


def spread_positions(row_count: int, count: int) -> Array:
    """At most `count` positions, evenly spaced from the first row to the last."""
    if count >= row_count:
        return np.arange(row_count)
    return np.linspace(0, row_count - 1, count).astype(np.intp)


def spread_sample(source: RowSource, count: int) -> Array:
    """The rows at `spread_positions`, as a dense array."""
    return source.read(spread_positions(source.shape[0], count))


def as_row_source(values: Matrix | RowSource) -> RowSource:
    """An array or a sparse matrix as a source. A source is returned as it is."""
    if sparse.issparse(values):
        matrix: Matrix = values
        return SparseSource(matrix.tocsr())
    if isinstance(values, RowSource):
        return values
    return ArraySource(values)
