"""Reading a table from a file."""

import bz2
import codecs
import gzip
import io
import lzma
import re
from collections.abc import Collection, Hashable, Iterable
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path, PurePath
from typing import IO, Any, TextIO

import chardet
import pandas as pd

from datablame.data import frames, limits, number_parsing
from datablame.data.io import (
    arff_files,
    arrow_files,
    delimited,
    json_files,
    label_studio,
    line_formats,
    statistics_files,
)
from datablame.data.io.delimited_layout import HEAD_ROWS, layout_of
from datablame.data.io.source import TEST, TRAIN, VOTES, Reading, Source
from datablame.errors import DataError, Error, choices, first_line
from datablame.remarks import Remark, Remedy

EXCEL = (".xlsx", ".xlsm", ".xls", ".ods")
_COMPRESSIONS: dict[str, Any] = {".gz": gzip, ".bz2": bz2, ".xz": lzma}
_WITH_TYPES = (*arrow_files.SUFFIXES, *statistics_files.SUFFIXES, *json_files.SUFFIXES)
LISTING_SUFFIXES = (".csv", ".tsv", *EXCEL, *_WITH_TYPES)
"""The tables that are looked for in a folder or a zip."""
_OTHER_TEXT = (".txt", ".data", ".dat", ".tab", ".train", ".valid", ".test", ".arff", ".svm", ".libsvm", ".svmlight")
SUFFIXES = (*LISTING_SUFFIXES, *_OTHER_TEXT, *_COMPRESSIONS)
UNREAD_SUFFIXES = (
    *(".pkl", ".pickle", ".joblib", ".pt", ".npy", ".h5", ".hdf5", ".mat", ".rds", ".rda", ".rdata", ".avro"),
    *(".db", ".sqlite", ".duckdb", ".xlsb", ".html", ".htm", ".xml", ".yaml", ".yml", ".pdf", ".zst", ".tar", ".tgz"),
    ".7z",
)
"""Formats that are neither read nor written."""
_FORMATS = "CSV, Parquet, Feather, Excel or JSON"
_SHEET_NAMES = {TRAIN: r"(?i)train(ing)?[ _-]?(set|data)?", TEST: r"(?i)test(ing)?[ _-]?(set|data)?"}


def read_table(path: Path, reading: Reading | None = None, data_name: str = TRAIN) -> Source:
    """Its rows are numbered from 0, unless the file stores an index that has no name."""
    if not path.is_file():
        raise DataError(f"There is no file at {path}; check the path.")
    limits.check_file(path.name, path.stat().st_size)
    if path.stat().st_size == 0:
        raise DataError(f"{path.name} is empty; choose a file with a header and rows below it.")
    if (suffix := format_suffix(path.name)) in UNREAD_SUFFIXES:
        raise DataError(f"{path.name} is a {suffix} file, which is not read; save its table as {_FORMATS}.")
    try:
        with path.open("rb") as stream:
            source, reading = read_records(stream, path.name, reading or Reading(), data_name=data_name)
        if reading.encoding is not None and label_studio.is_export(source.frame):
            source, reading = _from_label_studio(source, data_name), replace(reading, by_task=True)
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
            f"{path.name} could not be read as a table ({first_line(error)}); save it again as {_FORMATS}."
        ) from error
    if source.frame.empty:
        raise DataError(f"{path.name} has no rows of data; it needs a header and rows below it.")
    return source.read_from(path, reading)


def _from_label_studio(records: Source, data_name: str) -> Source:
    if data_name == VOTES:
        return replace(records, frame=label_studio.annotations(records.frame)[0])
    frame, votes = label_studio.by_task(records.frame)
    fact = "Read a row for each of Label Studio's tasks, with its ground truth or else its commonest answer."
    return Source(frame, votes=votes, notices=[*records.notices, Remark.notice("file", fact)])


def format_suffix(name: str) -> str:
    """In lower case, and without that of a compression."""
    path = PurePath(name.lower())
    return path.with_suffix("").suffix if path.suffix in _COMPRESSIONS else path.suffix


def lacks_types(name: str | None) -> bool:
    """Whether a file of this name is read as text, whose types have to be guessed."""
    return name is not None and format_suffix(name) not in (*_WITH_TYPES, ".npz", ".zip")


