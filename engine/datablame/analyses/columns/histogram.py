"""One column's distribution among the training rows and among the targets."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from datablame import wording
from datablame.analyses.changes.column_edits import is_code
from datablame.analyses.columns import cells as column_cells
from datablame.analyses.columns.cells import Column, spelled
from datablame.context.study_context import StudyContext
from datablame.numerics.arrays import Array

_BARS = 24
"""About as many names as fit under a chart."""
_TAIL = 0.002
"""The share of the cells at either end that the outermost bar takes in, so that a few do not squeeze the others."""
_SKEWED = 30
"""A positive column whose top is so many times its median gets bars of equal ratio."""


@dataclass(frozen=True, eq=False)
class Histogram:
    table: pd.DataFrame
    """For each bar: its `name`, its `share` of the training rows and its `test_share`, and whether it `is_odd`.

    A range of numbers has its `start` in words, which is empty for any other bar.
    """
    bars: Array
    """The bar of each training row."""


def histogram(context: StudyContext, name: Hashable, odd: Sequence[Any] = ()) -> Histogram:
    """The `odd` values get a bar to themselves at their end of the range, and so do the gaps."""
    cells = column_cells.of_study(context, only=name)
    column = cells.by_name[name]
    is_odd, is_gap = is_code(column.written, odd), column.values.isna().to_numpy()
    bars, is_usual = np.zeros(len(is_odd), int), ~is_odd & ~is_gap
    bars[is_usual], names, are_starts = _usual_bars(column, is_usual)
    is_low = np.zeros_like(is_odd)
    if column.is_ordered:
        is_low = is_odd & (column.values < column.values[is_usual].median()).to_numpy()
    for own, place in ((is_low, -1), (is_odd & ~is_low, len(names)), (is_gap, len(names) + 1)):
        bars[own] = place
    low, high = (spelled(column.written[own].drop_duplicates().tolist()) for own in (is_low, is_odd & ~is_low))
    starts = ["", *(name if are_starts else "" for name in names), "", ""]
    bars, names = bars + 1, [low, *(f"{name}–" if are_starts else name for name in names), high, "(empty)"]

    def shares(positions: Array) -> Array:
        return np.bincount(bars[positions], minlength=len(names)) / len(positions)

    table = pd.DataFrame({"name": names, "start": starts, "share": shares(cells.train), "is_odd": False})
    table.loc[[0, len(names) - 2], "is_odd"] = True
    if context.raw_rows.has_test:
        table["test_share"] = shares(cells.targets)
    is_shown = table.index.isin(bars) | ~table.index.isin([0, len(names) - 2, len(names) - 1])
    return Histogram(table[is_shown], bars[cells.train])


def _usual_bars(column: Column, is_usual: Array) -> tuple[Array, list[str], bool]:
    """Each of these cells' bar, the bars' names, and whether those are the starts of ranges of numbers."""
    values = column.values[is_usual]
    if not column.is_ordered:
        common = values.value_counts().index[:_BARS]
        bars = common.get_indexer(pd.Index(values))
        names = [*map(str, common), *(["(others)"] if (bars < 0).any() else [])]
        return np.where(bars < 0, len(common), bars), names, False
    distinct, first, bars = np.unique(values, return_index=True, return_inverse=True)
    if len(distinct) <= _BARS:
        return bars, [spelled([cell]) for cell in column.written[is_usual].iloc[first].tolist()], False
    low, middle, high = np.quantile(values, [_TAIL, 0.5, 1 - _TAIL])
    if is_ratio := low > 0 and high > _SKEWED * middle:
        starts = np.geomspace(low, high, _BARS, endpoint=False)
    else:
        step = _round_step((high - low or np.ptp(distinct)) / _BARS, is_whole=not (distinct % 1).any())
        starts = step * np.arange(np.floor(low / step), np.floor(high / step) + 1)
    bars = np.maximum(np.searchsorted(starts, values + 1e-9 * np.diff(starts).min(initial=1), "right") - 1, 0)
    if column.kind == "dates":
        return bars, [f"{day:%Y-%m-%d}" for day in pd.to_datetime(starts, unit="D")], False
    return bars, [wording.figure(start) if is_ratio else spelled([start]) for start in starts.tolist()], True


def _round_step(width: float, *, is_whole: bool) -> float:
    """The next width that is 1, 2 or 5 times a power of ten."""
    steps = 10 ** np.floor(np.log10(width)) * np.array([1, 2, 5, 10])
    return float(max(steps[steps >= width][0], is_whole))
