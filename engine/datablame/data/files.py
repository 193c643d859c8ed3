"""Reading a table from a file: find the header and the separator, and leave text as it was typed."""

import csv
import gzip
import io
import re
from collections import Counter
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

import pandas as pd
from charset_normalizer import from_bytes

from datablame.data import numbers
from datablame.errors import DataError, Error, TooLargeError, first_line

MAX_BYTES = 2_000_000_000
EXCEL = (".xlsx", ".xlsm", ".xls", ".ods")
PARQUET = (".parquet", ".pq")
SUFFIXES = (".csv", ".tsv", ".txt", ".data", ".gz", *PARQUET, *EXCEL)

_SEPARATORS = ",;\t|"
_HEAD_ROWS = 200
_ENCODINGS = ["utf_8", "utf_16", "cp1252", "shift_jis", "gb18030"]


@dataclass(frozen=True)
class Table:
    """A file's rows, numbered from 0, and what was assumed to read them."""

    frame: pd.DataFrame
    notices: list[str] = field(default_factory=list)


def read_table(path: Path) -> Table:
    if not path.is_file():
        raise DataError(f"There is no file at {path}; check the path.")
    if path.stat().st_size > MAX_BYTES:
        raise TooLargeError(f"{path.name} is over {MAX_BYTES / 1e9:.0f} GB; use a sample of its rows.")
    try:
        table = _read(path)
    except Error:
        raise
    except Exception as error:  # Each reader has its own family of errors for a damaged file.
        raise DataError(
            f"{path.name} could not be read as a table ({first_line(error)}); "
            "save it again as CSV, TSV, Parquet or Excel."
        ) from error
    if table.frame.empty:
        raise DataError(f"{path.name} has no rows of data; it needs a header and rows below it.")
    return table


def _read(path: Path) -> Table:
    suffix = path.suffix.lower()
    if path.stat().st_size == 0:
        raise DataError(f"{path.name} is empty; choose a file with a header and rows below it.")
    if suffix in PARQUET:
        frame = pd.read_parquet(path)
        return Table(frame.reset_index(drop=frame.index.names == [None]))
    if suffix in EXCEL:
        return _read_workbook(path)
    with gzip.open(path) if suffix == ".gz" else path.open("rb") as stream:
        content = stream.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise TooLargeError(f"{path.name} unpacks to over {MAX_BYTES / 1e9:.0f} GB; use a sample of it.")
    text = from_bytes(content, cp_isolation=_ENCODINGS, threshold=0.5, enable_fallback=False).best()
    if text is None:
        raise DataError(f"{path.name} is not text; save it as CSV (UTF-8), Parquet or Excel.")
    return _read_delimited(str(text), path.name)


def _read_workbook(path: Path) -> Table:
    sheets = pd.read_excel(path, sheet_name=None, header=None, engine="calamine", keep_default_na=False)
    name = max(sheets, key=lambda sheet: sheets[sheet].size)
    # As text, a sheet takes the same road as a CSV file, so both give the same table.
    table = _read_delimited(sheets[name].to_csv(index=False, header=False), path.name)
    chosen = [f"Read the sheet {name!r}, the largest of {len(sheets)}."] if len(sheets) > 1 else []
    return Table(table.frame, chosen + table.notices)


def _read_delimited(text: str, name: str) -> Table:
    stream = io.StringIO(re.sub(r"\A\ufeff?(\"?sep=.\"?\s*?\n)?", "", text), newline=None)
    lines = list(islice(stream, _HEAD_ROWS))
    separator = max(_SEPARATORS, key=lambda candidate: _regularity(_split(lines, candidate)))
    head = _split(lines, separator)
    if not any(_filled(row) for row in head):
        raise DataError(f"{name} is empty; choose a file with a header and rows below it.")
    start = _header_row(head)
    decimal = numbers.decimal_mark([cell for row in head[start + 1 :] for cell in row], separator)
    stream.seek(0)
    for _ in islice(csv.reader(stream, delimiter=separator), start):
        pass
    padded = all(cell.startswith(" ") for cell in head[start][1:] if cell)
    frame = pd.read_csv(
        stream,
        sep=separator,
        skipinitialspace=padded,
        index_col=False if _ends_in_separator(head[start:]) else None,
        dtype=str if decimal == "," else None,
        keep_default_na=False,  # "None" and "NA" may be real values, which only the column or the model can tell.
        na_values=["", "NaN", "nan", "<NA>"],
        low_memory=False,
    )
    # R writes no header cell above its row names, and pandas then takes them as the index.
    frame = frame if isinstance(frame.index, pd.RangeIndex) else frame.reset_index()
    frame = _without_blanks(frame)
    notices = [f"{name}: skipped the text above the header."] if any(map(_filled, head[:start])) else []
    if decimal == ",":
        notices.append(f"{name}: read a comma as the decimal mark.")
    frame = numbers.typed(frame, decimal)
    numbers.refuse_totals(frame, name)
    return Table(frame, notices)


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
    frame = frame.drop(columns=nameless).dropna(how="all").reset_index(drop=True).infer_objects()
    stripped = frame.columns.str.strip()
    return frame.set_axis(stripped, axis=1) if stripped.is_unique else frame
