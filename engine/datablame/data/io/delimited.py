"""Delimited text: find the header and the separator, and leave text as it was typed."""

import csv
import re
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any, Literal, TextIO

import pandas as pd

from datablame.data import limits, number_parsing
from datablame.data.io import header_detection, stray_quotes
from datablame.data.io.read_options import Header
from datablame.errors import DataError, listing

_SEPARATORS = ",;\t|"
_HEAD_ROWS = 200
_EMPTY = ("", "NaN", "nan", "<NA>")

csv.field_size_limit(max(csv.field_size_limit(), 2**27))  # A cell may hold a whole document.


@dataclass(frozen=True)
class Layout:
    separator: str
    quoting: Literal[0, 3]
    """`csv.QUOTE_NONE` where quotation marks are plain characters."""
    skipped: int
    """How many records come before the table."""
    has_header: bool
    decimal: str
    padded: bool
    ends_in_separator: bool
    names: list[str]
    notices: list[str]

    @property
    def dialect(self) -> dict[str, Any]:
        return {"delimiter": self.separator, "skipinitialspace": self.padded, "quoting": self.quoting}

    @property
    def first_data_record(self) -> int:
        return self.skipped + self.has_header


def layout_of(stream: TextIO, name: str, given: Header = "infer") -> Layout:
    """How the text is laid out. `given` is what the user says of its header."""
    is_numbered = given not in ("infer", None) and not isinstance(given, bool)
    above = min(int(given or 0), limits.MAX_ROWS) if is_numbered else 0
    stream.seek(0)
    lines = list(islice(stream, above + _HEAD_ROWS))
    if lines and re.fullmatch(r'"?sep=."?\s*', lines[0]):
        lines[0] = "\n"
    separator = max(_SEPARATORS, key=lambda candidate: _regularity(csv.reader(lines[above:], delimiter=candidate)))
    quoting, notices = _quoting(stream, lines[above:], separator, name=name)
    head = list(csv.reader(lines, delimiter=separator, quoting=quoting))
    filled = [position for position, row in enumerate(head) if position >= above and header_detection.filled(row)]
    if not filled and above:
        raise DataError(f"{name} has no row after its first {given}; set header to the number of lines above it.")
    if not filled:
        raise DataError(f"{name} is empty; choose a file with a header and rows below it.")
    start = filled[0] if is_numbered else header_detection.first_row(head)
    has_header = not header_detection.is_data(head, start) if given == "infer" else is_numbered or given is True
    width = len(head[start])
    if not has_header:
        # Rows with many gaps look like titles, and only a header could tell them apart.
        width = _regularity(head[start:])[1] or 1
        start = next((row for row in filled if row < start and _is_row(head, row, width)), start)
    if not is_numbered:
        notices += _skipped_notices(head[:start], separator, name)
    if given == "infer":
        notices += _header_notices(head, start, has_header=has_header, name=name)
    return Layout(
        separator=separator,
        quoting=quoting,
        skipped=start,
        has_header=has_header,
        decimal=number_parsing.decimal_mark([cell for row in head[start + has_header :] for cell in row], separator),
        padded=_is_padded(head[start]),
        ends_in_separator=not has_header or _ends_in_separator(head[start:]),
        names=head[start] if has_header else [str(column) for column in range(width)],
        notices=notices,
    )


def _quoting(stream: TextIO, lines: list[str], separator: str, *, name: str) -> tuple[Literal[0, 3], list[str]]:
    """Whether quotation marks enclose cells, and notices."""
    rows = list(csv.reader(lines, delimiter=separator))
    width = _regularity(rows)[1]
    padded = any(_is_padded(row) for row in rows[:10] if len(row) == width)
    quote = stray_quotes.find_open(stream, separator, width=width, padded=padded)
    if quote is None:
        return csv.QUOTE_MINIMAL, []
    if not quote.is_mistake:
        return csv.QUOTE_MINIMAL, [
            f"{name}: a quote that opens on line {quote.line:,} makes one row of {quote.lines:,} lines; "
            "remove it if they are separate rows."
        ]
    if not stray_quotes.has_a_row_on_each_line(stream, separator, width):
        raise DataError(f"Line {quote.line:,} of {name} opens a quote and does not close it; close or remove it.")
    return csv.QUOTE_NONE, [
        f"{name}: line {quote.line:,} opens a quote and does not close it, so all quotes were read as plain text."
    ]


def _is_row(rows: list[list[str]], position: int, width: int) -> bool:
    return len(rows[position]) == width and header_detection.is_data(rows, position)


def _is_padded(row: list[str]) -> bool:
    return all(cell.startswith(" ") for cell in row[1:] if cell)


def _skipped_notices(above: list[list[str]], separator: str, name: str) -> list[str]:
    texts = [separator.join(row).strip(f"{separator} ")[:40] for row in above if header_detection.filled(row)]
    return [f"{name}: skipped the text above the table: {listing(texts, 3)}."] if texts else []


def _header_notices(rows: list[list[str]], start: int, *, has_header: bool, name: str) -> list[str]:
    if not has_header:
        return [
            f"{name} seems to have no header, so its columns are numbered from 0; set header={start} if it has one."
        ]
    if header_detection.is_plain_header(rows, start):
        return []
    names = listing([cell[:40] for cell in rows[start]], 3)
    return [f"{name}: took {names} as the header; set header=None if that is a row of data."]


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
    notices = list(layout.notices)
    if layout.decimal == ",":
        notices.append(f"{name}: read a comma as the decimal mark.")
    if twice := [cell for cell, count in Counter(layout.names).items() if count > 1 and cell.strip()]:
        notices.append(f"{name}: the header repeats {listing(twice, 3)}, so the later ones end in .1, .2 and so on.")
    if not layout.has_header:
        frame = frame.dropna(axis=1, how="all")
    frame = number_parsing.typed(_without_blanks(frame), layout.decimal)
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
    for number, (typed, cells) in enumerate(stray_quotes.typed_records(stream, **layout.dialect)):
        has_values = any(cell.strip() and cell not in _EMPTY for cell in cells)
        yield "".join(typed), number >= layout.first_data_record and has_values


def _refuse_cells_past_the_header(stream: TextIO, layout: Layout, name: str) -> None:
    """pandas drops them, which is right only if they are blank."""
    stream.seek(0)
    reader = csv.reader(stream, **layout.dialect)
    for cells in islice(reader, layout.first_data_record, None):
        if header_detection.filled(cells[len(layout.names) :]):
            raise DataError(f"Line {reader.line_num:,} of {name} has more cells than its header; remove the extra one.")


def _regularity(rows: Iterable[list[str]]) -> tuple[int, int]:
    """How many rows share the commonest width above one, then that width."""
    widths = Counter(len(row) for row in rows if len(row) > 1)
    return max(((count, width) for width, count in widths.items()), default=(0, 0))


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
