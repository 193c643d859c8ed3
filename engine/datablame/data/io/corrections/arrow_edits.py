"""Editing a Parquet, Feather or ORC file. Its types, and the index that pandas stored in it, stay as they were."""

import json
from collections.abc import Hashable
from typing import IO, Any

import numpy as np
import pyarrow as pa

from datablame.data.io import arrow_files
from datablame.data.io.corrections.edits import Edits, SameAs
from datablame.data.rows import Positions


def edit_arrow_file(stream: IO[bytes], name: str, edits: Edits, columns: list[Hashable]) -> bytes:
    table = arrow_files.read(stream, name)
    metadata, pandas = dict(table.schema.metadata or {}), table.schema.pandas_metadata or {}
    for entry in pandas.get("columns", ()):  # Before pyarrow 0.8, a column had only one name.
        entry.setdefault("field_name", entry["name"])
    table = _with_ids(table, pandas, edits)
    fields = {str(entry["name"]): entry["field_name"] for entry in pandas.get("columns", ())}
    fields |= {name: name for name in table.column_names}
    edits = edits.located({column: fields[str(column)] for column in columns if str(column) in fields})
    kept = edits.kept_positions(len(table))
    edited = [
        _edited(field, cells, edits, kept)
        for field, cells in zip(table.schema, table.columns, strict=True)
        if field.name not in edits.drop_columns
    ]
    if pandas:
        retyped = [field.name for field, _ in edited if field.type != table.schema.field(field.name).type]
        metadata[b"pandas"] = json.dumps(_described(pandas, edits, retyped, len(kept))).encode()
    schema = pa.schema([field for field, _ in edited], metadata or None)
    return arrow_files.written(pa.table([cells for _, cells in edited], schema=schema), name, like=stream)


def _with_ids(table: pa.Table, pandas: dict[str, Any], edits: Edits) -> pa.Table:
    """pandas stores consecutive ids as a range, which cannot skip a row. They become a column, in `pandas` too."""
    for level, index in enumerate(pandas.get("index_columns", ())):
        if not isinstance(index, dict) or not (edits.drop or index["name"] in edits.columns):
            continue
        ids = np.arange(index["start"], index["stop"], index["step"], dtype=np.int64)
        if len(ids) == len(table) and (index["name"], index["start"], index["step"]) != (None, 0, 1):
            is_free = index["name"] is not None and str(index["name"]) not in table.column_names
            name = pandas["index_columns"][level] = str(index["name"]) if is_free else f"__index_level_{level}__"
            types = {"pandas_type": "int64", "numpy_type": "int64", "metadata": None}
            pandas["columns"].append({"name": index["name"], "field_name": name, **types})
            table = table.append_column(name, pa.array(ids))
    return table


def _described(pandas: dict[str, Any], edits: Edits, retyped: list[str], row_count: int) -> dict[str, Any]:
    """What pandas noted about the table, after the edits."""
    floats = {"pandas_type": "float64", "numpy_type": "float64"}
    return pandas | {
        "columns": [
            entry | floats if entry["field_name"] in retyped else entry
            for entry in pandas["columns"]
            if entry["field_name"] not in edits.drop_columns
        ],
        "index_columns": [
            index | {"stop": index["start"] + row_count * index["step"]} if isinstance(index, dict) else index
            for index in pandas["index_columns"]
            if isinstance(index, dict) or index not in edits.drop_columns
        ],
    }


def _edited(field: pa.Field, cells: pa.ChunkedArray, edits: Edits, kept: Positions) -> tuple[pa.Field, Any]:
    """New values are put after the old cells, so that every edit is a choice of positions, whatever the type."""
    new, positions, old = edits.cells.get(field.name, {}), np.arange(len(cells)), cells
    is_category = pa.types.is_dictionary(field.type)
    if is_category:
        if field.type.value_type == pa.string_view():  # As Polars writes them. Arrow cannot look values up in those.
            old = old.cast(pa.dictionary(field.type.index_type, pa.large_string(), field.type.ordered))
        cells = old.cast(old.type.value_type)
    elif new and pa.types.is_integer(field.type) and edits.has_fractions(field.name):
        field, cells = field.with_type(pa.float64()), cells.cast(pa.float64(), safe=False)
    values = list(dict.fromkeys(value for value in new.values() if not isinstance(value, SameAs)))
    added = {value: len(cells) + number for number, value in enumerate(values)}
    positions[list(new)] = [value.row if isinstance(value, SameAs) else added[value] for value in new.values()]
    more = [pa.nulls(1, cells.type) if value is None else pa.array([value]).cast(cells.type) for value in values]
    cells = _taken(pa.chunked_array([*cells.chunks, *more], cells.type), positions[kept])
    if is_category:
        cells = _as_categories(cells, old.combine_chunks())
    return field.with_nullable(field.nullable or cells.null_count > 0).with_type(cells.type), cells


def _taken(cells: pa.ChunkedArray, positions: Positions) -> pa.ChunkedArray:
    try:
        return cells.take(positions)
    except pa.ArrowNotImplementedError:  # As for `string_view`. Any type can be sliced, which is slower.
        runs = np.split(positions, np.flatnonzero(np.diff(positions) != 1) + 1)
        slices = [chunk for run in runs if len(run) for chunk in cells.slice(run[0], len(run)).chunks]
        return pa.chunked_array(slices, cells.type)


def _as_categories(cells: pa.ChunkedArray, old: pa.DictionaryArray) -> pa.DictionaryArray:
    """The categories keep their order, and those that no row had. One goes with the last cell that had it, since it
    may be a name, unless they are ordered: a scale that lost a step would give the later ones other codes.
    """
    used, left = set(old.dictionary_decode().unique().to_pylist()), cells.drop_null().unique().to_pylist()
    gone = set() if old.type.ordered else used.difference(left)
    names = dict.fromkeys([*(name for name in old.dictionary.to_pylist() if name not in gone), *left])
    categories = pa.array(list(names), cells.type)
    codes = pa.compute.index_in(cells, categories).combine_chunks().cast(old.type.index_type)
    return pa.DictionaryArray.from_arrays(codes, categories, ordered=old.type.ordered)
