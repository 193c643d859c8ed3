"""Editing delimited and spaced text, ARFF, fastText and libsvm. Whatever is not edited keeps every byte."""

import csv
import re
from collections import defaultdict
from collections.abc import Hashable
from functools import partial
from typing import Any, TextIO

from datablame.data.io import arff_files, delimited, json_files, line_formats, table_files
from datablame.data.io.corrections import json_edits
from datablame.data.io.corrections.edits import Edits, edited_features, feature_positions, record_numbers
from datablame.data.io.delimited_layout import Layout, layout_of
from datablame.data.io.source import Header, Source
from datablame.errors import DataError
from datablame.remarks import Remedy


def edit_text_file(source: Source, edits: Edits) -> bytes:
    """The edited file, in the encoding and compression of the original."""
    assert source.original is not None
    name, reading = str(source.file), source.original.reading
    if reading.by_task:
        records = table_files.read_records(source.original.stream(), name, reading)[0].frame
        columns, row_count, edits = list(records), len(records), json_edits.of_annotations(records, edits)
    else:
        columns, row_count = source.columns_in_file, len(source.frame)
    text = table_files.as_text(source.original.stream(), name, reading.encoding, newline="")
    suffix, head = table_files.format_suffix(name), table_files.head_of(text)
    if json_files.is_json(suffix, head):
        edits = edits.located({column: column for column in columns})
        edited = json_edits.edited(text, edits, row_count, is_lines=suffix in json_files.LINES)
    elif suffix == ".arff":
        edited = _edit_arff(list(text), edits, row_count)
    elif reading.first_index is not None:
        edited = _edit_libsvm(list(text), edits, source, reading.first_index)
    elif form := line_formats.find(head):
        edited = _edit_as_csv(list(text), form, edits, header=reading.header, columns=columns, row_count=row_count)
    else:
        edited = _edit_delimited(text, layout_of(text, "The file", reading.header), edits, columns, row_count)
    try:
        return table_files.packed("".join(edited).encode(text.encoding), name)
    except UnicodeError as error:
        raise DataError(
            f"A new cell cannot be written as {text.encoding}; ", Remedy("encoding", "utf-8"), "."
        ) from error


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


def _edit_delimited(text: TextIO, layout: Layout, edits: Edits, columns: list[Hashable], row_count: int) -> list[str]:
    edits = edits.located(field_numbers(text, layout, columns))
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


def _edit_as_csv(
    lines: list[str],
    form: line_formats.FastText | line_formats.Spaced,
    edits: Edits,
    *,
    header: Header,
    columns: list[Hashable],
    row_count: int,
) -> list[str]:
    table = line_formats.as_csv(lines, form, "The file")
    layout = layout_of(table, "The file", header, is_converted=True)
    old = [record for record, _ in delimited.records(table, layout)][-len(lines) :]
    new = _edit_delimited(table, layout, edits, columns, row_count)[-len(lines) :]
    for number, line in enumerate(lines):
        if new[number] != old[number]:
            body = line.rstrip("\r\n")
            lines[number] = new[number] and form.line(next(csv.reader([new[number]])), body) + line[len(body) :]
    return lines


def _edit_libsvm(lines: list[str], edits: Edits, source: Source, first_index: int) -> list[str]:
    edits = edits.located({column: column for column in (source.label, *feature_positions(source.array))})
    line_of_row = record_numbers([bool(line.partition("#")[0].strip()) for line in lines], len(source.frame))
    for row, label in edits.new_cells(source.label, lambda row: lines[line_of_row[row]].split()[0], str).items():
        lines[line_of_row[row]] = re.sub(r"\S+", label, lines[line_of_row[row]], count=1)
    if columns := [column for column in edits.columns if column != source.label]:
        for number, row in zip(line_of_row, edited_features(source.array, edits, columns), strict=True):
            cells = zip((row.indices + first_index).tolist(), row.data.tolist(), strict=True)
            written = "".join(f" {index}:{value}".removesuffix(".0") for index, value in sorted(cells))
            lines[number] = re.sub(r"^(\s*\S+(?: +qid:\d+)?)([ \t]+\d+:\S+)*", rf"\g<1>{written}", lines[number])
    for row in edits.drop:
        lines[line_of_row[row]] = ""
    return lines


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
