"""Reading and checking the cells of the columns that have a role: weights, groups, times, ids and labels."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from datablame.data.io.source import TRAIN
from datablame.data.text_cells import as_dates
from datablame.errors import DataError, first_line, listing
from datablame.pandas_versions import TEXT


def sample_weights(column: pd.Series, data_name: str) -> NDArray[np.float64]:
    weights = np.asarray(pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan))
    is_invalid = ~np.isfinite(weights) | (weights < 0)
    if is_invalid.any() or not weights.any():
        position = int(is_invalid.argmax())
        raise DataError(
            f"Row {column.index[position]} of the {data_name} has the weight {listing([column.iloc[position]])} "
            f"in {column.name!r}; weights must be finite, not negative, and not all zero."
        )
    return weights


def group_numbers(column: pd.Series, data_name: str) -> NDArray[np.intp]:
    """Each row's group as a number. A training row must have a group, and a test row with none is a group of one."""
    if data_name == TRAIN:
        return _dense_ranks(column)
    codes = pd.factorize(column)[0]
    return np.where(codes < 0, len(codes) + np.arange(len(codes)), codes)


def time_ranks(column: pd.Series) -> NDArray[np.intp]:
    """Each training row's rank in time, from 0. Equal times share a rank."""
    if column.dtype.kind in "iufM":
        return _dense_ranks(column)
    dates = as_dates(column.astype(TEXT))
    if dates is None:
        raise DataError(f"The time column {column.name!r} holds neither dates nor numbers; choose another.")
    return _dense_ranks(dates)


def _dense_ranks(column: pd.Series) -> NDArray[np.intp]:
    refuse_missing_cells(column, TRAIN)
    return np.asarray(pd.factorize(column, sort=True)[0])


def refuse_missing_cells(column: pd.Series, data_name: str) -> None:
    if column.hasnans:
        row_id = column.index[int(column.isna().to_numpy().argmax())]
        raise DataError(f"Row {row_id} of the {data_name} has nothing in {column.name!r}; fill it in.")


def refuse_unusable_cells(column: pd.Series, role: str, data_name: str) -> None:
    """A column with a role must hold one value in each row, and labels and groups must be sortable."""
    if not pd.api.types.is_object_dtype(column) and column.dtype.kind != "c":
        return
    for row_id, cell in column.items():
        is_multi_label = role == "label" and isinstance(cell, tuple | frozenset)
        if is_multi_label or not pd.api.types.is_hashable(cell):
            raise DataError(
                f"Row {row_id} of the {data_name} has several values in the {role} column {column.name!r}, as a list "
                "or the like; give each row one."
            )
    if role in ("label", "group"):
        try:
            sorted(column.dropna().unique().tolist(), key=lambda cell: (isinstance(cell, str), cell))
        except TypeError as error:
            raise DataError(
                f"The values in the {role} column {column.name!r} cannot be compared ({first_line(error)}); "
                "convert them to text."
            ) from error
