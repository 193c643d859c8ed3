"""The rows and columns to drop and the cells to change, and what they do to tables and arrays in memory."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from scipy import sparse

from datablame.data.io.source import Source
from datablame.data.rows import Positions
from datablame.errors import DataError, OptionError

Cell = TypeVar("Cell")
Place = TypeVar("Place")


@dataclass(frozen=True)
class SameAs:
    """The cell that this row has in the same column before the edits, which shows how the file spells a value."""

    row: int


@dataclass(frozen=True)
class Edits:
    """Rows are named by their position in the source, and the columns of an array of features by theirs."""

    drop: frozenset[int] = frozenset()
    drop_columns: frozenset[Hashable] = frozenset()
    cells: Mapping[Hashable, Mapping[int, Any]] = field(default_factory=dict)
    """By column and row: a value, None for a gap, or a `SameAs`."""

    @property
    def columns(self) -> list[Hashable]:
        """Those that are edited or dropped."""
        return list(dict.fromkeys([*(column for column, new in self.cells.items() if new), *self.drop_columns]))

    def kept_positions(self, row_count: int) -> Positions:
        return np.flatnonzero(~np.isin(np.arange(row_count), list(self.drop)))

    def new_cells(
        self, column: Hashable, old_cell: Callable[[int], Cell], spell: Callable[[Any], Cell] = lambda value: value
    ) -> dict[int, Cell]:
        """By row, in a format's own terms: `old_cell` reads a row's cell, and `spell` makes one of a value."""
        return {
            row: old_cell(value.row) if isinstance(value, SameAs) else spell(_plain(value))
            for row, value in self.cells.get(column, {}).items()
        }

    def has_fractions(self, column: Hashable) -> bool:
        """Whether a column of integers has to become one of floats."""
        return any(isinstance(value, float | np.floating) and value % 1 for value in self.cells[column].values())

    def located(self, places: Mapping[Any, Place]) -> "Edits":
        """The same edits, with each column named by its place in a file."""
        for column in self.columns:
            if column not in places:
                raise OptionError(f"{column!r} is no column of the data's own file, so it cannot be changed there.")
        cells: dict[Any, Mapping[int, Any]] = {places[column]: new for column, new in self.cells.items() if new}
        return Edits(self.drop, frozenset(places[column] for column in self.drop_columns), cells)


def record_numbers(is_row: Sequence[bool], row_count: int) -> list[int]:
    """Where each of the source's rows lies among a file's records, which include titles and blank lines."""
    numbers: list[int] = np.flatnonzero(is_row).tolist()
    if len(numbers) != row_count:
        raise DataError(
            "The file's rows cannot be told apart safely; save it again as plain CSV, or use the log of changes."
        )
    return numbers


def edited_source(source: Source, edits: Edits) -> Source:
    """Its rows keep their ids, and it has no file."""
    frame, array = source.frame.copy(deep=False), source.array
    edits = edits.located({column: column for column in (*frame.columns, *feature_positions(array))})
    for column in edits.cells:
        if column in frame:
            frame[column] = _edited_series(frame[column], edits)
    if in_array := [column for column in edits.columns if column not in frame]:
        array = edited_features(array, edits, in_array)
    dropped = [column for column in edits.drop_columns if column in frame]
    was_embedded = source.vectors is not None and any(
        column in edits.drop_columns or None in edits.cells[column].values() for column in edits.columns
    )
    return replace(
        source,
        frame=frame.drop(columns=dropped),
        array=array,
        original=None,
        pictures=None if source.pictures in dropped else source.pictures,
        vectors=None if was_embedded else source.vectors,
    ).take(edits.kept_positions(len(frame)))


def feature_positions(array: Any) -> range:
    """The columns of an array of features. Pictures and other blocks have none."""
    return range(array.shape[1] if array is not None and array.ndim == 2 else 0)


def edited_features(array: Any, edits: Edits, columns: Sequence[Any]) -> Any:
    """With the edits of these columns, and still with all its rows."""
    is_sparse = sparse.issparse(array)
    array = array.tolil() if is_sparse else array.copy()
    for column in filter(edits.cells.__contains__, columns):
        cells = array[:, column].toarray().ravel() if is_sparse else array[:, column]
        new = edited_vector(cells, edits, column)
        rows = list(edits.cells[column])
        array = array.astype(np.result_type(array.dtype, new.dtype), copy=False)
        array[rows, column] = new[rows, None] if is_sparse else new[rows]
    array = array.tocsr() if is_sparse else array
    return array[:, [column for column in feature_positions(array) if column not in edits.drop_columns & {*columns}]]


def edited_vector(cells: Any, edits: Edits, column: Hashable) -> Any:
    """A NumPy vector with a column's new cells. It keeps its type where that can hold them."""
    gap = "" if cells.dtype.kind in "US" else np.nan
    new = edits.new_cells(column, cells.__getitem__, lambda value: gap if value is None else value)
    values = np.array(list(new.values()))
    fits = cells.dtype.kind == "f" or (
        values.dtype.kind in "biuf" and np.isfinite(values).all() and (values.astype(cells.dtype) == values).all()
    )
    edited = cells.astype(cells.dtype if fits else np.result_type(cells.dtype, values.dtype))
    edited[list(new)] = values
    return edited


def _edited_series(old: pd.Series, edits: Edits) -> pd.Series:
    cells = old.to_numpy(object, copy=True)
    for row, cell in edits.new_cells(old.name, cells.__getitem__, lambda v: np.nan if v is None else v).items():
        cells[row] = cell
    new = pd.Series(cells, old.index, object)
    if isinstance(old.dtype, pd.CategoricalDtype):
        added = pd.Index(new.dropna().unique()).difference(old.cat.categories)
        return new.astype(old.cat.add_categories(added.tolist()).dtype)
    with suppress(TypeError, ValueError):
        same_type = new.astype(old.dtype)
        if not (old.dtype.kind in "iu" and edits.has_fractions(old.name)) and same_type.isna().equals(new.isna()):
            return same_type
    return new.infer_objects()


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value
