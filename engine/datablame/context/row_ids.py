"""From the row ids that a user gives to positions."""

from collections.abc import Hashable, Iterable

import numpy as np
import pandas as pd

from datablame.data.rows import Rows
from datablame.errors import OptionError, listing
from datablame.numerics.arrays import Array

Ids = Iterable[Hashable] | None


def target_positions(targets: Iterable[Hashable] | None, rows: Rows) -> Array:
    positions = np.arange(len(rows)) if targets is None else positions_of(targets, rows, "targets")
    if not len(positions) or len(np.unique(positions)) < len(positions):
        raise OptionError("targets is empty or names a row twice; give each target once, or leave it out.")
    return positions


def positions_of(ids: Iterable[Hashable] | Hashable, rows: Rows, what: str) -> Array:
    """Positions of row ids. `what` says which rows they should be among."""
    if isinstance(ids, pd.Series) and ids.dtype.kind == "b":  # A condition on a table, by row id.
        ids = rows.ids[rows.ids.isin(ids.index[ids.fillna(False)])]
    alone = isinstance(ids, str) or not isinstance(ids, Iterable) or (isinstance(ids, tuple) and rows.ids.nlevels > 1)
    wanted = [ids] if alone else list(ids)  # type: ignore[arg-type]
    if any(isinstance(one, bool | np.bool_) for one in wanted):
        raise OptionError(f"Rows are named by id, not by a mask; give ids of {what} such as {listing(rows.ids[:3])}.")
    positions = np.asarray(rows.ids.get_indexer(pd.Index(wanted)))
    if (positions < 0).any():
        unknown = [one for one, position in zip(wanted, positions, strict=True) if position < 0]
        raise OptionError(
            f"There is no row {listing(unknown, 3)} among the {what}; use ids such as {listing(rows.ids[:3])}."
        )
    return positions
