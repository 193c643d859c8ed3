"""Detecting the layout of delimited text: its separator, quoting, header and decimal mark."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any, Literal, NamedTuple, TextIO

from datablame.data import limits, number_parsing
from datablame.data.io import header_detection
from datablame.data.io.source import Header
from datablame.errors import DataError, listing
from datablame.remarks import Remark, Remedy

SEPARATORS = ",;\t|"
HEAD_ROWS = 200
"""Enough to show each column's kind, and few enough that judging them takes no time."""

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
    """Whether a space follows each separator."""
    ends_in_separator: bool
    has_row_names: bool
    """R writes no header cell above them, and pandas then takes them as the index."""
    names: list[str]
    notices: list[Remark]

    @property
    def dialect(self) -> dict[str, Any]:
        return {"delimiter": self.separator, "skipinitialspace": self.padded, "quoting": self.quoting}

    @property
    def first_data_record(self) -> int:
        return self.skipped + self.has_header


def layout_of(stream: TextIO, name: str, header: Header = "infer", *, is_converted: bool = False) -> Layout:
    """How the text is laid out, judged by its first lines. `header` is the user's option.

    Text that `is_converted` from another format is known to be regular CSV.
    """
    is_line_number = header not in ("infer", None) and not isinstance(header, bool)
    lines_above = min(int(header or 0), limits.MAX_ROWS) if is_line_number else 0
    stream.seek(0)
    lines = list(islice(stream, lines_above + HEAD_ROWS))
    if lines and re.fullmatch(r'"?sep=."?\s*', lines[0]):  # A hint for Excel.
        lines[0] = "\n"
    quoting: Literal[0, 3] = csv.QUOTE_MINIMAL
    separator, notices = ",", list[Remark]()
    if not is_converted:
        table_lines = lines[lines_above:]
        separator = max(SEPARATORS, key=lambda one: commonest_width(csv.reader(table_lines, delimiter=one)))
        quoting, notices = _quoting(stream, table_lines, separator, name=name)

    head = list(csv.reader(lines, delimiter=separator, quoting=quoting))
    non_empty = [
        position for position in range(lines_above, len(head)) if header_detection.filled_cells(head[position])
    ]
    if not non_empty and lines_above:
        raise DataError(
            f"{name} has no row after its first {header}; ", Remedy("header"), " to the number of lines above it."
        )
    if not non_empty:
        raise DataError(f"{name} is empty; choose a file with a header and rows below it.")
    start = non_empty[0] if is_line_number else header_detection.first_row(head)
    has_header = is_line_number or header is True
    if header == "infer":
        has_header = not header_detection.is_data(head, start)

    if has_header:
        names, data_rows = head[start], head[start + 1 :]
    else:
        width = commonest_width(head[start:]).width or 1
        # Rows with many gaps look like titles, and only a header could tell them apart.
        start = next((row for row in non_empty if row < start and _is_row(head, row, width)), start)
        names, data_rows = [str(column) for column in range(width)], head[start:]
    if not is_line_number:
        notices += _skipped_notices(head[:start], separator, name)
    if header == "infer":
        notices += _header_notices(head, start, has_header=has_header, name=name)
    padded = _is_padded(head[start])
    rows = list(csv.reader(lines, delimiter=separator, quoting=quoting, skipinitialspace=padded))[start:]
    ends_in_separator = not has_header or _ends_in_separator(rows)
    return Layout(
        separator=separator,
        quoting=quoting,
        skipped=start,
        has_header=has_header,
        decimal=number_parsing.decimal_mark([cell for row in data_rows for cell in row], separator),
        padded=padded,
        ends_in_separator=ends_in_separator,
        has_row_names=not ends_in_separator and len(next(filter(header_detection.filled_cells, rows[1:]))) > len(names),
        names=names,
        notices=notices,
    )


def _quoting(stream: TextIO, lines: list[str], separator: str, *, name: str) -> tuple[Literal[0, 3], list[Remark]]:
    """Whether quotation marks enclose cells, and notices."""
    rows = list(csv.reader(lines, delimiter=separator))
    width = commonest_width(rows).width
    padded = any(_is_padded(row) for row in rows[:10] if len(row) == width)
    quote = _open_quote(stream, separator, width=width, padded=padded)
    if quote is None:
        return csv.QUOTE_MINIMAL, []
    if not quote.is_mistake:
        fact = f"{name}: a quote that opens on line {quote.line:,} makes one row of {quote.lines:,} lines"
        return csv.QUOTE_MINIMAL, [Remark.notice("file", f"{fact}; remove it if they are separate rows.")]
    if not _has_a_row_on_each_line(stream, separator, width):
        raise DataError(f"Line {quote.line:,} of {name} opens a quote and does not close it; close or remove it.")
    fact = f"{name}: line {quote.line:,} opens a quote and does not close it, so all quotes were read as plain text."
    return csv.QUOTE_NONE, [Remark.notice("file", fact)]


