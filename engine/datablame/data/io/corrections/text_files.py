"""Editing delimited text, JSON Lines and ARFF. Whatever is not edited keeps every byte."""

import csv
import gzip
import json
import re
from collections import defaultdict
from collections.abc import Hashable
from functools import cache, partial
from typing import IO, Any, TextIO

from datablame.data.io import arff_files, delimited, table_files
from datablame.data.io.corrections.edits import Edits, record_numbers
from datablame.data.io.delimited_layout import Layout, layout_of
from datablame.data.io.source import Reading
from datablame.errors import DataError
from datablame.remarks import Remedy

_JSON_KEY = re.compile(r'\s*("(?:[^"\\]|\\.)*+")\s*:\s*')


def edit_text_file(
    stream: IO[bytes], edits: Edits, *, name: str, reading: Reading, columns: list[Hashable], row_count: int
) -> bytes:
    """The edited file, in the encoding and compression of the original. `name` is in lower case."""
    text = table_files.as_text(stream, name, reading.encoding, newline="")
    if table_files.is_json_lines(name):
        edited = _edit_json_lines(list(text), edits.located({column: column for column in columns}), row_count)
    elif table_files.is_arff(name):
        edited = _edit_arff(list(text), edits, row_count)
    else:
        layout = layout_of(text, "The file", reading.header)
        edited = _edit_delimited(text, layout, edits.located(field_numbers(text, layout, columns)), row_count)
    try:
        content = "".join(edited).encode(text.encoding)
    except UnicodeError as error:
        raise DataError(
            f"A new cell cannot be written as {text.encoding}; ", Remedy("encoding", "utf-8"), "."
        ) from error
    return gzip.compress(content, compresslevel=6, mtime=0) if name.endswith(".gz") else content


def field_numbers(text: TextIO, layout: Layout, columns: list[Hashable]) -> dict[Hashable, int]:
    """Which field of each record holds each column, from 0.

    Numbered and repeated names shift when a column is dropped, so those of a corrected file are matched by order.
    """
    names: list[Any] = delimited.parse(text, layout, nrows=5).columns.tolist()
    by_name = {str(name).strip(): n for n, name in enumerate(names)} | {name: n for n, name in enumerate(names)}
    if layout.has_header and (len(names) != len(columns) or all(column in by_name for column in columns)):
        return by_name
    numbers = list(range(len(names)))
    if len(names) != len(columns):  # Reading leaves out the empty fields of a file that has no header.
        is_filled = delimited.parse(text, layout, dtype=str).notna().any().tolist()
        numbers = [number for number in numbers if is_filled[number]]
    return dict(zip(columns, numbers, strict=True)) if len(numbers) == len(columns) else {}


def _edit_delimited(text: TextIO, layout: Layout, edits: Edits, row_count: int) -> list[str]:
    records, is_row = map(list, zip(*delimited.records(text, layout), strict=True))
    record_of_row = record_numbers(is_row, row_count)
    separator, padding = re.escape(layout.separator), " *" if layout.padded else ""
    quoted = "" if layout.quoting == csv.QUOTE_NONE else rf'(?:{padding}"(?:[^"]|"")*+")?+'
    field = re.compile(rf"{separator}({quoted}[^{separator}\r\n]*+)")

    def fields_of(number: int) -> dict[int, str]:
        return dict(enumerate(field.findall(layout.separator + records[number])))

    def old_cell(column: Any, row: int) -> str:
        return fields_of(record_of_row[row]).get(column, "")

    changed: dict[int, dict[Any, str]] = defaultdict(dict)
    for column in edits.cells:
        for row, cell in edits.new_cells(column, partial(old_cell, column), partial(_as_field, layout=layout)).items():
            changed[record_of_row[row]][column] = cell
    # R writes no header cell above its row names.
    unnamed = delimited.parse(text, layout, nrows=5).shape[1] - len(layout.names) if layout.has_header else 0
    for number in range(layout.skipped, len(records)) if edits.drop_columns else changed:
        fields = fields_of(number) | changed.get(number, {})
        shift, dropped = unnamed if number < layout.first_data_record else 0, edits.drop_columns
        if number >= layout.first_data_record and not is_row[number]:  # A footnote gives up only empty fields.
            dropped = frozenset([n for n, cell in fields.items() if not cell.strip()][::-1][: len(dropped)])
        kept = [fields.get(n, "") for n in range(max(fields) + 1) if n + shift not in dropped]
        joined, ending = layout.separator.join(kept), records[number][len(records[number].rstrip("\r\n")) :]
        records[number] = (joined.lstrip(" ") if layout.padded and 0 in edits.drop_columns else joined) + ending
    for row in edits.drop:
        records[record_of_row[row]] = ""
    return records


