"""Tables of results as CSV, escaped so that a spreadsheet does not run a user's text as a formula."""

from collections.abc import Sequence

import pandas as pd

from datablame.results import beside, without_pictures

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def to_csv(table: pd.DataFrame, warnings: Sequence[str] = ()) -> bytes:
    """CSV with the row id first. Warnings travel in a last column, so no copy of the file loses them."""
    ids = pd.DataFrame({"row": table.index.to_flat_index()})
    table = beside(ids, without_pictures(table).reset_index(drop=True))
    if warnings:
        table.insert(table.shape[1], "warning", " ".join(warnings), allow_duplicates=True)
    return str(_escape_formulas(table).to_csv(index=False, lineterminator="\n")).encode()


def _escape_formulas(table: pd.DataFrame) -> pd.DataFrame:
    table = table.copy(deep=False)
    for position, dtype in enumerate(table.dtypes):
        if dtype.kind not in "iufbM":
            table.isetitem(position, table.iloc[:, position].astype(object).map(_escape_cell))
    return table.rename(columns=_escape_cell)


def _escape_cell(cell: object) -> object:
    return f"'{cell}" if is_formula(cell) else cell


def is_formula(cell: object) -> bool:
    """Whether a spreadsheet would run this cell of a CSV file."""
    if not isinstance(cell, str) or not cell.startswith(_FORMULA_STARTS) or len(cell) == 1:
        return False
    try:
        float(cell)
    except ValueError:
        return True
    return False
