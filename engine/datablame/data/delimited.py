"""Delimited text: find the header and the separator, and leave text as it was typed."""

import csv
import re
import warnings
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any, TextIO

import pandas as pd

from datablame.data import limits, numbers
from datablame.errors import DataError, listing

_SEPARATORS = ",;\t|"
_HEAD_ROWS = 200
_EMPTY = ("", "NaN", "nan", "<NA>")

csv.field_size_limit(max(csv.field_size_limit(), 2**27))  # A cell may hold a whole document.


@dataclass(frozen=True)
class Layout:
    separator: str
    header: int
    """How many records come before the header."""
    decimal: str
    padded: bool
    ends_in_separator: bool
    has_title: bool
    names: list[str]


def layout_of(stream: TextIO, name: str) -> Layout:
    stream.seek(0)
    lines = list(islice(stream, _HEAD_ROWS))
    if lines and re.fullmatch(r'"?sep=."?\s*', lines[0]):
        lines[0] = "\n"
    separator = max(_SEPARATORS, key=lambda candidate: _regularity(_split(lines, candidate)))
    head = _split(lines, separator)
    if not any(_filled(row) for row in head):
        raise DataError(f"{name} is empty; choose a file with a header and rows below it.")
    start = _header_row(head)
    return Layout(
        separator,
        start,
        numbers.decimal_mark([cell for row in head[start + 1 :] for cell in row], separator),
        all(cell.startswith(" ") for cell in head[start][1:] if cell),
        _ends_in_separator(head[start:]),
        any(map(_filled, head[:start])),
        head[start],
    )


def read(stream: TextIO, layout: Layout, name: str) -> tuple[pd.DataFrame, list[str]]:
    with warnings.catch_warnings(record=True, action="always") as remarks:
        frame = parse(stream, layout, dtype=str if layout.decimal == "," else None, nrows=limits.MAX_ROWS + 1)
        limits.check_shape(name, *frame.shape)
        # pandas reads in chunks to save memory, and a column may look like numbers in only some of them.
        objects = [column for column, dtype in frame.dtypes.items() if dtype == "object"]
        if mixed := [column for column in objects if pd.api.types.infer_dtype(frame[column]) != "boolean"]:
            del frame
            frame = parse(stream, layout, dtype=dict.fromkeys(mixed, str))
    if any(remark.category is pd.errors.ParserWarning for remark in remarks):
        _refuse_cells_past_the_header(stream, layout, name)
    notices = [f"{name}: skipped the text above the header."] * layout.has_title
    notices += [f"{name}: read a comma as the decimal mark."] * (layout.decimal == ",")
    if twice := [cell for cell, count in Counter(layout.names).items() if count > 1 and cell.strip()]:
        notices.append(f"{name}: the header repeats {listing(twice, 3)}, so the later ones end in .1, .2 and so on.")
    frame = numbers.typed(_without_blanks(frame), layout.decimal)
    numbers.refuse_totals(frame, name)
    return frame, notices


def parse(stream: TextIO, layout: Layout, **options: Any) -> pd.DataFrame:
    """A column for each field, in the file's order."""
    stream.seek(0)
    for _ in islice(csv.reader(iter(stream.readline, ""), delimiter=layout.separator), layout.header):
        pass
    frame = pd.read_csv(
        stream,
        sep=layout.separator,
        skipinitialspace=layout.padded,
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
    typed: list[str] = []

    def lines() -> Iterator[str]:
        for line in stream:
            typed.append(line)
            yield line

    for number, cells in enumerate(csv.reader(lines(), delimiter=layout.separator, skipinitialspace=layout.padded)):
        yield "".join(typed), number > layout.header and any(cell.strip() and cell not in _EMPTY for cell in cells)
        typed.clear()


def _refuse_cells_past_the_header(stream: TextIO, layout: Layout, name: str) -> None:
    """pandas drops them, which is right only if they are blank."""
    stream.seek(0)
    reader = csv.reader(stream, delimiter=layout.separator, skipinitialspace=layout.padded)
    for cells in islice(reader, layout.header + 1, None):
        if _filled(cells[len(layout.names) :]):
            raise DataError(f"Line {reader.line_num:,} of {name} has more cells than its header; remove the extra one.")


def _split(lines: list[str], separator: str) -> list[list[str]]:
    return list(csv.reader(lines, delimiter=separator, skipinitialspace=False))


def _filled(row: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _regularity(rows: list[list[str]]) -> tuple[int, int]:
    """How many rows share the commonest width above one, then that width."""
    widths = Counter(len(row) for row in rows if len(row) > 1)
    return max(((count, width) for width, count in widths.items()), default=(0, 0))


def _header_row(rows: list[list[str]]) -> int:
    """The first row that is more than half as full as a full one. Titles and comments are emptier."""
    counts = sorted(count for count in map(_filled, rows) if count)
    full = counts[len(counts) * 3 // 4]
    for number, row in enumerate(rows):
        if _filled(row) > full / 2 and not (row[0].startswith("#") and _filled(row) < full):
            return number
    return 0


def _ends_in_separator(rows: list[list[str]]) -> bool:
    return all(not row[-1].strip() for row in rows[1:] if len(row) > len(rows[0]))


def _without_blanks(frame: pd.DataFrame) -> pd.DataFrame:
    """Drop empty rows, and empty columns that have no name either."""
    for name in frame.select_dtypes("str").columns:
        frame[name] = frame[name].mask(frame[name].str.isspace())
    nameless = [name for name in frame if str(name).startswith("Unnamed: ") and frame[name].isna().all()]
    frame = frame.drop(columns=nameless)
    if frame.iloc[:, :1].isna().any(axis=None):
        frame = frame.dropna(how="all").reset_index(drop=True).infer_objects()
    stripped = frame.columns.str.strip()
    return frame.set_axis(stripped, axis=1) if stripped.is_unique else frame
