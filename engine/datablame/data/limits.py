"""How much data is taken. Each limit is checked as early as the input's form allows.

The limits keep a study within the memory of a large workstation, and stop a small file that unpacks to a huge one.
docs/serving.md lists them.
"""

import re
import zipfile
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
BLOCK_BYTES = 4_000_000
"""How much is unpacked between two checks."""
_FILLED_CELL = re.compile(rb'<(?:\w+:)?c r="([A-Z]+)(\d+)"[^>/]*>')


def check_file(name: str, size: int, cells: int = 0) -> None:
    if size > MAX_BYTES or cells > MAX_CELLS:
        raise TooLargeError(
            f"{name} holds over {MAX_BYTES / 1e9:.0f} GB or {MAX_CELLS:,} cells; use a sample of its rows."
        )


def check_shape(data_name: str, rows: int, columns: int) -> None:
    if rows > MAX_ROWS or columns > MAX_COLUMNS or rows * columns > MAX_CELLS:
        size = f"{rows:,} rows and {columns:,} columns" if rows else f"{columns:,} columns"
        raise TooLargeError(
            f"{data_name} has {size}; keep it within {MAX_ROWS:,} rows, {MAX_COLUMNS:,} columns "
            f"and {MAX_CELLS:,} cells."
        )


def check_member(name: str, size: int, max_bytes: int) -> None:
    if size > max_bytes:
        raise TooLargeError(f"{name} unpacks to over {max_bytes / 1e6:,.0f} MB; shrink it or remove it.")


def check_archive(stream: IO[bytes], name: str, max_bytes: int) -> None:
    """By the sizes that a zip states, past which `zipfile` never reads."""
    if zipfile.is_zipfile(stream):
        check_files(name, [member.file_size for member in zipfile.ZipFile(stream).infolist()], max_bytes)
    stream.seek(0)


def check_workbook(stream: IO[bytes], name: str) -> None:
    """The reader lays out every cell up to the last filled one, and ends the process if that does not fit."""
    check_archive(stream, name, MAX_BYTES)
    members = zipfile.ZipFile(stream).namelist() if zipfile.is_zipfile(stream) else []
    sheets = [member for member in members if "worksheets/" in member]
    for member in sheets:
        with zipfile.ZipFile(stream).open(member) as sheet:
            last_column, last_row = _extent(sheet)
        if last_row * _column_number(last_column) > MAX_SHEET_CELLS:
            raise TooLargeError(
                f"A sheet of {name} reaches to column {last_column} and row {last_row:,}, which is over "
                f"{MAX_SHEET_CELLS:,} cells; delete any stray cell, or save the table as CSV."
            )
    stream.seek(0)


def _extent(sheet: IO[bytes]) -> tuple[str, int]:
    """The last column's letters and the last row's number among the filled cells of a sheet's XML."""
    columns, last_row, tail = {b"A"}, 1, b""
    while block := sheet.read(BLOCK_BYTES):
        cells = _FILLED_CELL.findall(tail + block)
        tail = block[-200:]  # A cell's tag may span two blocks.
        columns |= {column for column, _ in cells}
        last_row = max([last_row, *(int(row) for _, row in cells)])
    return max(columns, key=lambda letters: (len(letters), letters)).decode(), last_row


def _column_number(letters: str) -> int:
    """1 for A and 27 for AA, with no upper limit."""
    number = 0
    for letter in letters:
        number = 26 * number + ord(letter) - ord("A") + 1
    return number


def check_files(name: str, sizes: list[int], max_bytes: int) -> None:
    if len(sizes) > MAX_FILES or sum(sizes) > max_bytes:
        raise TooLargeError(
            f"{name} holds {len(sizes):,} files of {sum(sizes) / 1e9:,.1f} GB in all; keep it within "
            f"{MAX_FILES:,} files and {max_bytes / 1e9:.0f} GB."
        )
