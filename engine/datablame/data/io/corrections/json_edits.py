"""Editing JSON, in which a record that is not edited keeps every byte; and edits of Label Studio's annotations."""

import json
import re
from collections import defaultdict
from collections.abc import Hashable
from functools import cache, partial
from itertools import pairwise
from typing import Any, TextIO

import pandas as pd

from datablame.data.io import json_files, label_studio
from datablame.data.io.corrections.edits import Edits, edited_source, record_numbers
from datablame.data.io.source import Source

_JSON_KEY = re.compile(r'\s*("(?:[^"\\]|\\.)*+")\s*:\s*')


def edited(stream: TextIO, edits: Edits, row_count: int, *, is_lines: bool) -> list[str]:
    """The pieces of the edited text."""
    lines = list(stream)
    text = "".join(lines)
    if is_lines and text.lstrip().startswith("{") and row_count == sum(bool(line.strip()) for line in lines):
        return _edit_records(lines, edits, row_count)
    values = list(json_files.values(text))
    if json_files.is_document(text, [value.content for value in values]):
        cells, laid_out = json_files.table_in(values[0].content, "The file")
        cells = edited_source(Source(cells), edits).frame.astype(object)
        indent = re.match(r"\s*.\r?\n([ \t]*)", text)
        document = laid_out(cells.where(cells.notna(), None))
        return [json.dumps(document, ensure_ascii=text.isascii(), indent=indent and indent[1]), text[values[0].end :]]
    starts = [*(value.start for value in values), values[-1].end]
    records = _edit_records([text[start:end] for start, end in pairwise(starts)], edits, row_count)
    return [text[: starts[0]], "".join(records).rstrip(", \t\r\n"), text[starts[-1] :]]


def _edit_records(lines: list[str], edits: Edits, row_count: int) -> list[str]:
    """Each of the `lines` is blank, or one record with what follows it."""
    line_of_row = record_numbers([bool(line.strip()) for line in lines], row_count)
    members_of = cache(lambda row: _members(lines[line_of_row[row]]))
    spell = partial(json.dumps, ensure_ascii=all(line.isascii() for line in lines))

    def old_cell(column: Hashable, row: int) -> str:
        return next((value for key, _, value in members_of(row)[::-1] if key == column), "null")

    changed: dict[int, dict[Hashable, str]] = defaultdict(dict)
    for column in edits.cells:
        for row, cell in edits.new_cells(column, partial(old_cell, column), spell).items():
            changed[row][column] = cell
    for row in range(row_count) if edits.drop_columns else changed:
        line, new = lines[line_of_row[row]], changed.get(row, {})
        members = _members(line)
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


def _members(line: str) -> list[tuple[Hashable, str, str]]:
    """Of an object: each key, the text from the last comma to its value, and the value as it was typed."""
    members: list[tuple[Hashable, str, str]] = []
    start, decoder = line.index("{") + 1, json.JSONDecoder()
    while key := _JSON_KEY.match(line, start):
        end = decoder.raw_decode(line, key.end())[1]
        members.append((json.loads(key[1]), key[0], line[key.end() : end]))
        start = line.find(",", end) + 1 or len(line)
    return members


def of_annotations(records: pd.DataFrame, edits: Edits) -> Edits:
    """From edits of Label Studio's tasks to those of its file's records.

    In the full export, a new answer is one more annotation, which comes first and is the ground truth, so that what
    people answered stays on record. The flat exports have no place for that, so there every annotation gets it.
    """
    tasks = label_studio.by_task(records)[0]
    new = {column: edits.new_cells(column, tasks[column].tolist().__getitem__) for column in edits.cells}
    if not label_studio.is_full(records):
        task_of = dict(enumerate(pd.factorize(records["id"])[0].tolist()))
        cells = {name: {line: new[name][task] for line, task in task_of.items() if task in new[name]} for name in new}
        return Edits(frozenset(line for line in task_of if task_of[line] in edits.drop), edits.drop_columns, cells)
    questions = {
        result["from_name"]: {key: result[key] for key in ("from_name", "to_name", "type") if key in result}
        for made in records["annotations"].explode().dropna()
        for result in label_studio.results(made)
    }
    data, annotations = {}, {}
    for row, task in enumerate(records.to_dict("records")):
        changed = {name: cells[row] for name, cells in new.items() if row in cells}
        inputs = {key: cell for key, cell in task["data"].items() if key not in edits.drop_columns}
        inputs |= {key: cell for key, cell in changed.items() if key in inputs and key not in questions}
        if inputs != task["data"]:
            data[row] = inputs
        if answers := [_result(questions[name], cell) for name, cell in changed.items() if name in questions]:
            others = [one | {"ground_truth": False} if one.get("ground_truth") else one for one in task["annotations"]]
            annotations[row] = [{"result": answers, "ground_truth": True}, *others]
    return Edits(edits.drop, cells={"data": data, "annotations": annotations})


def _result(question: dict[Any, str], answer: Any) -> dict[str, Any]:
    lists = {"choices": {"choices": [answer]}, "taxonomy": {"taxonomy": [[answer]]}, "textarea": {"text": [answer]}}
    return {**question, "value": lists.get(question["type"], {question["type"]: answer})}
