"""Reading a table from a file."""

import codecs
import gzip
import io
import json
import re
from collections.abc import Collection, Hashable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any, TextIO

import chardet
import pandas as pd
from pyarrow import parquet

from datablame.data import limits
from datablame.data.io import arff_files, delimited
from datablame.data.io.delimited_layout import layout_of
from datablame.data.io.source import TEST, TRAIN, Reading
from datablame.errors import DataError, Error, choices, first_line
from datablame.remarks import Remark, Remedy

EXCEL = (".xlsx", ".xlsm", ".xls", ".ods")
PARQUET = (".parquet", ".pq")
JSON_LINES = (".jsonl", ".ndjson")
SUFFIXES = (".csv", ".tsv", ".txt", ".data", ".arff", ".gz", *PARQUET, *EXCEL, *JSON_LINES)

LISTING_SUFFIXES = (".csv", ".tsv", *PARQUET, *EXCEL, *JSON_LINES)
"""The tables that are looked for in a folder or a zip."""
_BLOCK_BYTES = 4_000_000
_SHEET_NAMES = {TRAIN: r"(?i)train(ing)?[ _-]?(set|data)?", TEST: r"(?i)test(ing)?[ _-]?(set|data)?"}


@dataclass(frozen=True)
class Table:
    """A file's rows, numbered from 0, and what was assumed to read them."""

    frame: pd.DataFrame
    notices: list[Remark]
    reading: Reading
    """With the guesses filled in, so that a corrected copy is read in the same way."""


def read_table(path: Path, reading: Reading | None = None, data_name: str = TRAIN) -> Table:
    if not path.is_file():
        raise DataError(f"There is no file at {path}; check the path.")
    limits.check_file(path.name, path.stat().st_size)
    if path.stat().st_size == 0:
        raise DataError(f"{path.name} is empty; choose a file with a header and rows below it.")
    try:
        with path.open("rb") as stream:
            table = _read(stream, path.name, reading or Reading(), data_name=data_name)
    except (Error, MemoryError):
        raise
    except UnicodeError as error:
        raise DataError(
            f"{path.name} is not in the encoding that it was read in ({first_line(error)}); ",
            Remedy("encoding"),
            " to another.",
        ) from error
    except Exception as error:  # Each reader has its own family of errors for a damaged file.
        raise DataError(
            f"{path.name} could not be read as a table ({first_line(error)}); "
            "save it again as CSV, TSV, Parquet, Excel, ARFF or JSON Lines."
        ) from error
    if table.frame.empty:
        raise DataError(f"{path.name} has no rows of data; it needs a header and rows below it.")
    return table


def lacks_types(name: str | None) -> bool:
    """Whether a file of this name is read as text, whose types have to be guessed."""
    return name is not None and not name.lower().endswith((*PARQUET, ".npz", ".zip")) and not is_json_lines(name)


def read_again(stream: IO[bytes], name: str, reading: Reading, verbatim: Collection[Hashable]) -> pd.DataFrame:
    """A file that has been read before, with these columns left as they are written."""
    return _read(stream, name, reading, data_name=TRAIN, verbatim=verbatim).frame


def _read(
    stream: IO[bytes], name: str, reading: Reading, *, data_name: str, verbatim: Collection[Hashable] = ()
) -> Table:
    notices = []
    if name.lower().endswith(PARQUET):
        metadata = parquet.read_metadata(stream)
        limits.check_shape(name, metadata.num_rows, metadata.num_columns)
        frame = read_parquet(stream).to_pandas(split_blocks=True, self_destruct=True)
        return Table(frame.reset_index(drop=frame.index.names == [None]), [], Reading())
    if name.lower().endswith(EXCEL):
        sheets = read_sheets(stream, name)
        chosen = choose_sheet(sheets, reading.sheet, name=name, data_name=data_name)
        if len(sheets) > 1 and reading.sheet is None:
            option = "test_sheet" if data_name == TEST else "sheet"
            fact = f"Read the sheet {chosen!r} of {name} as the {data_name}; "
            notices.append(Remark.notice("file", fact, Remedy(option), " to choose another."))
        text = sheet_as_text(sheets[chosen])
        reading = Reading(sheet=chosen, header=reading.header)
    else:
        text = as_text(stream, name, reading.encoding)
        if reading.encoding is None and codecs.lookup(text.encoding).name not in ("ascii", "utf-8", "utf-8-sig"):
            fact = f"Read {name} as {text.encoding}; "
            notices.append(Remark.notice("file", fact, Remedy("encoding"), " if its text looks wrong."))
        reading = Reading(header=reading.header, encoding=text.encoding)
    if is_json_lines(name):
        return Table(_json_lines(text, name), notices, reading)
    if is_arff(name):
        text, assumed = arff_files.as_csv(text, name)
        notices += assumed
        reading = replace(reading, header=0)
    layout = layout_of(text, name, reading.header)
    limits.check_shape(name, 0, len(layout.names))
    frame, assumed = delimited.read(text, layout, name, verbatim)
    return Table(frame, notices + assumed, replace(reading, header=layout.skipped if layout.has_header else None))