def _as_field(value: Any, layout: Layout) -> str:
    text = "" if value is None else str(value)
    if not isinstance(value, str):
        text = text.replace(".", layout.decimal)
    if any(character in text for character in ('"', "\r", "\n", layout.separator)):
        return '"' + text.replace('"', '""') + '"'
    return text


def _edit_json_lines(lines: list[str], edits: Edits, row_count: int) -> list[str]:
    line_of_row = record_numbers([bool(line.strip()) for line in lines], row_count)
    members_of = cache(lambda row: _json_members(lines[line_of_row[row]]))
    spell = partial(json.dumps, ensure_ascii=all(line.isascii() for line in lines))

    def old_cell(column: Hashable, row: int) -> str:
        return next((value for key, _, value in members_of(row)[::-1] if key == column), "null")

    changed: dict[int, dict[Hashable, str]] = defaultdict(dict)
    for column in edits.cells:
        for row, cell in edits.new_cells(column, partial(old_cell, column), spell).items():
            changed[row][column] = cell
    for row in range(row_count) if edits.drop_columns else changed:
        line, new = lines[line_of_row[row]], changed.get(row, {})
        members = _json_members(line)
        if not members:
            continue
        absent = [key for key, cell in new.items() if cell != "null" and all(key != one[0] for one in members)]
        members += [(key, f" {spell(key)}: ", "") for key in absent]
        body = ",".join(before + new.get(key, value) for key, before, value in members if key not in edits.drop_columns)
        start, end = line.index('"'), len(line[: line.rindex("}")].rstrip())
        lines[line_of_row[row]] = line[:start] + body.lstrip() + line[end:]
    for row in edits.drop:
        lines[line_of_row[row]] = ""
    return lines


def _json_members(line: str) -> list[tuple[Hashable, str, str]]:
    """Of an object: each key, the text from the last comma to its value, and the value as it was typed."""
    members: list[tuple[Hashable, str, str]] = []
    start, decoder = line.index("{") + 1, json.JSONDecoder()
    while key := _JSON_KEY.match(line, start):
        end = decoder.raw_decode(line, key.end())[1]
        members.append((json.loads(key[1]), key[0], line[key.end() : end]))
        start = line.find(",", end) + 1 or len(line)
    return members


def _edit_arff(lines: list[str], edits: Edits, row_count: int) -> list[str]:
    attributes, all_records = arff_files.split(lines, "The file")
    edits = edits.located({name: n for n, one in enumerate(attributes) for name in (one.name.strip(), one.name)})
    records = list(all_records)
    is_row = [any(value and value.strip() for value in record.values(attributes)) for record in records]
    rows = [records[number] for number in record_numbers(is_row, row_count)]

    def cell_at(column: int, row: int) -> str:
        return rows[row].cells.get(column, attributes[column].implied)

    for column, attribute in enumerate(attributes):
        nominal = range(row_count if attribute.values else 0)
        before = {cell_at(column, row) for row in nominal}
        for row, cell in edits.new_cells(column, partial(cell_at, column), arff_files.as_cell).items():
            rows[row].cells[column] = cell
        after = {cell_at(column, row) for row in nominal if row not in edits.drop}
        has_fractions = column in edits.cells and edits.has_fractions(column)
        lines[attribute.line] = _declaration(attribute, before, after, has_fractions=has_fractions)
        if column in edits.drop_columns:
            lines[attribute.line] = ""
    kept = [column for column in range(len(attributes)) if column not in edits.drop_columns]
    new_number = {column: number for number, column in enumerate(kept)}
    for record in records if edits.drop_columns else [rows[row] for new in edits.cells.values() for row in new]:
        cells = {new_number[column]: cell for column, cell in sorted(record.cells.items()) if column in new_number}
        items = [f"{number} {cell.strip()}" for number, cell in cells.items()] if record.opening else cells.values()
        lines[record.line] = record.opening + ",".join(items) + record.closing
    for row in edits.drop:
        lines[rows[row].line] = ""
    return lines


def _declaration(attribute: arff_files.Attribute, before: set[str], after: set[str], *, has_fractions: bool) -> str:
    """The attribute's line for its cells `after` the edits. A nominal value goes with the last cell that had it."""
    declared = attribute.declaration
    kind = "real" if has_fractions and declared["type"].lower() == "integer" else declared["type"]
    if attribute.values:
        old, new = ({arff_files.value_of(cell): cell for cell in sorted(cells)} for cells in (before, after))
        values = [cell for value, cell in attribute.values.items() if value in new or value not in old]
        values += [cell for value, cell in new.items() if value is not None and value not in attribute.values]
        kind = f"{{{','.join(values)}}}" if values else "string"
    return declared.string[: declared.start("type")] + kind + declared.string[declared.end("type") :]
