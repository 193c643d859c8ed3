"""Reading a table from a file."""

import gzip
import io
import json
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, TextIO

import pandas as pd
from charset_normalizer import from_bytes
from pyarrow import parquet

from datablame.data import delimited, limits
from datablame.errors import DataError, Error, choices, first_line

EXCEL = (".xlsx", ".xlsm", ".xls", ".ods")
PARQUET = (".parquet", ".pq")
JSON_LINES = (".jsonl", ".ndjson")
SUFFIXES = (".csv", ".tsv", ".txt", ".data", ".gz", *PARQUET, *EXCEL, *JSON_LINES)

LISTING_SUFFIXES = (".csv", ".tsv", *PARQUET, *EXCEL, *JSON_LINES)
"""The tables that are looked for in a folder or a zip."""
_ENCODINGS = ["utf_8", "utf_16", "cp1252", "shift_jis", "gb18030"]
_SAMPLE_BYTES = 4_000_000


@dataclass(frozen=True)
class Table:
    """A file's rows, numbered from 0, and what was assumed to read them."""

    frame: pd.DataFrame
    notices: list[str] = field(default_factory=list)


def read_table(path: Path, sheet: str | None = None) -> Table:
    if not path.is_file():
        raise DataError(f"There is no file at {path}; check the path.")
    limits.check_file(path.name, path.stat().st_size)
    if path.stat().st_size == 0:
        raise DataError(f"{path.name} is empty; choose a file with a header and rows below it.")
    try:
        with path.open("rb") as stream:
            table = _read(stream, path.name, sheet)
    except (Error, MemoryError):
        raise
    except Exception as error:  # Each reader has its own family of errors for a damaged file.
        raise DataError(
            f"{path.name} could not be read as a table ({first_line(error)}); "
            "save it again as CSV, TSV, Parquet, Excel or JSON Lines."
        ) from error
    if table.frame.empty:
        raise DataError(f"{path.name} has no rows of data; it needs a header and rows below it.")
    return table


def _read(stream: IO[bytes], name: str, sheet: str | None) -> Table:
    notices = []
    if name.lower().endswith(PARQUET):
        about = parquet.read_metadata(stream)
        limits.check_shape(name, about.num_rows, about.num_columns)
        frame = parquet.read_table(stream).to_pandas(split_blocks=True, self_destruct=True)
        return Table(frame.reset_index(drop=frame.index.names == [None]))
    if name.lower().endswith(EXCEL):
        chosen, text, others = sheet_as_text(stream, name, sheet)
        notices = [f"Read the sheet {chosen!r}, the largest of {others + 1}."] if others and sheet is None else []
    else:
        text = as_text(stream, name)
    if is_json_lines(name):
        return Table(_json_lines(text, name))
    layout = delimited.layout_of(text, name)
    limits.check_shape(name, 0, len(layout.names))
    frame, assumed = delimited.read(text, layout, name)
    return Table(frame, notices + assumed)


def _json_lines(text: TextIO, name: str) -> pd.DataFrame:
    records, keys = [], set[str]()
    for line in filter(str.strip, text):
        records.append(json.loads(line))
        keys.update(records[-1].keys())
        limits.check_shape(name, len(records), len(keys))
    return pd.DataFrame(records)


def is_json_lines(name: str) -> bool:
    return name.lower().removesuffix(".gz").endswith(JSON_LINES)


def as_text(stream: IO[bytes], name: str, newline: str | None = None) -> TextIO:
    """One pass finds the size, and a stretch of the file that shows its encoding."""
    content: Any = gzip.GzipFile(fileobj=stream) if name.lower().endswith(".gz") else stream
    sample, cells = b"", 0
    while block := content.read(_SAMPLE_BYTES) + content.readline(_SAMPLE_BYTES):
        block += content.read(len(block) % 2 if b"\0" in block else 0)
        sample, cells = block if sample.isascii() else sample, cells + max(map(block.count, b",;\t|"))
        limits.check_file(name, content.tell(), cells)
    found = from_bytes(sample, cp_isolation=_ENCODINGS, threshold=0.5, enable_fallback=False).best()
    if found is None:
        raise DataError(f"{name} is not text; save it as CSV (UTF-8), Parquet or Excel.")
    content.seek(0)
    return io.TextIOWrapper(
        content, "utf_8_sig" if found.bom and found.encoding == "utf_8" else found.encoding, newline=newline
    )


def sheet_names(path: Path) -> list[str]:
    """None for any other file, and for a damaged one, which reading it will explain."""
    with suppress(Exception), path.open("rb") as stream:
        limits.check_archive(stream, path.name, limits.MAX_BYTES)
        return list(pd.ExcelFile(stream, engine="calamine").sheet_names)
    return []


def sheet_as_text(stream: IO[bytes], name: str, sheet: str | None) -> tuple[str, TextIO, int]:
    """As text, a sheet takes the same road as a CSV file, so both give the same table. Also counts the other sheets."""
    limits.check_workbook(stream, name)
    sheets = pd.read_excel(stream, sheet_name=None, header=None, engine="calamine", keep_default_na=False)
    if sheet is not None and sheet not in sheets:
        raise DataError(f"{name} has no sheet {sheet!r}; {choices(sheet, sheets)}")
    chosen = sheet or max(sheets, key=lambda one: sheets[one].size)
    return chosen, io.StringIO(sheets[chosen].to_csv(index=False, header=False), newline=None), len(sheets) - 1
