"""Parquet, Feather and ORC files, and the folders of parts that Spark, Dask, DuckDB and Polars write."""

import io
import posixpath
import re
from collections.abc import Sequence
from typing import IO, Any
from urllib.parse import unquote

import pandas as pd
import pyarrow as pa
from pyarrow import csv, feather, json, parquet

from datablame.data import limits, number_parsing
from datablame.data.io.files import FolderOrZip
from datablame.errors import DataError, Error, first_line, listing
from datablame.pandas_versions import TEXT

PARQUET = (".parquet", ".pq")
FEATHER = (".feather", ".arrow", ".ipc")
SUFFIXES = (*PARQUET, *FEATHER, ".orc")
_NO_VALUE = ("__HIVE_DEFAULT_PARTITION__", "NULL")
"""The partition of the rows with an empty cell."""


def read(stream: IO[bytes], name: str) -> pa.Table:
    if name.lower().endswith(PARQUET):
        metadata = parquet.read_metadata(stream)
        limits.check_shape(name, metadata.num_rows, metadata.num_columns)
        return _read_parquet(stream)
    if name.lower().endswith(FEATHER):
        return pa.ipc.open_stream(stream).read_all() if _is_stream(stream) else feather.read_table(stream)
    from pyarrow import orc  # Some builds of Arrow lack it.

    return orc.read_table(stream)


def written(table: pa.Table, name: str, like: IO[bytes] | None = None) -> bytes:
    """In the format that the name says, and with the settings of the file that it is `like`."""
    output = io.BytesIO()
    if name.lower().endswith(PARQUET):
        parquet.write_table(table, output, **({} if like is None else _settings(parquet.read_metadata(like))))
    elif not name.lower().endswith(FEATHER):
        from pyarrow import orc

        orc.write_table(table, output)
    elif like is not None and _is_stream(like):
        with pa.ipc.new_stream(output, table.schema) as writer:
            writer.write_table(table)
    else:
        feather.write_feather(table, output)
    return output.getvalue()


def _is_stream(stream: IO[bytes]) -> bool:
    """Arrow has a format for files and one for streams, which Hugging Face saves under the same suffix."""
    stream.seek(0)
    start = stream.read(4)
    stream.seek(0)
    return start == b"\xff" * 4


def _read_parquet(stream: IO[bytes]) -> pa.Table:
    """Spark's INT96 times are read in microseconds if they lie too far out for nanoseconds."""
    table = parquet.read_table(stream)
    if any(column.physical_type == "INT96" for column in parquet.read_metadata(stream).schema):
        coarse = parquet.read_table(stream, coerce_int96_timestamp_unit="us")
        for number, (field, cells) in enumerate(zip(coarse.schema, coarse.columns, strict=True)):
            if field.type != table.field(number).type and table[number].cast(field.type, safe=False) != cells:
                table = table.set_column(number, field, cells)
    return table


def _settings(stored: parquet.FileMetaData) -> dict[str, Any]:
    first = stored.row_group(0)
    columns = [stored.schema.column(number) for number in range(stored.num_columns)]
    return {
        "compression": first.column(0).compression.replace("UNCOMPRESSED", "NONE"),
        "row_group_size": first.num_rows or None,
        "use_deprecated_int96_timestamps": any(column.physical_type == "INT96" for column in columns)
        and not any(column.logical_type.type == "TIMESTAMP" for column in columns),
    }


def joined(folder: FolderOrZip, paths: Sequence[str]) -> tuple[bytes, tuple[str, ...]]:
    """The parts as one Parquet file, and the columns that they are partitioned by, in folders such as `year=2024`."""
    limits.check_file(folder.name, sum(folder.sizes[path] for path in paths))
    try:
        parts = [_read_part(io.BytesIO(folder.read(path)), path) for path in paths]
        for path, part in zip(paths, parts, strict=True):
            if odd := set(part.column_names) ^ set(parts[0].column_names):
                raise DataError(
                    f"{paths[0]} and {path} in {folder.name} differ in the columns {listing(sorted(odd), 3)}; give "
                    "one of the files, or a folder whose files all have the same header."
                )
        table = pa.concat_tables(parts, promote_options="permissive")
        keys = pd.DataFrame([dict(re.findall(r"([^/=]+)=([^/]*)", posixpath.dirname(path))) for path in paths])
        for name, cells in keys.drop(columns=table.column_names, errors="ignore").items():
            cells = number_parsing.typed(cells.mask(cells.isin(_NO_VALUE)).map(unquote, "ignore").astype(TEXT))
            table = table.append_column(unquote(name), pa.array(cells.repeat([len(part) for part in parts])))
        return written(table, PARQUET[0]), tuple(map(unquote, keys.columns))
    except (Error, MemoryError):
        raise
    except Exception as error:  # Zip and Arrow each fail in their own way.
        raise DataError(
            f"The files in {folder.name} could not be read as one table ({first_line(error)}); save them again."
        ) from error


def _read_part(stream: IO[bytes], name: str) -> pa.Table:
    if name.lower().endswith(SUFFIXES):
        return read(stream, name)
    if not name.lower().endswith(".csv"):
        return json.read_json(stream)
    return csv.read_csv(
        stream,
        parse_options=csv.ParseOptions(newlines_in_values=True),
        convert_options=csv.ConvertOptions(strings_can_be_null=True),
    )
