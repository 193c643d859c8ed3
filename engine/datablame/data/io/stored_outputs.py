"""What a model from any framework left behind: its out-of-sample probabilities and its embeddings, row for row."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from datablame.data import vector_columns
from datablame.data.io.source import TEST, TRAIN, Reading, Source
from datablame.data.io.table_files import read_table
from datablame.errors import DataError, Error, OptionError, first_line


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
    is_pandas = isinstance(argument, pd.DataFrame | pd.Series)
    is_numbered = table.index.equals(pd.RangeIndex(len(table)))
    if is_pandas and not is_numbered and table.index.is_unique and ids.isin(table.index).all():
        table = table.loc[ids]
    if table.empty:
        raise DataError(f"The {name} have no columns; give numbers, a row for each row.")
    is_finite = np.isfinite(table.to_numpy()).all(axis=1)
    if not is_finite.all():
        raise DataError(f"The {name} of row {ids[is_finite.argmin()]} are not all finite; correct or remove that row.")
    table = table.reset_index(drop=True)
    if name == "embeddings":
        return replace(source, embeddings=vector_columns.as_columns(table.to_numpy(), "embedding"))
    return replace(source, probabilities=table)


def _as_table(argument: Any, name: str) -> pd.DataFrame:
    if isinstance(argument, str | os.PathLike):
        path = Path(argument).expanduser()
        argument = np.load(path) if path.suffix.lower() == ".npy" else read_table(path, Reading(), name).frame
    if not isinstance(argument, pd.DataFrame | pd.Series):
        argument = np.asarray(argument)
    return pd.DataFrame(argument).astype(float)
