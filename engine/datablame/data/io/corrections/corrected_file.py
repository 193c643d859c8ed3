"""Corrections written into the file that the rows came in. Whatever was not decided stays as it was."""

import csv
import gzip
import io
import json
import re
import zipfile
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import PurePosixPath
from typing import Any, TextIO

import arff
import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import parquet

from datablame.data.io import arff_files, delimited, npz, table_files
from datablame.data.io.corrections import from_scratch
from datablame.data.io.corrections.edits import Edits
from datablame.data.io.original_file import snapshot
from datablame.data.io.read_options import Reading
from datablame.data.io.source import Source
from datablame.errors import DataError, OptionError

_READ_ONLY = (".xls", ".ods")


@dataclass(frozen=True)
class Export:
    file_name: str
    content: Callable[[], bytes]
    notes: list[str]
    """How the file differs from the original beyond the edits, and why."""
    is_new_file: bool = False


def corrected(source: Source, edits: Edits) -> Source:
    """The source with the edits made. Its rows keep their ids."""
    edited = _in_memory(source, edits)
    if source.original is None or not _keeps_format(source):
        return edited
    export = exported(source, edits)
    original = snapshot(io.BytesIO(export.content()), source.original.reading)
    return replace(edited, original=original, notices=source.notices + export.notes)


def exported(source: Source, edits: Edits, suffix: str | None = None) -> Export:
    """The corrected file. Where there is no file to edit, `suffix` may choose between CSV and a workbook."""
    name = file_name(source)
    if not _keeps_format(source):
        return _new_file(source, edits, name.rpartition(".")[0], suffix=suffix)
    if name.lower().endswith(table_files.EXCEL):
        return _workbook(source, edits, name)
    return Export(name, partial(_rewritten, source, edits), [])


def file_name(source: Source) -> str:
    """A name for the corrected file. Rows that came in no file that can be written go out as CSV or NumPy arrays."""
    stem, _, suffixes = (source.file or "data").partition(".")
    if not _keeps_format(source):
        suffixes = "csv" if source.array is None else "npz"
    return f"{stem}-corrected.{suffixes}"


def _keeps_format(source: Source) -> bool:
    return source.original is not None and not str(source.file).lower().endswith(_READ_ONLY)


def _new_file(source: Source, edits: Edits, stem: str, *, suffix: str | None) -> Export:
    edited = _in_memory(source, edits)
    if source.array is not None:
        return Export(f"{stem}.npz", partial(from_scratch.arrays, edited, edits.column), [], is_new_file=True)
    table, notes = from_scratch.table_of(edited), []
    if str(source.file).lower().endswith(_READ_ONLY):
        notes.append(_why_new(source, "its format can only be read"))
    formula = from_scratch.first_formula(table)
    if suffix == ".xlsx" and not from_scratch.fits_a_sheet(table):
        raise OptionError("The table has too many rows, or text that no workbook can hold; export it as .csv.")
    if suffix == ".xlsx" or (suffix is None and formula is not None and from_scratch.fits_a_sheet(table)):
        rows = [table.columns.tolist(), *table.itertuples(index=False)]
        return Export(f"{stem}.xlsx", partial(from_scratch.workbook, rows), notes, is_new_file=True)
    if formula is not None:
        notes.append(
            f"Text such as {formula[:40]!r} is written as it is, and a spreadsheet would run it as a formula; "
            "import the columns as text there, or export to .xlsx."
        )
    return Export(f"{stem}.csv", partial(from_scratch.csv, table), notes, is_new_file=True)


def _why_new(source: Source, reason: str) -> str:
    return (
        f"{source.file} cannot be edited safely, because {reason}. The corrected table is a new file of its values, "
        "without formulas, formatting or other sheets."
    )


def _rewritten(source: Source, edits: Edits) -> bytes:
    assert source.original is not None
    stream, name, count = source.original.stream(), str(source.file).lower(), len(source.frame)
    if name.endswith(table_files.PARQUET):
        return _parquet(stream, edits)
    if name.endswith(".zip"):
        return _class_folders(stream, source.frame.index.tolist(), source.frame[edits.column].tolist(), edits)
    if name.endswith(".npz"):
        return _arrays(stream, name, edits)
    text = table_files.as_text(stream, name, source.original.reading.encoding, newline="")
    if table_files.is_json_lines(name):
        edited = _json_lines(text, edits, count)
    elif table_files.is_arff(name):
        edited = _arff(text, edits, count)
    else:
        edited = _delimited(text, edits, count, reading=source.original.reading)
    try:
        content = edited.encode(text.encoding)
    except UnicodeError as error:
        raise DataError(f"A new label cannot be written as {text.encoding}; set encoding to 'utf-8'.") from error
    return gzip.compress(content, 6, mtime=0) if name.endswith(".gz") else content


