"""Tables of results as files. CSV is escaped, so that a spreadsheet does not run a user's text as a formula."""

from collections.abc import Sequence

import pandas as pd

from datablame.results import beside, without_pictures

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def table_file(table: pd.DataFrame, warnings: Sequence[str] = (), *, suffix: str = ".csv") -> bytes:
    """JSON records, Parquet or else CSV, with the row id first.

    Warnings travel in a last column, so no copy of the file loses them.
    """
    ids = pd.DataFrame({"row": table.index.to_flat_index()})
    table = beside(ids, without_pictures(table).reset_index(drop=True))
    if warnings:
        table.insert(table.shape[1], "warning", " ".join(warnings), allow_duplicates=True)
    if suffix.lower() == ".json":
        return str(table.to_json(orient="records", date_format="iso", double_precision=15)).encode()
    if suffix.lower() == ".parquet":
        mixed = [name for name, cells in table.items() if pd.api.types.infer_dtype(cells).startswith("mixed")]
        table.attrs = {}
        return bytes(table.astype(dict.fromkeys(mixed, "str")).rename(columns=str).to_parquet(index=False))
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
