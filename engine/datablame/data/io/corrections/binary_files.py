"""Editing Parquet files, NumPy archives and zips of class folders."""

import io
import zipfile
from pathlib import PurePosixPath
from typing import IO

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import parquet

from datablame.data.io import npz
from datablame.data.io.corrections.edits import Edits
from datablame.data.io.file_names import member_path
from datablame.numerics.arrays import Array


def edit_parquet(stream: IO[bytes], edits: Edits) -> bytes:
    table = parquet.read_table(stream)
    position = table.column_names.index(str(edits.column))
    field = table.field(position)
    labels = pa.array(edits.relabelled(table.column(position).to_pylist()))
    if pa.types.is_integer(field.type) and edits.has_fractional_labels():
        field = field.with_type(pa.float64())
    if pa.types.is_dictionary(field.type):  # The categories keep their order, and those that no row has.
        categories = table.column(position).combine_chunks().dictionary
        codes = pa.compute.index_in(labels.cast(categories.type), categories).cast(field.type.index_type)
        column = pa.DictionaryArray.from_arrays(codes, categories, ordered=field.type.ordered)
    else:
        column = labels.cast(field.type)
    output = io.BytesIO()
    parquet.write_table(table.set_column(position, field, column).take(edits.kept_positions(len(table))), output)
    return output.getvalue()


def edit_npz(stream: IO[bytes], name: str, edits: Edits) -> bytes:
    """Row positions run through the file's splits, one after another."""
    arrays, splits = npz.read(stream, name)
    all_labels = edits.relabelled(np.concatenate([arrays[keys.labels].ravel() for keys in splits]).tolist())
    kept = edits.kept_positions(len(all_labels))
    start = 0
    for keys in splits:
        old_labels = arrays[keys.labels]
        end = start + len(old_labels)
        labels = _cast_if_lossless(np.array(all_labels[start:end]).reshape(old_labels.shape), old_labels.dtype)
        kept_in_split = kept[(kept >= start) & (kept < end)] - start
        arrays[keys.features] = arrays[keys.features][kept_in_split]
        arrays[keys.labels] = labels[kept_in_split]
        start = end
    output = io.BytesIO()
    np.savez_compressed(output, **arrays)
    return output.getvalue()


def _cast_if_lossless(labels: Array, dtype: np.dtype) -> Array:
    if labels.dtype.kind != "U" and (labels.astype(dtype) == labels).all():
        return labels.astype(dtype)
    return labels


def edit_class_folders(stream: IO[bytes], labels_by_path: pd.Series, edits: Edits) -> bytes:
    """A relabelled picture moves to the folder of its new class."""
    paths = labels_by_path.index.tolist()
    dropped = {paths[row] for row in edits.drop}
    new_labels = {paths[row]: label for row, label in edits.new_cells(labels_by_path.tolist()).items()}
    output = io.BytesIO()
    with zipfile.ZipFile(stream) as original, zipfile.ZipFile(output, "w") as edited:
        taken = set(map(member_path, original.infolist()))
        for member in original.infolist():
            path = member.filename.replace("\\", "/")
            if path not in labels_by_path:  # A study that an earlier release saved has the names as they are stored.
                path = member_path(member)
            if path in dropped:
                continue
            if path in new_labels:
                path = _moved_path(path, old_label=labels_by_path[path], new_label=new_labels[path], taken=taken)
                taken.add(path)
            edited.writestr(zipfile.ZipInfo(path, member.date_time), original.read(member), member.compress_type)
    return output.getvalue()


def _moved_path(path: str, *, old_label: str, new_label: str, taken: set[str]) -> str:
    """The path with its class folder replaced. If that is taken, the file's name gains the old label."""
    *folders, file_name = PurePosixPath(path).parts
    class_level = max(level for level, folder in enumerate(folders) if folder == old_label)
    folders[class_level] = new_label
    moved = PurePosixPath(*folders, file_name)
    while str(moved) in taken:
        moved = moved.with_stem(f"{moved.stem}-{old_label}")
    return str(moved)
