"""Corrections written into the file that the rows came in. Whatever was not decided stays as it was."""

import gzip
import io
import json
import re
import zipfile
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from typing import Any, TextIO

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import parquet

from datablame.data import delimited, export, files, npz
from datablame.data.originals import snapshot
from datablame.data.sources import Source
from datablame.errors import DataError


@dataclass(frozen=True)
class Edits:
    """Rows are named by their position in the source."""

    column: Hashable
    drop: frozenset[int]
    relabel: Mapping[int, Any]
    donors: Mapping[int, int]
    """For a relabelled row, one that has its new class already, and so shows how the file spells it."""

    def kept(self, count: int) -> Any:
        return np.flatnonzero(~np.isin(np.arange(count), list(self.drop)))

    def applied(self, cells: list[Any], spell: Any = lambda value: value) -> dict[int, Any]:
        return {
            row: cells[self.donors[row]] if row in self.donors else spell(value) for row, value in self.relabel.items()
        }


def corrected(source: Source, edits: Edits) -> Source:
    """The source with the edits made. Its rows keep their ids."""
    edited = _in_memory(source, edits)
    if source.original is None or source.file is None or not is_faithful(source):
        return edited
    return replace(edited, original=snapshot(io.BytesIO(rewritten(source, edits)), source.original.sheet))


def is_faithful(source: Source) -> bool:
    return source.original is not None and not str(source.file).lower().endswith((".xls", ".ods"))


def file_name(source: Source) -> str:
    """The name of the corrected file. Rows that came in no file that can be written go out as CSV or NumPy arrays."""
    stem, _, suffixes = (source.file or "data").partition(".")
    return f"{stem}-corrected.{suffixes if is_faithful(source) else 'csv' if source.array is None else 'npz'}"


def rewritten(source: Source, edits: Edits) -> bytes:
    if not is_faithful(source):
        return _from_memory(_in_memory(source, edits), edits.column)
    assert source.original is not None
    stream, name, count = source.original.stream(), str(source.file).lower(), len(source.frame)
    if name.endswith(files.PARQUET):
        return _parquet(stream, edits)
    if name.endswith(files.EXCEL):
        return _workbook(stream, name, source.original.sheet, edits, count)
    if name.endswith(".zip"):
        return _class_folders(stream, source.frame.index.tolist(), source.frame[edits.column].tolist(), edits)
    if name.endswith(".npz"):
        return _arrays(stream, name, edits)
    text = files.as_text(stream, name, newline="")
    content = (_json_lines if files.is_json_lines(name) else _delimited)(text, edits, count).encode(text.encoding)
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


def _from_memory(source: Source, label: Hashable) -> bytes:
    if source.array is None:
        frame = source.frame.drop(columns=[source.pictures] if source.pictures else [])
        has_ids = frame.index.name is not None or frame.index.dtype.kind not in "iu"
        return export.inert(frame.reset_index() if has_ids else frame).to_csv(index=False, lineterminator="\n").encode()  # type: ignore[no-any-return]
    stream, array = io.BytesIO(), source.array
    parts = (
        {"x": array}
        if isinstance(array, np.ndarray)
        else {
            "data": array.data,
            "indices": array.indices,
            "indptr": array.indptr,
            "shape": array.shape,
            "format": "csr",
        }
    )
    np.savez_compressed(stream, **parts, y=np.array(source.frame[label].tolist()))
    return stream.getvalue()


def _rows_among(is_row: list[bool], count: int) -> list[int]:
    rows = np.flatnonzero(is_row).tolist()
    if len(rows) != count:
        raise DataError(
            "The file's rows cannot be told apart safely; save it again as plain CSV, or use the log of changes."
        )
    return list(rows)


def _field_of(text: TextIO, layout: delimited.Layout, column: Hashable) -> int:
    names = delimited.parse(text, layout, nrows=5).columns.tolist()
    return int(names.index(column) if column in names else [name.strip() for name in names].index(column))


def _delimited(text: TextIO, edits: Edits, count: int) -> str:
    layout = delimited.layout_of(text, "The file")
    typed, is_row = map(list, zip(*delimited.records(text, layout), strict=True))
    rows, separator = _rows_among(is_row, count), re.escape(layout.separator)
    cell = rf'(?:{" *" * layout.padded}"(?:[^"]|"")*+")?+[^{separator}\r\n]*+'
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


def _parquet(stream: io.BytesIO, edits: Edits) -> bytes:
    table = parquet.read_table(stream)
    place = table.column_names.index(str(edits.column))
    field, cells = table.field(place), table.column(place).to_pylist()
    for row, value in edits.applied(cells).items():
        cells[row] = value
    if pa.types.is_integer(field.type) and any(value % 1 for value in edits.relabel.values()):
        field = field.with_type(pa.float64())
    column = pa.array(cells).cast(field.type)
    if pa.types.is_dictionary(field.type):  # The categories keep their order, and those that no row has.
        known = table.column(place).combine_chunks().dictionary
        codes = pa.compute.index_in(pa.array(cells).cast(known.type), known).cast(field.type.index_type)
        column = pa.DictionaryArray.from_arrays(codes, known, ordered=field.type.ordered)
    written = io.BytesIO()
    parquet.write_table(table.set_column(place, field, column).take(edits.kept(len(cells))), written)
    return written.getvalue()


def _workbook(stream: io.BytesIO, name: str, chosen: str | None, edits: Edits, count: int) -> bytes:
    """Formulas give way to their values, which would otherwise be lost or change as rows move."""
    import openpyxl

    title, text, _ = files.sheet_as_text(stream, name, chosen)
    layout = delimited.layout_of(text, name)
    rows = [number + 1 for number in _rows_among([is_row for _, is_row in delimited.records(text, layout)], count)]
    book = openpyxl.load_workbook(stream, data_only=True, keep_vba=name.endswith(".xlsm"))
    sheet, column = book[title], _field_of(text, layout, edits.column) + 1
    for row, value in edits.applied([sheet.cell(row, column).value for row in rows]).items():
        cell = sheet.cell(rows[row], column, value)
        cell.data_type = "s" if isinstance(value, str) else cell.data_type
    gone, last, width = sorted(rows[row] for row in edits.drop), sheet.max_row, sheet.max_column
    for above, (start, end) in enumerate(zip(gone, [*gone[1:], last + 1], strict=False), 1):
        if end > start + 1:
            sheet.move_range(openpyxl.worksheet.cell_range.CellRange(None, 1, start + 1, width, end - 1), rows=-above)
    if gone:
        sheet.delete_rows(last - len(gone) + 1, len(gone))
    written = io.BytesIO()
    book.save(written)
    return written.getvalue()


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
