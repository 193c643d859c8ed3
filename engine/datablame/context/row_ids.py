"""From the row ids, or the columns' values, that a user gives to positions."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from datablame.data import frames
from datablame.data.column_roles import find_column
from datablame.data.label_parsing import class_indices
from datablame.data.rows import Rows
from datablame.errors import OptionError, choices, listing
from datablame.numerics.arrays import Array

Ids = Iterable[Hashable] | None
By: TypeAlias = Hashable | Sequence[Hashable] | None


def target_positions(targets: Iterable[Hashable] | None, rows: Rows) -> Array:
    positions = np.arange(len(rows)) if targets is None else positions_of(targets, rows, "targets")
    if not len(positions) or len(np.unique(positions)) < len(positions):
        raise OptionError("targets is empty or names a row twice; give each target once, or leave it out.")
    return positions


def positions_of(ids: Iterable[Hashable] | Hashable, rows: Rows, what: str) -> Array:
    """Positions of row ids, or of the rows that match a dict of columns' values. `what` names `rows` in messages."""
    if isinstance(ids, np.ndarray) and ids.ndim == 0:
        ids = ids.item()
    if isinstance(ids, Mapping) and not all(key in rows.ids for key in ids):
        return _positions_where(ids, rows, what)
    is_by_position, ids = not isinstance(ids, pd.Series), frames.as_pandas(ids)
    if isinstance(ids, pd.Series) and pd.api.types.infer_dtype(ids) == "boolean":  # A condition on a table.
        holds = ids.astype("boolean").fillna(False).to_numpy(bool)
        if not is_by_position:
            return np.flatnonzero(rows.ids.isin(ids.index[holds]))
        if len(holds) != rows.input_size:  # Other libraries' columns have no ids.
            raise OptionError(f"The mask has {len(holds):,} rows; make it on the table that the {what} came from.")
        return np.flatnonzero(holds[rows.origins])
    alone = isinstance(ids, str) or not isinstance(ids, Iterable) or (isinstance(ids, tuple) and rows.ids.nlevels > 1)
    wanted = [ids] if alone else list(ids)
    for one in wanted:
        if isinstance(one, bool | np.bool_ | slice) or not pd.api.types.is_hashable(one):
            kind = "mask" if isinstance(one, bool | np.bool_) else type(one).__name__
            examples = listing(rows.ids[:3])
            raise OptionError(f"Rows are named by id, not by a {kind}; give ids of {what} such as {examples}.")
    positions = np.asarray(rows.ids.get_indexer(pd.Index(wanted)))
    if (positions < 0).any():
        unknown = [one for one, position in zip(wanted, positions, strict=True) if position < 0]
        raise OptionError(
            f"There is no row {listing(unknown, 3)} among the {what}; use ids such as {listing(rows.ids[:3])}."
        )
    return positions


def named_column(name: Hashable, rows: Rows, what: str) -> pd.Series:
    column = find_column(name, rows.table.columns) if pd.api.types.is_hashable(name) else None
    if column is None:
        raise OptionError(f"The {what} have no column {name!r}; {choices(name, rows.table.columns)}")
    return rows.table[column]


def named_columns(by: By, rows: Rows, what: str) -> list[pd.Series]:
    """For one name or a list of them. A tuple is a list, unless it names a column."""
    is_one = not isinstance(by, list | tuple) or not by or (pd.api.types.is_hashable(by) and by in rows.table)
    names: Any = [by] if is_one else by
    return [named_column(name, rows, what) for name in names]


def _positions_where(conditions: Mapping[Hashable, Any], rows: Rows, what: str) -> Array:
    """Every column must have its value, or one of its list of values, in any spelling. None is an empty cell."""
    matches = np.ones(len(rows), bool)
    for name, wanted in conditions.items():
        cells = named_column(name, rows, what)
        has_value = np.zeros(len(rows), bool)
        for value in wanted if pd.api.types.is_list_like(wanted) else [wanted]:
            if isinstance(wanted, Mapping) or isinstance(value, slice | np.ndarray) or pd.api.types.is_list_like(value):
                kind = type(wanted if isinstance(wanted, Mapping) else value).__name__
                raise OptionError(f"{cells.name!r} cannot match a {kind}; give a value, a list of them, or ids.")
            is_equal = _equal_cells(cells, value)
            if not is_equal.any():
                remedy = choices(value, cells.dropna().unique()[:50])
                raise OptionError(f"None of the {what} has {value!r} in {cells.name!r}; {remedy}")
            has_value |= is_equal
        matches &= has_value
    if not matches.any():
        raise OptionError(f"None of the {what} meets all of {listing(conditions)} at once; leave a condition out.")
    return np.flatnonzero(matches)


def _equal_cells(cells: pd.Series, value: Any) -> Array:
    is_empty = np.asarray(cells.isna())
    if pd.isna(value):
        return is_empty
    return np.asarray(
        ~is_empty & (class_indices(cells.astype(object).where(cells.notna(), ""), np.array([value], object)) == 0)
    )
