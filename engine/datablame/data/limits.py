"""How much data is taken. Each limit is checked as early as the input's form allows."""

import re
import zipfile
from functools import reduce
from typing import IO

from datablame.errors import TooLargeError

MAX_BYTES = 2_000_000_000
MAX_ROWS = 5_000_000
MAX_COLUMNS = 20_000
MAX_CELLS = 400_000_000
MAX_SHEET_CELLS = 60_000_000
MAX_ARCHIVE_BYTES = 8_000_000_000
MAX_FILES = 200_000
MAX_PICTURE_BYTES = 200_000_000
MAX_PIXELS = 80_000_000
_FILLED_CELL = re.compile(rb'<(?:\w+:)?c r="([A-Z]+)(\d+)"[^>/]*>')


def check_file(name: str, size: int, cells: int = 0) -> None:
    if size > MAX_BYTES or cells > MAX_CELLS:
        raise TooLargeError(
            f"{name} holds over {MAX_BYTES / 1e9:.0f} GB or {MAX_CELLS:,} cells; use a sample of its rows."
        )


def check_shape(what: str, rows: int, columns: int) -> None:
    if rows > MAX_ROWS or columns > MAX_COLUMNS or rows * columns > MAX_CELLS:
        size = f"{rows:,} rows and " * bool(rows) + f"{columns:,} columns"
        raise TooLargeError(
            f"{what} has {size}; keep it within {MAX_ROWS:,} rows, {MAX_COLUMNS:,} columns and {MAX_CELLS:,} cells."
        )


def check_member(name: str, size: int, most: int) -> None:
    if size > most:
        raise TooLargeError(f"{name} unpacks to over {most / 1e6:,.0f} MB; shrink it or remove it.")


def check_archive(stream: IO[bytes], name: str, most: int) -> None:
    """By the sizes that a zip states, past which `zipfile` never reads."""
    if zipfile.is_zipfile(stream):
        check_files(name, [member.file_size for member in zipfile.ZipFile(stream).infolist()], most)
    stream.seek(0)


def check_workbook(stream: IO[bytes], name: str) -> None:
    """The reader lays out every cell up to the last filled one, and ends the process if that does not fit."""
    check_archive(stream, name, MAX_BYTES)
    members = zipfile.ZipFile(stream).namelist() if zipfile.is_zipfile(stream) else []
    for member in [one for one in members if "worksheets/" in one]:
        letters, rows, tail = {b"A"}, 1, b""
        with zipfile.ZipFile(stream).open(member) as sheet:
            while block := sheet.read(4_000_000):
                cells, tail = _FILLED_CELL.findall(tail + block), block[-200:]
                letters |= {column for column, _ in cells}
                rows = max(rows, max((int(row) for _, row in cells), default=1))
        last = max(letters, key=lambda column: (len(column), column))
        if rows * reduce(lambda total, letter: 26 * total + letter - 64, last, 0) > MAX_SHEET_CELLS:
            raise TooLargeError(
                f"A sheet of {name} reaches to column {last.decode()} and row {rows:,}, which is over "
                f"{MAX_SHEET_CELLS:,} cells; delete any stray cell, or save the table as CSV."
            )
    stream.seek(0)


def check_files(name: str, sizes: list[int], most: int) -> None:
    if len(sizes) > MAX_FILES or sum(sizes) > most:
        raise TooLargeError(
            f"{name} holds {len(sizes):,} files of {sum(sizes) / 1e9:,.1f} GB in all; keep it within "
            f"{MAX_FILES:,} files and {most / 1e9:.0f} GB."
        )
