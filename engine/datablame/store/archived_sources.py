"""A study's training or test data within its zip file: tables as Parquet, arrays as NumPy files."""

import io
import json
import shutil
import zipfile
from collections.abc import Hashable
from dataclasses import asdict
from typing import IO, Any

import numpy as np
import pandas as pd
from pyarrow import BufferReader, parquet
from scipy import sparse

from datablame.data import limits
from datablame.data.io.original_file import OriginalFile, snapshot
from datablame.data.io.read_options import Reading
from datablame.data.io.source import SIDE_TABLES, Source


def write_source(bundle: zipfile.ZipFile, name: str, source: Source) -> dict[str, Any]:
    """Writes the source's members, and returns its description for `study.json`."""
    description = _write_table(bundle, name, source.frame)
    description.update(label=source.label, file=source.file, notices=source.notices, pictures=source.pictures)
    description["original"] = None
    if source.original is not None:
        with bundle.open(f"{name}.original", "w", force_zip64=True) as stream:
            source.original.copy_to(stream)
        description["original"] = {"checksum": source.original.checksum, **asdict(source.original.reading)}
    if source.array is not None:
        with bundle.open(f"{name}.npz", "w", force_zip64=True) as stream:
            _write_array(stream, source.array)
    for part, table in source.side_tables().items():
        description[part] = write_source(bundle, f"{name}-{part}", Source(table))
    return description


def read_source(bundle: zipfile.ZipFile, name: str, description: dict[str, Any], *, stays: bool) -> Source:
    """If the zip file `stays` where it is, the original data file is left in it until it is needed."""

    def read_part(part: str) -> pd.DataFrame | None:
        return _read_table(bundle, f"{name}-{part}", description[part]) if description.get(part) else None

    frame = _read_table(bundle, name, description)
    original = None
    if description.get("original"):
        original = _read_original(bundle, f"{name}.original", description["original"], stays=stays)
    return Source(
        frame=frame,
        array=_read_array(bundle.read(f"{name}.npz")) if f"{name}.npz" in bundle.namelist() else None,
        label=column_name(description["label"]),
        file=description["file"],
        notices=description["notices"],
        original=original,
        pictures=description.get("pictures"),
        **{part: read_part(part) for part in SIDE_TABLES},
    )


def column_name(stored: Any) -> Hashable:
    """JSON gives back a tuple as a list."""
    return tuple(stored) if isinstance(stored, list) else stored


def json_default(value: object) -> object:
    """What is written for a value that JSON has no type for."""
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else str(value)


def _write_table(bundle: zipfile.ZipFile, name: str, table: pd.DataFrame) -> dict[str, Any]:
    """Parquet wants text for names and one type for each column, and a DataFrame promises neither."""
    frame = table.set_axis([str(position) for position in range(table.shape[1])], axis=1)
    frame.attrs = {}
    object_columns = [column for column in frame if frame[column].dtype == object]
    json_columns = [column for column in object_columns if pd.api.types.infer_dtype(frame[column]).startswith("mixed")]
    for column in json_columns:
        frame[column] = frame[column].map(lambda cell: json.dumps(cell, default=json_default))
    binned_columns = []
    for column in frame.select_dtypes("category"):
        bins = frame[column].cat.categories
        if isinstance(bins, pd.IntervalIndex):  # Parquet takes intervals and categories, but not both at once.
            edge_type = float if bins.left.dtype.kind == "i" else bins.left.dtype
            frame[column] = frame[column].astype(pd.IntervalDtype(edge_type, bins.closed))
            binned_columns.append(column)
    levels = [f"index {level}" for level in range(frame.index.nlevels)]
    with bundle.open(f"{name}.parquet", "w", force_zip64=True) as stream:
        frame.rename_axis(levels).to_parquet(stream, compression="zstd", row_group_size=100_000)
    return {
        "columns": table.columns.tolist(),
        "index": list(table.index.names),
        "object_columns": object_columns,
        "json_columns": json_columns,
        "binned_columns": binned_columns,
    }


def _read_table(bundle: zipfile.ZipFile, name: str, description: dict[str, Any]) -> pd.DataFrame:
    file = parquet.ParquetFile(BufferReader(bundle.read(f"{name}.parquet")))
    limits.check_shape("The saved study", file.metadata.num_rows, file.metadata.num_columns - len(description["index"]))
    frame = file.read().to_pandas(split_blocks=True, self_destruct=True)
    del file
    for column in description["object_columns"]:
        cells = frame[column].astype(object)
        frame[column] = cells.map(json.loads).astype(object) if column in description["json_columns"] else cells
    for column in description.get("binned_columns", ()):
        frame[column] = frame[column].astype(pd.CategoricalDtype(ordered=True))
    frame = frame.set_axis([column_name(column) for column in description["columns"]], axis=1)
    return frame.rename_axis(description["index"])


def _write_array(stream: IO[bytes], array: Any) -> None:
    if sparse.issparse(array):
        sparse.save_npz(stream, array)
    elif array.dtype == object:
        np.savez(stream, json=json.dumps(array.tolist(), default=json_default))
    else:
        np.savez(stream, dense=array)


def _read_array(content: bytes) -> Any:
    stored = np.load(io.BytesIO(content), allow_pickle=False)
    if "json" in stored:
        return np.array(json.loads(stored["json"].item()), dtype=object)
    if "dense" in stored:
        return stored["dense"]
    return sparse.load_npz(io.BytesIO(content))


def _read_original(bundle: zipfile.ZipFile, member: str, description: dict[str, Any], *, stays: bool) -> OriginalFile:
    # A file of which no header is recorded was read as having one.
    reading = Reading(
        sheet=description["sheet"], header=description.get("header", True), encoding=description.get("encoding")
    )
    if not stays:
        with bundle.open(member) as stream:
            return snapshot(stream, reading)
    path = str(bundle.filename)

    def copy_to(target: IO[bytes]) -> None:
        with zipfile.ZipFile(path) as again, again.open(member) as stream:
            shutil.copyfileobj(stream, target)

    return OriginalFile(description["checksum"], copy_to, reading)