def read_parquet(stream: IO[bytes]) -> Any:
    """As an Arrow table. Spark's INT96 times are read in microseconds if they lie too far out for nanoseconds."""
    table = parquet.read_table(stream)
    if any(column.physical_type == "INT96" for column in parquet.read_metadata(stream).schema):
        coarse = parquet.read_table(stream, coerce_int96_timestamp_unit="us")
        for number, (field, cells) in enumerate(zip(coarse.schema, coarse.columns, strict=True)):
            if field.type != table.field(number).type and table[number].cast(field.type, safe=False) != cells:
                table = table.set_column(number, field, cells)
    return table


def _json_lines(text: TextIO, name: str) -> pd.DataFrame:
    records, keys = [], set[str]()
    for line in filter(str.strip, text):
        records.append(json.loads(line))
        keys.update(records[-1].keys())
        limits.check_shape(name, len(records), len(keys))
    return pd.DataFrame(records)


def is_json_lines(name: str) -> bool:
    return name.lower().removesuffix(".gz").endswith(JSON_LINES)


def is_arff(name: str) -> bool:
    return name.lower().removesuffix(".gz").endswith(".arff")


def as_text(stream: IO[bytes], name: str, encoding: str | None, *, newline: str | None = None) -> TextIO:
    """The file's text, in the given encoding or else in the one that all its bytes suggest."""
    content: Any = gzip.GzipFile(fileobj=stream) if name.lower().endswith(".gz") else stream
    size = _checked_size(content, name)
    encoding = encoding or chardet.detect(content.read(), max_bytes=max(size, 1))["encoding"]
    if encoding is None:
        raise DataError(f"{name} is not text; save it as CSV, Parquet or Excel, or ", Remedy("encoding"), ".")
    content.seek(0)
    return io.TextIOWrapper(content, encoding, newline=newline)


def _checked_size(content: IO[bytes], name: str) -> int:
    """The number of bytes once unpacked. Reading stops as soon as they pass a limit."""
    size, cells = 0, 0
    while block := content.read(_BLOCK_BYTES):
        size += len(block)
        cells += max(block.count(separator) for separator in b",;\t|")
        limits.check_file(name, size, cells)
    content.seek(0)
    return size


def sheet_names(path: Path) -> list[str]:
    """A workbook's sheets. Empty for any other file, and for a damaged one, which reading it will explain."""
    with suppress(Exception), path.open("rb") as stream:
        limits.check_archive(stream, path.name, limits.MAX_BYTES)
        return list(pd.ExcelFile(stream, engine="calamine").sheet_names)
    return []


def read_sheets(stream: IO[bytes], name: str) -> dict[str, pd.DataFrame]:
    """Each sheet's cells from A1 on, by its name."""
    limits.check_workbook(stream, name)
    options = {"header": None, "dtype": object, "keep_default_na": False}
    return dict(pd.read_excel(stream, sheet_name=None, engine="calamine", **options))


def choose_sheet(sheets: dict[str, pd.DataFrame], wanted: str | None, *, name: str, data_name: str) -> str:
    """The wanted sheet, or else one that is named for this part of the data, or else the largest."""
    if wanted is None:
        return max(named_for(data_name, sheets) or sheets, key=lambda title: sheets[title].size)
    if wanted not in sheets:
        raise DataError(f"{name} has no sheet {wanted!r}; {choices(wanted, sheets)}")
    return wanted


def named_for(data_name: str, sheets: Iterable[str]) -> list[str]:
    return [title for title in sheets if data_name in _SHEET_NAMES and re.fullmatch(_SHEET_NAMES[data_name], title)]


def sheet_as_text(cells: pd.DataFrame) -> TextIO:
    """The sheet as CSV text, so that a sheet and a CSV file give the same table."""
    return io.StringIO(cells.to_csv(index=False, header=False), newline=None)
