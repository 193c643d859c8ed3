"""Editing delimited text, JSON Lines and ARFF. In the first two, rows that are not edited keep every byte."""

import csv
import gzip
import json
import re
from collections.abc import Hashable
from typing import IO, Any, TextIO

import arff

from datablame.data.io import arff_files, delimited, table_files
from datablame.data.io.corrections.edits import Edits, record_numbers
from datablame.data.io.delimited_layout import Layout, layout_of
from datablame.data.io.read_options import Reading
from datablame.errors import DataError


def edit_text_file(stream: IO[bytes], edits: Edits, *, name: str, reading: Reading, row_count: int) -> bytes:
    """The edited file, in the encoding and compression of the original. `name` is in lower case."""
    text = table_files.as_text(stream, name, reading.encoding, newline="")
    if table_files.is_json_lines(name):
        edited = _edit_json_lines(text, edits, row_count)
    elif table_files.is_arff(name):
        edited = _edit_arff(text, edits, row_count)
    else:
        edited = _edit_delimited(text, edits, row_count, reading=reading)
    try:
        content = edited.encode(text.encoding)
    except UnicodeError as error:
        raise DataError(f"A new label cannot be written as {text.encoding}; set encoding to 'utf-8'.") from error
    return gzip.compress(content, compresslevel=6, mtime=0) if name.endswith(".gz") else content


def field_number(text: TextIO, layout: Layout, column: Hashable) -> int:
    """Which field of each record holds the column, from 0."""
    names: list[Any] = delimited.parse(text, layout, nrows=5).columns.tolist()
    if column not in names:
        names = [name.strip() for name in names]
    if column not in names:
        raise DataError(f"The column {column!r} cannot be found in the file again; use the log of changes.")
    return names.index(column)


def _edit_delimited(text: TextIO, edits: Edits, row_count: int, *, reading: Reading) -> str:
    layout = layout_of(text, "The file", reading.header)
    records, is_row = map(list, zip(*delimited.records(text, layout), strict=True))
    record_of_row = record_numbers(is_row, row_count)
    label_pattern = _field_pattern(layout, field_number(text, layout, edits.column))
    matches: dict[int, Any] = {row: label_pattern.match(records[record_of_row[row]]) for row in edits.rows_to_read}
    for row, label in edits.relabel.items():
        cell = matches[edits.donors[row]][1] if row in edits.donors else _as_field(label, layout)
        start, end = matches[row].span(1)
        record = records[record_of_row[row]]
        records[record_of_row[row]] = record[:start] + cell + record[end:]
    for row in edits.drop:
        records[record_of_row[row]] = ""
    return "".join(records)


def _field_pattern(layout: Layout, number: int) -> re.Pattern[str]:
    """Matches the start of a record. Its one group is the field of that number, with its quotes."""
    separator = re.escape(layout.separator)
    field = rf"[^{separator}\r\n]*+"
    if layout.quoting != csv.QUOTE_NONE:
        padding = " *" if layout.padded else ""
        field = rf'(?:{padding}"(?:[^"]|"")*+")?+{field}'
    return re.compile(rf"(?:{field}{separator}){{{number}}}({field})")


def _as_field(label: Any, layout: Layout) -> str:
    text = str(label)
    if not isinstance(label, str):
        text = text.replace(".", layout.decimal)
    if any(character in text for character in ('"', "\r", "\n", layout.separator)):
        return '"' + text.replace('"', '""') + '"'
    return text


def _edit_json_lines(text: TextIO, edits: Edits, row_count: int) -> str:
    lines = list(text)
    line_of_row = record_numbers([bool(line.strip()) for line in lines], row_count)
    records = {row: json.loads(lines[line_of_row[row]]) for row in edits.rows_to_read}
    old_labels = {row: record.get(edits.column) for row, record in records.items()}
    for row, label in edits.new_cells(old_labels).items():
        line = lines[line_of_row[row]]
        line_ending = line[len(line.rstrip()) :]
        edited = json.dumps(records[row] | {edits.column: label}, ensure_ascii=line.isascii())
        lines[line_of_row[row]] = edited + line_ending
    for row in edits.drop:
        lines[line_of_row[row]] = ""
    return "".join(lines)


def _edit_arff(text: TextIO, edits: Edits, row_count: int) -> str:
    content = arff_files.load(text, "The file")
    records, attributes = content["data"], content["attributes"]
    record_of_row = record_numbers([any(cell is not None for cell in record) for record in records], row_count)
    column = [name.strip() for name, _ in attributes].index(edits.column)
    for row, label in edits.new_cells([records[number][column] for number in record_of_row]).items():
        records[record_of_row[row]][column] = label
    column_name, column_type = attributes[column]
    if column_type == "INTEGER" and edits.has_fractional_labels():
        attributes[column] = (column_name, "REAL")
    dropped = {record_of_row[row] for row in edits.drop}
    content["data"] = [record for number, record in enumerate(records) if number not in dropped]
    return str(arff.dumps(content))
