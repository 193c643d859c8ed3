"""Vectors as features: a column that holds one in each cell, or an array of embeddings beside the table."""

import re
from collections.abc import Collection, Hashable
from typing import Any

import numpy as np
import pandas as pd

from datablame.data import media
from datablame.errors import DataError, listing
from datablame.numerics.arrays import Array
from datablame.pandas_versions import TEXT

TOTAL_VARIANCE = 25.0
"""Of all of a vector's columns, so that it weighs as much as 25 standardised ones."""
_NUMPY_WRAPPER = r"np\.\w+\(|\)"
"""NumPy 2 writes a list's numbers as np.float64(0.1)."""
_NUMBER = r"[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?"
_WRITTEN_VECTOR = rf"\[\s*{_NUMBER}([,\s]+{_NUMBER})+\s*\]"


def find(frame: pd.DataFrame, skip: Collection[Hashable]) -> list[Hashable]:
    """The columns whose cells are lists or arrays of numbers, or such lists as a CSV file spells them."""
    return [name for name, column in frame.items() if name not in skip and _holds_vectors(column)]


def expanded(frame: pd.DataFrame, names: list[Hashable], data_name: str) -> pd.DataFrame:
    """The table with a column for each component, in the place of each of these columns."""
    if not names:
        return frame
    parts = [
        as_columns(_stacked(column, data_name), name).set_axis(frame.index) if name in names else column
        for name, column in frame.items()
    ]
    return pd.concat(parts, axis=1)


def as_columns(vectors: Array, name: Hashable) -> pd.DataFrame:
    return pd.DataFrame(vectors, columns=[media.vector_name(name, position) for position in range(vectors.shape[1])])


def rescaled(frames: dict[str, pd.DataFrame]) -> dict[str, pd.DataFrame]:
    """Each vector at the usual size among the first table's rows. An empty cell gets their mean."""
    train = next(iter(frames.values()))
    variances = train[[name for name in train if media.is_vector(name)]].var(ddof=0)
    if variances.empty:
        return frames
    totals = variances.groupby(lambda name: media.source_column(name)).transform("sum")
    factors = np.sqrt(TOTAL_VARIANCE / totals.where(totals > 0, TOTAL_VARIANCE))
    means = train[factors.index].mean()
    return {
        name: pd.concat([frame.drop(columns=factors.index), frame[factors.index].fillna(means) * factors], axis=1)
        for name, frame in frames.items()
    }


def _holds_vectors(column: pd.Series) -> bool:
    cells = column.head(100).dropna() if column.dtype.kind == "O" else column.head(0)
    if cells.empty or isinstance(column.dtype, pd.CategoricalDtype):
        return False
    if all(isinstance(cell, str) and cell.startswith("[") for cell in cells):
        if not cells.astype(TEXT).str.replace(_NUMPY_WRAPPER, "", regex=True).str.fullmatch(_WRITTEN_VECTOR).all():
            return False
    elif not all(isinstance(cell, list | tuple | np.ndarray) for cell in cells):
        return False
    first = _as_vector(cells.iloc[0])
    if not len(first):
        return False
    # Lists of whole numbers, such as tags, may differ in length. Among fractions that is a fault, which is named later.
    return bool((first % 1).any()) or all(len(_as_vector(cell)) == len(first) for cell in column.dropna())


def _stacked(column: pd.Series, data_name: str) -> Array:
    """(rows, components). An empty cell gives NaN."""
    is_present = column.notna().to_numpy()
    width = len(_as_vector(column[is_present].iloc[0])) if is_present.any() else 0
    vectors = np.full((len(column), width), np.nan)
    for position, cell in zip(np.flatnonzero(is_present), column[is_present], strict=True):
        vector = _as_vector(cell)
        if len(vector) != width:
            raise DataError(
                f"Row {column.index[position]} of the {data_name} has no vector of {width} numbers in "
                f"{listing([column.name])}; correct that cell, or ignore the column."
            )
        vectors[position] = vector
    return vectors


def _as_vector(cell: Any) -> Array:
    """Empty if the cell is no list of numbers."""
    if isinstance(cell, str):
        cell = re.sub(_NUMPY_WRAPPER, "", cell).strip("[]").replace(",", " ").split()
    try:
        return np.ravel(np.array(cell, float))
    except (TypeError, ValueError):
        return np.empty(0)
