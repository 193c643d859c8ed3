"""Reading CSV and other delimited text, once its layout is known. Text stays as it was typed."""

import csv
import warnings
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import Any, TextIO

import pandas as pd

from datablame.data import limits, number_parsing
from datablame.data.io import header_detection, stray_quotes
from datablame.data.io.delimited_layout import Layout
from datablame.errors import DataError, listing
from datablame.pandas_versions import text_column_names

_EMPTY = ("", "NaN", "nan", "<NA>")


def read(stream: TextIO, layout: Layout, name: str) -> tuple[pd.DataFrame, list[str]]:
    with warnings.catch_warnings(record=True, action="always") as caught:
        frame = parse(stream, layout, dtype=str if layout.decimal == "," else None, nrows=limits.MAX_ROWS + 1)
        limits.check_shape(name, *frame.shape)
        # pandas reads in chunks to save memory, and a column may look like numbers in only some of them.
        kinds = {column: pd.api.types.infer_dtype(cells) for column, cells in frame.items() if cells.dtype == object}
        if mixed := [column for column, kind in kinds.items() if kind not in ("boolean", "string")]:
            del frame
            frame = parse(stream, layout, dtype=dict.fromkeys(mixed, str))
    if any(warning.category is pd.errors.ParserWarning for warning in caught):
        _refuse_cells_past_the_header(stream, layout, name)
    notices = list(layout.notices)
    if layout.decimal == ",":
        notices.append(f"{name}: read a comma as the decimal mark.")
    if repeated := [cell for cell, count in Counter(layout.names).items() if count > 1 and cell.strip()]:
        notices.append(f"{name}: the header repeats {listing(repeated, 3)}, so the later ones end in .1, .2 and so on.")
    if not layout.has_header:
        frame = frame.dropna(axis=1, how="all")
    frame = number_parsing.convert_number_columns(_without_blanks(frame), layout.decimal)
    number_parsing.refuse_totals(frame, name)
    return frame, notices


def parse(stream: TextIO, layout: Layout, **options: Any) -> pd.DataFrame:
    """A column for each field, in the file's order."""
    stream.seek(0)
    for _ in islice(csv.reader(iter(stream.readline, ""), **layout.dialect), layout.skipped):
        pass
    frame = pd.read_csv(
        stream,
        **layout.dialect,
        names=None if layout.has_header else layout.names,
        index_col=False if layout.ends_in_separator else None,
        keep_default_na=False,  # "None" and "NA" may be real values, which only the column or the model can tell.
        na_values=_EMPTY,
        **options,
    )
    # R writes no header cell above its row names, and pandas then takes them as the index.
    return frame if isinstance(frame.index, pd.RangeIndex) and frame.index.start == 0 else frame.reset_index()


def records(stream: TextIO, layout: Layout) -> Iterator[tuple[str, bool]]:
    """Each record as it was typed, and whether it is one of the rows that `read` gives."""
    stream.seek(0)
    for number, (lines, cells) in enumerate(stray_quotes.typed_records(stream, **layout.dialect)):
        has_values = any(cell.strip() and cell not in _EMPTY for cell in cells)
        yield "".join(lines), number >= layout.first_data_record and has_values


def _refuse_cells_past_the_header(stream: TextIO, layout: Layout, name: str) -> None:
    """pandas drops them, which is right only if they are blank."""
    stream.seek(0)
    reader = csv.reader(stream, **layout.dialect)
    for cells in islice(reader, layout.first_data_record, None):
        if header_detection.filled_cells(cells[len(layout.names) :]):
            raise DataError(f"Line {reader.line_num:,} of {name} has more cells than its header; remove the extra one.")


def _without_blanks(frame: pd.DataFrame) -> pd.DataFrame:
    """Drop empty rows, and empty columns that have no name either."""
    for name in text_column_names(frame):
        frame[name] = frame[name].mask(frame[name].str.isspace().eq(True))
    nameless = [name for name in frame if str(name).startswith("Unnamed: ") and frame[name].isna().all()]
    frame = frame.drop(columns=nameless)
    if frame.iloc[:, :1].isna().any(axis=None):
        frame = frame.dropna(how="all").reset_index(drop=True).infer_objects()
    stripped = frame.columns.str.strip()
    return frame.set_axis(stripped, axis=1) if stripped.is_unique else frame