def read_records(
    stream: IO[bytes], name: str, reading: Reading, *, data_name: str = TRAIN, verbatim: Collection[Hashable] = ()
) -> tuple[Source, Reading]:
    """A row for each record, and the reading with its guesses filled in. `verbatim` columns stay as written."""
    suffix, notices = format_suffix(name), []
    if suffix in (*arrow_files.SUFFIXES, *statistics_files.SUFFIXES, *EXCEL) and not name.lower().endswith(suffix):
        raise DataError(f"{name} is compressed, and only text files are read that way; unpack it.")
    if suffix in arrow_files.SUFFIXES:
        table = arrow_files.read(stream, name)
        native, frame = frames.Native(with_nan=frames.columns_with_nan(table)), frames.from_arrow(table)
        return Source(frame if frame.index.names == [None] else frame.reset_index(), native=native), Reading()
    if suffix in statistics_files.SUFFIXES:
        return Source(statistics_files.read(stream, name)), Reading()
    is_converted, is_guessed = True, False
    if suffix in EXCEL:
        sheets = read_sheets(stream, name)
        chosen = choose_sheet(sheets, reading.sheet, name=name, data_name=data_name)
        if len(sheets) > 1 and reading.sheet is None:
            option = "test_sheet" if data_name == TEST else "sheet"
            fact = f"Read the sheet {chosen!r} of {name} as the {data_name}; "
            notices.append(Remark.notice("file", fact, Remedy(option), " to choose another."))
        text, reading = sheet_as_text(sheets[chosen]), Reading(sheet=chosen, header=reading.header)
    else:
        text = as_text(stream, name, reading.encoding)
        is_plain = codecs.lookup(text.encoding).name in ("ascii", "utf-8", "utf-8-sig")
        if is_guessed := reading.encoding is None and not is_plain:
            fact = f"Read {name} as {text.encoding}; "
            notices.append(Remark.notice("file", fact, Remedy("encoding"), " if its text looks wrong."))
        reading = Reading(header=reading.header, encoding=text.encoding)
        head = head_of(text)
        if json_files.is_json(suffix, head):
            frame = json_files.read(text.read(), name, is_lines=suffix in json_files.LINES)
            return Source(frame, notices=notices), reading
        if suffix == ".arff":
            text, assumed = arff_files.as_csv(text, name)
            notices, reading = notices + assumed, replace(reading, header=0)
        elif line_formats.is_libsvm(head):
            source, first_index = line_formats.read_libsvm(text.read(), name)
            return source, replace(reading, first_index=first_index)
        elif form := line_formats.find(head):
            text = line_formats.as_csv(list(text), form, name)
            reading = replace(reading, header=0) if form.header else reading
        else:
            is_converted = False
    layout = layout_of(text, name, reading.header, is_converted=is_converted)
    limits.check_shape(name, 0, len(layout.names))
    frame, assumed = delimited.read(text, layout, name, verbatim)
    if is_guessed:
        number_parsing.refuse_misread_amounts(frame, name, text.encoding, layout.decimal)
    reading = replace(reading, header=layout.skipped if layout.has_header else None)
    return Source(frame, notices=notices + assumed), reading


def head_of(text: TextIO) -> list[str]:
    head = list(islice(iter(text.readline, ""), HEAD_ROWS))
    text.seek(0)
    return head


def as_text(stream: IO[bytes], name: str, encoding: str | None, *, newline: str | None = None) -> TextIO:
    """The file's text, in the given encoding or else in the one that all its bytes suggest."""
    content: Any = _unpacked(stream, name)
    size = _checked_size(content, name)
    encoding = encoding or chardet.detect(content.read(), max_bytes=max(size, 1))["encoding"]
    if encoding is None:
        raise DataError(f"{name} is not text; save it as {_FORMATS}, or ", Remedy("encoding"), ".")
    content.seek(0)
    return io.TextIOWrapper(content, encoding, newline=newline)


def _unpacked(stream: IO[bytes], name: str) -> IO[bytes]:
    compression = _COMPRESSIONS.get(PurePath(name.lower()).suffix)
    return stream if compression is None else compression.open(stream)


def packed(content: bytes, name: str) -> bytes:
    """Compressed as the name says. The same content gives the same bytes."""
    compression = _COMPRESSIONS.get(PurePath(name.lower()).suffix)
    if compression is gzip:
        return gzip.compress(content, compresslevel=6, mtime=0)
    return content if compression is None else compression.compress(content)


def _checked_size(content: IO[bytes], name: str) -> int:
    """The number of bytes once unpacked. Reading stops as soon as they pass a limit."""
    size, cells = 0, 0
    while block := content.read(limits.BLOCK_BYTES):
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
