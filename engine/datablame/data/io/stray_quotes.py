"""Finding a stray quotation mark, which makes one cell of all the rows up to the next one."""

import csv
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any, TextIO


@dataclass(frozen=True)
class OpenQuote:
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


def find_open(stream: TextIO, separator: str, *, width: int, padded: bool) -> OpenQuote | None:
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
                return OpenQuote(line, len(widths), is_mistake=True)
            if separator == "\t" and len(widths) > 2 and set(widths) == {width}:
                return OpenQuote(line, len(widths), is_mistake=True)
            if doubtful is None and (not is_valid or widths.count(width) > max(1, 0.75 * len(widths))):
                doubtful = OpenQuote(line, len(widths), is_mistake=False)
        line += len(record_lines)
    return doubtful


def has_a_row_on_each_line(stream: TextIO, separator: str, width: int) -> bool:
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