def _is_row(rows: list[list[str]], position: int, width: int) -> bool:
    return len(rows[position]) == width and header_detection.is_data(rows, position)


def _is_padded(row: list[str]) -> bool:
    return all(cell.startswith(" ") for cell in row[1:] if cell)


def _skipped_notices(above: list[list[str]], separator: str, name: str) -> list[Remark]:
    texts = [separator.join(row).strip(f"{separator} ")[:40] for row in above if header_detection.filled_cells(row)]
    return [Remark.notice("file", f"{name}: skipped the text above the table: {listing(texts, 3)}.")] if texts else []


def _header_notices(rows: list[list[str]], start: int, *, has_header: bool, name: str) -> list[Remark]:
    if not has_header:
        fact = f"{name} seems to have no header, so its columns are numbered from 0; "
        return [Remark.notice("file", fact, Remedy("header", start), " if it has one.")]
    if header_detection.is_plain_header(rows, start):
        return []
    names = listing([cell[:40] for cell in rows[start]], 3)
    fact = f"{name}: took {names} as the header; "
    return [Remark.notice("file", fact, Remedy("header", None), " if that is a row of data.")]


class _CommonestWidth(NamedTuple):
    """The greater of two is that of the more regular table."""

    row_count: int
    width: int


def commonest_width(rows: Iterable[list[str]]) -> _CommonestWidth:
    """Among the rows of more than one cell."""
    widths = Counter(len(row) for row in rows if len(row) > 1)
    return max((_CommonestWidth(count, width) for width, count in widths.items()), default=_CommonestWidth(0, 0))


def _ends_in_separator(rows: list[list[str]]) -> bool:
    return all(not row[-1].strip() for row in rows[1:] if len(row) > len(rows[0]))


@dataclass(frozen=True)
class _OpenQuote:
    """A stray quotation mark makes one cell of all the rows up to the next one."""

    line: int
    """Where the quote opens, counted from 1."""
    lines: int
    """How many lines it makes one row of."""
    is_mistake: bool
    """False if the lines may well be one cell of text."""


def typed_records(lines: Iterable[str], **dialect: Any) -> Iterator[tuple[list[str], list[str]]]:
    """Each record's lines as they were typed, and its cells."""
    record_lines: list[str] = []

    def remembered() -> Iterator[str]:
        for line in lines:
            record_lines.append(line)
            yield line

    for cells in csv.reader(remembered(), **dialect):
        yield record_lines.copy(), cells
        record_lines.clear()


def _open_quote(stream: TextIO, separator: str, *, width: int, padded: bool) -> _OpenQuote | None:
    """The first quote that is a mistake or, failing that, the first that spans what may be rows of `width` cells."""
    stream.seek(0)
    if not any('"' in block for block in iter(lambda: stream.read(2**22), "")):
        return None
    stream.seek(0)
    dialect = {"delimiter": separator, "skipinitialspace": padded}
    line, doubtful = 1, None
    # With one more line, a quote that is left open in the last row spans two.
    for record_lines, _ in typed_records(chain(stream, ["\n"]), **dialect):
        if len(record_lines) > 1:
            widths = [text.count(separator) + 1 for text in record_lines if text.strip()]
            is_valid = _is_valid(record_lines, dialect)
            if not is_valid and sum(count >= width for count in widths) > len(widths) / 2:
                return _OpenQuote(line, len(widths), is_mistake=True)
            if separator == "\t" and len(widths) > 2 and set(widths) == {width}:
                return _OpenQuote(line, len(widths), is_mistake=True)
            if doubtful is None and (not is_valid or widths.count(width) > max(1, 0.75 * len(widths))):
                doubtful = _OpenQuote(line, len(widths), is_mistake=False)
        line += len(record_lines)
    return doubtful


def _has_a_row_on_each_line(stream: TextIO, separator: str, width: int) -> bool:
    """Whether the file is a regular table if its quotes are taken as plain characters. Titles may come first."""
    stream.seek(0)
    lines = (line for line in stream if line.strip())
    first = next((line for line in lines if line.count(separator) + 1 == width), '"')
    return '"' not in first and all(line.count(separator) + 1 == width for line in lines)


def _is_valid(record_lines: list[str], dialect: dict[str, Any]) -> bool:
    try:
        next(csv.reader(record_lines, strict=True, **dialect))
    except csv.Error:
        return False
    return True
