"""JSON: records in an array or one after another, and the other layouts that pandas writes."""

import json
import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import pandas as pd

from datablame.data import limits
from datablame.errors import DataError, listing

LINES = (".jsonl", ".ndjson")
SUFFIXES = (".json", *LINES)
_ARRAY_OF_RECORDS = re.compile(r"\s*\[(?=\s*\{)")
_GAP = re.compile(r"[\s,]*")


class Value(NamedTuple):
    content: Any
    start: int
    end: int


def is_json(suffix: str, head: list[str]) -> bool:
    """By the file's suffix or, if that says nothing, by its first lines."""
    return suffix in SUFFIXES or (suffix not in (".csv", ".tsv") and bool(re.match(r'[\s[]*\{\s*"', "".join(head[:3]))))


def read(text: str, name: str, *, is_lines: bool) -> pd.DataFrame:
    contents = [value.content for value in values(text)]
    if not is_lines and is_document(text, contents):
        cells = table_in(contents[0], name)[0]
        return pd.DataFrame(cells.to_dict("list"), cells.index)
    if not all(isinstance(record, dict) for record in contents):
        raise DataError(f"{name} holds values that are no records; save each row as an object that names its cells.")
    limits.check_shape(name, len(contents), len(set().union(*contents)))
    return pd.DataFrame(contents)


def values(text: str) -> Iterator[Value]:
    """The records of an array, or else the values at the top, each with its place in the text."""
    decoder, opening = json.JSONDecoder(), _ARRAY_OF_RECORDS.match(text)
    end, last = opening.end() if opening else 0, len(text.rstrip())
    if opening and text[last - 1] != "]":
        raise ValueError("its array is not closed")
    while (gap := _GAP.match(text, end)) and gap.end() < last - bool(opening):
        content, end = decoder.raw_decode(text, gap.end())
        yield Value(content, gap.end(), end)


def is_document(text: str, contents: list[Any]) -> bool:
    """Whether one of the text's `values` holds the whole table, and is no record."""
    if len(contents) != 1 or _ARRAY_OF_RECORDS.match(text) or not isinstance(contents[0], dict | list):
        return False
    return isinstance(contents[0], list) or any(isinstance(part, dict | list) for part in contents[0].values())


def table_in(document: Any, name: str) -> tuple[pd.DataFrame, Callable[[pd.DataFrame], Any]]:
    """Its cells as Python's objects, and a function that lays out other cells in the same way."""
    if isinstance(document, list):
        return pd.DataFrame(document, dtype=object).rename(columns=str), lambda cells: cells.to_numpy().tolist()
    if {"columns", "data"} <= document.keys():
        table = pd.DataFrame(document["data"], document.get("index"), document["columns"], dtype=object)
        return table, lambda cells: cells.to_dict("split", index="index" in document)
    lists = [key for key, part in document.items() if isinstance(part, list) and part]
    if lists and all(isinstance(document[key][0], dict) for key in lists):
        if len(lists) > 1:
            raise DataError(f"{name} holds several tables, {listing(lists)}; save each as a file of its own.")
        table = pd.DataFrame(document[lists[0]], dtype=object)
        return table, partial(_with_records, document, lists[0])
    table = pd.DataFrame(document, dtype=object)
    if not lists and table.shape[1] > len(table) and not table.index.str.isdecimal().all():  # Records by their ids.
        return table.T, lambda cells: cells.to_dict("index")
    return table, lambda cells: cells.to_dict("list" if lists else "dict")


def _with_records(document: dict[str, Any], key: str, cells: pd.DataFrame) -> dict[str, Any]:
    """pandas' layout "table" also lists the columns."""
    if isinstance(schema := document.get("schema"), dict) and "fields" in schema:
        document = document | {"schema": schema | {"fields": [one for one in schema["fields"] if one["name"] in cells]}}
    return document | {key: cells.to_dict("records")}
