"""The groups that a column's values make."""

import numpy as np
import pandas as pd

from datablame.data.dates import as_dates_if_clear, durations_in_days
from datablame.data.text_cells import is_text, one_spelling
from datablame.numerics.arrays import Array
from datablame.pandas_versions import TEXT

_MOST_VALUES = 50
"""More groups than this are too many to read, and too small to measure."""
_MISSING = "(missing)"


def in_natural_type(column: pd.Series) -> pd.Series:
    """Numbers and durations as numbers, dates as dates unless they can be read two ways, and text in one spelling."""
    column = durations_in_days(column.infer_objects())
    if not is_text(column):
        return column
    column = one_spelling(column)[0]
    return column if (dates := as_dates_if_clear(column)) is None else dates


def groups_of(column: pd.Series, *, is_quantity: bool = False) -> pd.Series:
    """Each row's group, as text. Many different numbers or dates are cut into tenths.

    Whole numbers may be codes, such as an annotator's, so they are cut only if `is_quantity` or if few of them repeat.
    """
    typed = in_natural_type(column)
    count = typed.nunique()
    can_be_cut = typed.dtype.kind in "fM" or (typed.dtype.kind in "iu" and (is_quantity or 3 * count > len(typed)))
    if can_be_cut and count > _MOST_VALUES:
        return _tenths(typed)
    return (column if typed.dtype.kind == "M" else typed).astype(TEXT).fillna(_MISSING)


def natural_ranks(column: pd.Series, groups: pd.Series) -> Array:
    """For each row, a number by which the groups sort: numbers and dates by size, and others by their name."""
    typed = in_natural_type(column)
    order = typed.groupby(groups.to_numpy()).transform("min") if typed.dtype.kind in "iufM" else groups
    return np.asarray(pd.factorize(order, sort=True)[0])


def combined_groups(groups: list[pd.Series]) -> tuple[Array, pd.Index]:
    """Each row's combination of these columns' groups as a number, and the combinations."""
    codes, names = pd.factorize(pd.MultiIndex.from_arrays(groups) if len(groups) > 1 else groups[0])
    return codes, names.set_names([column.name for column in groups])


def _tenths(column: pd.Series) -> pd.Series:
    """Named as pandas names a range. Dates with no time of day are named by their first and last day."""
    bins = pd.qcut(column, 10, duplicates="drop")
    if column.dtype.kind == "M" and column.dropna().eq(column.dropna().dt.normalize()).all():
        days = column.groupby(bins, observed=True)
        bins = days.transform("min").astype(TEXT) + " to " + days.transform("max").astype(TEXT)
    return bins.astype(TEXT).fillna(_MISSING)
