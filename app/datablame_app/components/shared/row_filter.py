"""Choosing rows by what a column holds."""

import numpy as np
import pandas as pd

from datablame import wording
from datablame._service import groups_of
from datablame.pandas_versions import TEXT
from datablame.plots.style import Array
from datablame.row_display import without_pictures
from datablame_app import view_state
from datablame_app.components.shared import url_choice

_MAX_LISTED_NUMBERS = 12
_MAX_LISTED_VALUES = 200


def pick(table: pd.DataFrame, *, key: str, starts_with_all: bool = False) -> Array:
    """Positions of the rows that pass: none or all until a condition is set. `key` names the filter in the URL."""
    name = url_choice.one_of("Column", without_pictures(table), name=f"{key}.column", width=200)
    cells = table[name]
    key = f"{key}.{name}"
    unfiltered = np.arange(len(table) if starts_with_all else 0)
    distinct = cells.nunique()
    if cells.dtype.kind in "iuf" and distinct > _MAX_LISTED_NUMBERS:
        return _in_range(cells, key, unfiltered)
    if distinct <= _MAX_LISTED_VALUES:
        groups = groups_of(cells)
        values = url_choice.some_of("Is one of", groups.value_counts().index, name=f"{key}.values", width=300)
        return np.flatnonzero(groups.isin(values)) if values else unfiltered
    words = url_choice.words("Contains", name=f"{key}.words", width=300)
    if not words:
        return unfiltered
    return np.flatnonzero(cells.astype(TEXT).str.contains(words, case=False, regex=False, na=False))


def column(table: pd.DataFrame, *, key: str) -> str:
    """The name of the column that the filter with this key is on."""
    names = [str(name) for name in without_pictures(table)]
    linked = view_state.current().choices.get(f"{key}.column")
    return linked if linked in names else names[0]


def _in_range(column: pd.Series, key: str, unfiltered: Array) -> Array:
    low, high = (
        url_choice.number(title, name=f"{key}.{title.lower()}", placeholder=wording.cell(end), width=140)
        for title, end in (("From", column.min()), ("To", column.max()))
    )
    if low is None and high is None:
        return unfiltered
    passes = column.between(-np.inf if low is None else low, np.inf if high is None else high)
    return np.flatnonzero(passes.fillna(False))
