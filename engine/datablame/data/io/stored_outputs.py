"""What a model from any framework left behind: its out-of-sample probabilities and its embeddings, row for row."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from datablame.data import frames, vector_columns
from datablame.data.io.source import TEST, TRAIN, Reading, Source
from datablame.data.io.table_files import read_table
from datablame.errors import DataError, Error, OptionError, first_line
from datablame.numerics.arrays import Array
from datablame.remarks import Remark

_UNNAMED = "Unnamed: 0"


def attach(train: Source, test: Source | None, *, probabilities: Any, embeddings: Any) -> tuple[Source, Source | None]:
    """Each argument is None, one array or table, or with test data a pair of them."""
    for name, argument in (("probabilities", probabilities), ("embeddings", embeddings)):
        if argument is None:
            continue
        is_pair = isinstance(argument, tuple | list) and len(argument) == 2
        if is_pair != (test is not None):
            raise OptionError(f"{name} is one array without test data, and with it a pair: the training rows' first.")
        train = _with_table(train, name, argument[0] if is_pair else argument, TRAIN)
        if test is not None:
            test = _with_table(test, name, argument[1], TEST)
    return train, test


def _with_table(source: Source, name: str, argument: Any, data_name: str) -> Source:
    try:
        table = _as_table(argument, name)
    except Error:
        raise
    except Exception as error:  # NumPy has its own error for each way in which a file can be empty or damaged.
        raise DataError(
            f"The {name} cannot be read ({first_line(error)}); give numbers, a row for each row."
        ) from error
    ids = source.frame.index
    if len(table) != len(ids):
        raise DataError(
            f"The {name} have {len(table):,} rows and the {data_name} has {len(ids):,}; give the same rows in the "
            "same order."
        )
    order = _order_by_ids(table.index, source.frame)
    if order is not None and (order != np.arange(len(ids))).any():
        table = table.iloc[order]
        fact = f"Matched the {name} to the rows by their index; leave that out if they are in the rows' order already."
        source = replace(source, notices=[*source.notices, Remark.notice("file", fact)])
    if table.empty:
        raise DataError(f"The {name} have no columns; give numbers, a row for each row.")
    is_finite = np.isfinite(table.to_numpy()).all(axis=1)
    if not is_finite.all():
        raise DataError(f"The {name} of row {ids[is_finite.argmin()]} are not all finite; correct or remove that row.")
    table = table.reset_index(drop=True)
    if name == "embeddings":
        return replace(source, embeddings=vector_columns.as_columns(table.to_numpy(), "embedding"))
    return replace(source, probabilities=table)


def _order_by_ids(index: pd.Index, rows: pd.DataFrame) -> Array | None:
    """For each row, its place in the index: by the column that the index is named after, or else by the rows' own ids.

    None if the index is not theirs, or merely counts.
    """
    is_count = index.name in (None, _UNNAMED) and index.astype(str).equals(pd.RangeIndex(len(index)).astype(str))
    if is_count or not index.is_unique:
        return None
    for ids in (rows.get(index.name, rows.index), rows.index):
        order = index.astype(str).get_indexer(pd.Index(ids).astype(str))
        if len(set(order)) == len(order) and order.min() >= 0:
            return np.asarray(order)
    return None


def _as_table(argument: Any, name: str) -> pd.DataFrame:
    if isinstance(argument, str | os.PathLike):
        path = Path(argument).expanduser()
        argument = np.load(path) if path.suffix.lower() == ".npy" else read_table(path, Reading(), name).frame
    argument = frames.as_pandas(argument)
    table = pd.DataFrame(argument if isinstance(argument, pd.DataFrame | pd.Series) else np.asarray(argument))
    # pandas saves its index as the first column.
    if table.shape[1] > 1 and (table.columns[0] == _UNNAMED or _starts_with_ids(table)):
        table = table.set_index(table.columns[0])
    return table.set_axis(table.index.to_flat_index()).astype(float)


def _starts_with_ids(table: pd.DataFrame) -> bool:
    first, *others = (dtype.kind for dtype in table.dtypes)
    return first != "f" and "f" in others and bool(table.iloc[:, 0].is_unique)
