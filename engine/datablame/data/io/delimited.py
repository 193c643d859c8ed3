"""Reading CSV and other delimited text, once its layout is known. Text stays as it was typed."""

import csv
import warnings
from collections import Counter, deque
from collections.abc import Collection, Hashable, Iterable, Iterator
from itertools import islice
from typing import Any, TextIO

import pandas as pd

from datablame.data import limits, number_parsing
from datablame.data.io import header_detection
from datablame.data.io.delimited_layout import HEAD_ROWS, Layout, typed_records
from datablame.data.text_cells import is_text
from datablame.errors import DataError, listing
from datablame.pandas_versions import text_column_names
from datablame.remarks import Remark

_EMPTY = ("", "NaN", "nan", "<NA>")


def read(
    stream: TextIO, layout: Layout, name: str, verbatim: Collection[Hashable] = ()
) -> tuple[pd.DataFrame, list[Remark]]:
    """In the `verbatim` columns every cell stays text, and only an empty one is missing."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        frame = parse(stream, layout, dtype=str if layout.decimal == "," else None, nrows=limits.MAX_ROWS + 1)
        limits.check_shape(name, *frame.shape)
        # pandas reads in chunks to save memory, and a column may look like numbers in only some of them.
        kinds = {column: pd.api.types.infer_dtype(cells) for column, cells in frame.items() if cells.dtype == object}
        if mixed := [column for column, kind in kinds.items() if kind not in ("boolean", "string")]:
            frame[mixed] = parse(stream, layout, dtype=dict.fromkeys(mixed, str))[mixed]
        for column in text_column_names(frame):
            frame[column] = frame[column].mask(frame[column].str.isspace().eq(True))
        is_row = frame.notna().any(axis=1)
        if written := [column for column in frame if column in verbatim or str(column).strip() in verbatim]:
            frame[written] = parse(stream, layout, dtype=dict.fromkeys(written, str), na_values=[""])[written]
    if any(warning.category is pd.errors.ParserWarning for warning in caught):
        _refuse_cells_past_the_header(stream, layout, name)
    facts = []
    if layout.decimal == ",":
        facts.append("read a comma as the decimal mark")
    if repeated := [cell for cell, count in Counter(layout.names).items() if count > 1 and cell.strip()]:
        facts.append(f"the header repeats {listing(repeated, 3)}, so the later ones end in .1, .2 and so on")
    if not is_row.all():
        frame = frame[is_row].reset_index(drop=True).infer_objects()
    may_have_footer = frame.iloc[-1:].count(axis=1).sum() <= frame.shape[1] / 2
    if may_have_footer and (footer := _footer(_rows(stream, layout), layout)):
        frame = frame.iloc[: -len(footer)].infer_objects()
        facts.append(f"skipped the text below the table: {listing([' '.join(row).strip()[:40] for row in footer], 3)}")
    for column in text_column_names(frame):
        if column not in written:
            cells = number_parsing.typed(frame[column], layout.decimal)
            # Programs leave the point in a column that they do not take for numbers.
            frame[column] = number_parsing.typed(cells) if layout.decimal == "," and is_text(cells) else cells
    frame = _without_empty_columns(frame, layout)
    number_parsing.refuse_totals(frame, name)
    return frame, [*layout.notices, *(Remark.notice("file", f"{name}: {fact}.") for fact in facts)]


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
        **{"na_values": _EMPTY} | options,
    )
    return frame.reset_index() if layout.has_row_names else frame


def records(stream: TextIO, layout: Layout) -> Iterator[tuple[str, bool]]:
    """Each record as it was typed, and whether it is one of the rows that `read` gives."""
    stream.seek(0)
    texts, numbers, last_rows = [], [], deque[list[str]](maxlen=HEAD_ROWS)
    for number, (lines, cells) in enumerate(typed_records(stream, **layout.dialect)):
        texts.append("".join(lines))
        if number >= layout.first_data_record and _has_values(cells):
            numbers.append(number)
            last_rows.append(cells)
    rows = set(numbers[: len(numbers) - len(_footer(last_rows, layout))])
    return ((text, number in rows) for number, text in enumerate(texts))


def _rows(stream: TextIO, layout: Layout) -> Iterator[list[str]]:
    stream.seek(0)
    return filter(_has_values, islice(csv.reader(stream, **layout.dialect), layout.first_data_record, None))


def _has_values(cells: list[str]) -> bool:
    return any(cell.strip() and cell not in _EMPTY for cell in cells)


def _footer(rows: Iterable[list[str]], layout: Layout) -> list[list[str]]:
    last_rows = list(deque(rows, maxlen=HEAD_ROWS))
    return last_rows[header_detection.end_of_rows(last_rows, len(layout.names)) :]


def _refuse_cells_past_the_header(stream: TextIO, layout: Layout, name: str) -> None:
    """pandas drops them, which is right only if they are blank."""
    stream.seek(0)
    reader = csv.reader(stream, **layout.dialect)
    for cells in islice(reader, layout.first_data_record, None):
        if header_detection.filled_cells(cells[len(layout.names) :]):
            raise DataError(f"Line {reader.line_num:,} of {name} has more cells than its header; remove the extra one.")


def _without_empty_columns(frame: pd.DataFrame, layout: Layout) -> pd.DataFrame:
    """Those that have a name stay."""
    nameless = [name for name in frame if not layout.has_header or str(name).startswith("Unnamed: ")]
    frame = frame.drop(columns=[name for name in nameless if frame[name].isna().all()])
    stripped = frame.columns.str.strip()
    return frame.set_axis(stripped, axis=1) if stripped.is_unique else frame
