"""The groups that a column's values make."""

import pandas as pd

from datablame.data.text_cells import is_text, one_spelling

_MOST_NUMBERS = 50


def groups_of(column: pd.Series) -> pd.Series:
    """Each row's group, as text. Many different numbers or dates are cut into tenths."""
    if column.dtype.kind in "fM" and column.nunique() > _MOST_NUMBERS:
        column = pd.qcut(column, 10, duplicates="drop")
    column = one_spelling(column)[0] if is_text(column) else column
    return column.astype("str").fillna("(missing)")
