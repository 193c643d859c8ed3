"""Corrected rows as a new file, where there is none to edit. Each cell is written as it is."""

import io
import math
import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from datablame.data.io import arrow_files
from datablame.data.io.source import Source
from datablame.pandas_versions import TEXT

_SHEET_ROWS, _SHEET_COLUMNS, _CELL_LENGTH = 1_048_576, 16_384, 32_767
"""Excel's limits."""
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f]")
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def table_of(source: Source) -> pd.DataFrame:
    """The columns to write: those of the input but its pictures, and the row ids if they are more than numbers."""
    frame = source.native.typed(source.frame).loc[:, source.frame.columns.isin(source.columns_in_file)]
    has_ids = frame.index.name is not None or frame.index.dtype.kind not in "iu"
    return frame.reset_index(allow_duplicates=True) if has_ids else frame


def is_formula(cell: object) -> bool:
    """Whether a spreadsheet would run this cell of a CSV file."""
    if not isinstance(cell, str) or not cell.startswith(_FORMULA_STARTS) or len(cell) == 1:
        return False
    try:
        float(cell)
    except ValueError:
        return True
    return False


def first_formula(table: pd.DataFrame) -> str | None:
    """The first text that a spreadsheet would run if it came in a CSV file."""
    return next(filter(is_formula, _texts(table)), None)


def fits_a_sheet(table: pd.DataFrame) -> bool:
    if len(table) >= _SHEET_ROWS or table.shape[1] > _SHEET_COLUMNS:
        return False
    return not any(len(text) > _CELL_LENGTH or _CONTROL_CHARACTER.search(text) for text in _texts(table))


def _texts(table: pd.DataFrame) -> Iterable[str]:
    """The column names and cells that are text."""
    columns = [table.columns, *(column for _, column in table.items() if column.dtype.kind not in "iufbM")]
    return (cell for column in columns for cell in column.tolist() if isinstance(cell, str))


def csv(table: pd.DataFrame) -> bytes:
    return str(table.to_csv(index=False, lineterminator="\n")).encode()


def arrow_file(table: pd.DataFrame, name: str) -> bytes:
    """In the format that the name says. A column whose cells have no type in common is written as text."""

    def cells(column: pd.Series) -> pa.Array:
        try:
            return pa.array(column, from_pandas=True)
        except (pa.ArrowException, OverflowError):
            return pa.array(column.astype(TEXT))

    return arrow_files.written(pa.table([cells(column) for _, column in table.items()], list(map(str, table))), name)


def workbook(rows: Iterable[Sequence[Any]], title: str = "data", *, macro_enabled: bool = False) -> bytes:
    """A workbook of one sheet, in which all text is marked as text."""
    import openpyxl

    from datablame.data.io.corrections.workbook_parts import CONTENT_TYPES, Parts

    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet(title)

    def cell(value: Any) -> Any:
        if pd.isna(value) is True or (isinstance(value, str) and not value):
            return None
        if isinstance(value, (*openpyxl.cell.cell.TIME_TYPES, bool)) and not getattr(value, "tzinfo", None):
            return value
        # openpyxl would round a number to 16 digits, and a spreadsheet shows only 15 of a whole one.
        is_number = math.isfinite(value) if isinstance(value, float) else isinstance(value, int) and abs(value) < 1e15
        written = openpyxl.cell.WriteOnlyCell(sheet, _CONTROL_CHARACTER.sub("", str(value)))
        written.data_type = "n" if is_number else "s"
        return written

    for row in rows:
        sheet.append([cell(value.item() if isinstance(value, np.generic) else value) for value in row])
    written = io.BytesIO()
    book.save(written)
    if not macro_enabled:
        return written.getvalue()
    # Excel refuses an .xlsm file that declares itself an .xlsx one.
    parts, constants = Parts(written.getvalue()), openpyxl.xml.constants
    parts[CONTENT_TYPES].find(f"*[@ContentType='{constants.XLSX}']").set("ContentType", constants.XLSM)
    return parts.to_bytes()


def arrays(source: Source) -> bytes:
    """An .npz file of `x` and `y`, or of a sparse matrix as SciPy saves it and `y`."""
    stream, array = io.BytesIO(), source.array
    parts: dict[str, Any] = {"x": array}
    if not isinstance(array, np.ndarray):
        parts = {name: getattr(array, name) for name in ("data", "indices", "indptr", "shape", "format")}
    np.savez_compressed(stream, **parts, y=np.array(source.frame[source.label].tolist()))
    return stream.getvalue()