def _in_memory(source: Source, edits: Edits) -> Source:
    frame, labels = source.frame.copy(deep=False), source.frame[edits.column]
    cells = labels.tolist()
    for row, value in edits.applied(cells).items():
        cells[row] = value
    changed = pd.Series(cells, frame.index)
    keeps_type = labels.dtype.kind not in "iu" or changed.dtype.kind != "f"
    frame[edits.column] = changed.astype(labels.dtype) if keeps_type else changed
    return replace(source, frame=frame, original=None).take(edits.kept(len(frame)))


def _rows_among(is_row: list[bool], count: int) -> list[int]:
    rows = np.flatnonzero(is_row).tolist()
    if len(rows) != count:
        raise DataError(
            "The file's rows cannot be told apart safely; save it again as plain CSV, or use the log of changes."
        )
    return list(rows)


def _field_of(text: TextIO, layout: delimited.Layout, column: Hashable) -> int:
    names = delimited.parse(text, layout, nrows=5).columns.tolist()
    stripped = [name.strip() for name in names]
    if column not in (*names, *stripped):
        raise DataError(f"The column {column!r} cannot be found in the file again; use the log of changes.")
    return int(names.index(column) if column in names else stripped.index(column))


def _delimited(text: TextIO, edits: Edits, count: int, *, reading: Reading) -> str:
    layout = delimited.layout_of(text, "The file", reading.header)
    typed, is_row = map(list, zip(*delimited.records(text, layout), strict=True))
    rows, separator = _rows_among(is_row, count), re.escape(layout.separator)
    cell = rf"[^{separator}\r\n]*+"
    if layout.quoting != csv.QUOTE_NONE:
        padding = " *" if layout.padded else ""
        cell = rf'(?:{padding}"(?:[^"]|"")*+")?+{cell}'
    label = re.compile(rf"(?:{cell}{separator}){{{_field_of(text, layout, edits.column)}}}({cell})")
    found: dict[int, Any] = {row: label.match(typed[rows[row]]) for row in (*edits.relabel, *edits.donors.values())}
    for row, value in edits.relabel.items():
        if row in edits.donors:
            spelled = found[edits.donors[row]][1]
        else:
            spelled = str(value) if isinstance(value, str) else str(value).replace(".", layout.decimal)
            spelled = (
                '"{}"'.format(spelled.replace('"', '""')) if re.search(f'["\r\n{separator}]', spelled) else spelled
            )
        typed[rows[row]] = found[row].string[: found[row].start(1)] + spelled + found[row].string[found[row].end(1) :]
    for row in edits.drop:
        typed[rows[row]] = ""
    return "".join(typed)


def _json_lines(text: TextIO, edits: Edits, count: int) -> str:
    lines = list(text)
    rows = _rows_among([bool(line.strip()) for line in lines], count)
    found = {row: json.loads(lines[rows[row]]) for row in (*edits.relabel, *edits.donors.values())}
    for row, value in edits.relabel.items():
        line = lines[rows[row]]
        record = found[row] | {edits.column: found[edits.donors[row]][edits.column] if row in edits.donors else value}
        lines[rows[row]] = json.dumps(record, ensure_ascii=line.isascii()) + line[len(line.rstrip()) :]
    for row in edits.drop:
        lines[rows[row]] = ""
    return "".join(lines)


def _arff(text: TextIO, edits: Edits, count: int) -> str:
    content = arff_files.load(text, "The file")
    records, attributes = content["data"], content["attributes"]
    rows = _rows_among([any(cell is not None for cell in record) for record in records], count)
    column = [name.strip() for name, _ in attributes].index(edits.column)
    for row, value in edits.applied([records[row][column] for row in rows]).items():
        records[rows[row]][column] = value
    if attributes[column][1] == "INTEGER" and any(value % 1 for value in edits.relabel.values()):
        attributes[column] = (attributes[column][0], "REAL")
    gone = {rows[row] for row in edits.drop}
    return str(arff.dumps(content | {"data": [record for row, record in enumerate(records) if row not in gone]}))


def _parquet(stream: io.BytesIO, edits: Edits) -> bytes:
    table = parquet.read_table(stream)
    position = table.column_names.index(str(edits.column))
    field, cells = table.field(position), table.column(position).to_pylist()
    for row, value in edits.applied(cells).items():
        cells[row] = value
    if pa.types.is_integer(field.type) and any(value % 1 for value in edits.relabel.values()):
        field = field.with_type(pa.float64())
    column = pa.array(cells).cast(field.type)
    if pa.types.is_dictionary(field.type):  # The categories keep their order, and those that no row has.
        known = table.column(position).combine_chunks().dictionary
        codes = pa.compute.index_in(pa.array(cells).cast(known.type), known).cast(field.type.index_type)
        column = pa.DictionaryArray.from_arrays(codes, known, ordered=field.type.ordered)
    written = io.BytesIO()
    parquet.write_table(table.set_column(position, field, column).take(edits.kept(len(cells))), written)
    return written.getvalue()


def _workbook(source: Source, edits: Edits, file_name: str) -> Export:
    from datablame.data.io.corrections import workbook_xml

    assert source.original is not None
    stream, reading = source.original.stream(), source.original.reading
    sheets = table_files.read_sheets(stream, file_name)
    title = table_files.choose_sheet(sheets, reading.sheet, name=file_name, what="saved data")
    text = table_files.sheet_as_text(sheets[title])
    layout = delimited.layout_of(text, file_name, reading.header)
    rows = _rows_among([is_row for _, is_row in delimited.records(text, layout)], len(source.frame))
    cells, column = sheets[title].to_numpy().tolist(), _field_of(text, layout, edits.column)
    values = edits.applied([cells[row][column] for row in rows])
    changes = workbook_xml.SheetEdits(
        sheet=title,
        column=column + 1,
        values={rows[row] + 1: value for row, value in values.items()},
        donors={rows[row] + 1: rows[donor] + 1 for row, donor in edits.donors.items()},
        deleted=sorted(rows[row] + 1 for row in edits.drop),
    )
    try:
        content, notes = workbook_xml.edited(stream.getvalue(), changes)
    except workbook_xml.UnsafeEdit as reason:
        for row, value in values.items():
            cells[rows[row]][column] = value
        gone = {rows[row] for row in edits.drop}
        kept = [row for position, row in enumerate(cells) if position not in gone]
        write = partial(from_scratch.workbook, kept, title, macro_enabled=file_name.lower().endswith(".xlsm"))
        return Export(file_name, write, [_why_new(source, str(reason))], is_new_file=True)
    return Export(file_name, lambda: content, notes)


def _arrays(stream: io.BytesIO, name: str, edits: Edits) -> bytes:
    arrays, parts = npz.read(stream, name)
    cells = np.concatenate([arrays[y].ravel() for _, y in parts.values()]).tolist()
    for row, value in edits.applied(cells).items():
        cells[row] = value
    kept, start, written = edits.kept(len(cells)), 0, io.BytesIO()
    for x, y in parts.values():
        end, labels = start + len(arrays[y]), np.array(cells[start : start + len(arrays[y])]).reshape(arrays[y].shape)
        labels = (
            labels.astype(arrays[y].dtype)
            if labels.dtype.kind != "U" and (labels.astype(arrays[y].dtype) == labels).all()
            else labels
        )
        here = kept[(kept >= start) & (kept < end)] - start
        arrays[x], arrays[y], start = arrays[x][here], labels[here], end
    np.savez_compressed(written, **arrays)
    return written.getvalue()


def _class_folders(stream: io.BytesIO, paths: list[str], labels: list[str], edits: Edits) -> bytes:
    """A relabelled picture moves to its new class's folder, under another name if its own is taken there."""
    written, dropped = io.BytesIO(), {paths[row] for row in edits.drop}
    moves = {paths[row]: (labels[row], label) for row, label in edits.applied(labels).items()}
    with zipfile.ZipFile(stream) as before, zipfile.ZipFile(written, "w") as after:
        taken = set(before.namelist())
        for member in before.infolist():
            name = member.filename.replace("\\", "/")
            if name in dropped:
                continue
            if name in moves:
                path, (old, new) = PurePosixPath(name), moves[name]
                level = len(path.parts) - 2 - path.parts[-2::-1].index(old)
                path = PurePosixPath(*path.parts[:level], new, *path.parts[level + 1 :])
                while str(path) in taken:
                    path = path.with_stem(f"{path.stem}-{old}")
                taken.add(name := str(path))
            after.writestr(zipfile.ZipInfo(name, member.date_time), before.read(member), member.compress_type)
    return written.getvalue()
