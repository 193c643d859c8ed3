"""Editing NumPy archives, the files of Stata and SPSS, and zips of class folders."""

import copy
import io
import tempfile
import zipfile
from collections.abc import Hashable
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import IO, Any

import numpy as np
import pandas as pd

from datablame.data.io import npz, statistics_files
from datablame.data.io.corrections.edits import Edits, edited_features, edited_source, edited_vector, feature_positions
from datablame.data.io.files import member_path
from datablame.data.io.source import Source
from datablame.errors import OptionError
from datablame.pandas_versions import text_column_names


def edit_npz(stream: IO[bytes], name: str, edits: Edits, label: Hashable) -> bytes:
    """Row positions run through the file's splits, one after another."""
    arrays, splits = npz.read(stream, name)
    features = np.concatenate([arrays[keys.features] for keys in splits])
    labels = np.concatenate([arrays[keys.labels].ravel() for keys in splits])
    edits = edits.located({column: column for column in (label, *feature_positions(features))})
    sizes = {keys: len(arrays[keys.labels]) for keys in splits}
    starts = np.cumsum(list(sizes.values()))[:-1]
    if label in edits.cells:
        for keys, new in zip(splits, np.split(edited_vector(labels, edits, label), starts), strict=True):
            arrays[keys.labels] = _like(new.reshape(arrays[keys.labels].shape), arrays[keys.labels])
    if columns := [column for column in edits.columns if column != label]:
        for keys, new in zip(splits, np.split(edited_features(features, edits, columns), starts), strict=True):
            arrays[keys.features] = _like(new, arrays[keys.features])
    is_kept = np.isin(np.arange(len(labels)), edits.kept_positions(len(labels)))
    masks = {keys.split: mask for keys, mask in zip(splits, np.split(is_kept, starts), strict=True)}
    output = io.BytesIO()
    np.savez_compressed(output, **{key: array[_kept_rows(key, array, masks)] for key, array in arrays.items()})
    return output.getvalue()


def _like(new: Any, old: Any) -> Any:
    """In the type of its own split, which joining the splits may have widened."""
    with np.errstate(invalid="ignore"):
        narrowed = new.astype(old.dtype)
    return narrowed if np.array_equal(narrowed, new, equal_nan=new.dtype.kind == "f") else new


def _kept_rows(key: str, array: Any, masks: dict[str, Any]) -> Any:
    """Ids, weights and any other array with an entry for each row lose the same rows. Its name tells the split."""
    named = [mask for split, mask in masks.items() if split in key.lower()]
    candidates = named or [np.concatenate(list(masks.values())), *masks.values()]
    return next((mask for mask in candidates if array.shape[:1] == mask.shape), ...)


def edit_statistics_file(stream: IO[bytes], name: str, edits: Edits) -> bytes:
    """Codes, labels, formats and the values that stand for a gap stay as they were. A new label gets the next code."""
    import pyreadstat

    frame, about = statistics_files.load(stream, name, user_missing=True, disable_datetime_conversion=True)
    cells = {}
    for column, new in edits.cells.items():
        labels = about.variable_value_labels.get(column, {})
        codes = {label: code for code, label in labels.items()}
        for value in dict.fromkeys(new.values()):
            if labels and isinstance(value, str) and value not in codes and column not in text_column_names(frame):
                codes[value] = max(code for code in labels if not isinstance(code, str)) + 1
                about.variable_value_labels[column] = labels = labels | {codes[value]: value}
        cells[column] = {row: codes.get(value, value) for row, value in new.items()}
    frame = edited_source(Source(frame), replace(edits, cells=cells)).frame

    def kept(by_column: dict[str, Any]) -> dict[str, Any]:
        return {column: entry for column, entry in by_column.items() if column in frame}

    options = {
        "file_label": about.file_label or "",
        "column_labels": kept(about.column_names_to_labels),
        "variable_value_labels": kept(about.variable_value_labels),
        "variable_format": {c: f for c, f in kept(about.original_variable_types).items() if f},
    }
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "table"
        if name.endswith(".dta"):
            for column in frame.select_dtypes("integer"):  # Stata has no 64-bit integers, so they would become floats.
                frame[column] = pd.to_numeric(frame[column], downcast="integer")
            pyreadstat.write_dta(frame, path, missing_user_values=kept(about.missing_user_values), **options)
        else:
            options |= {"missing_ranges": kept(about.missing_ranges), "variable_measure": kept(about.variable_measure)}
            pyreadstat.write_sav(frame, path, compress=name.endswith(".zsav"), note=about.notes or None, **options)
        return path.read_bytes()


def edit_class_folders(stream: IO[bytes], labels_by_path: pd.Series, edits: Edits) -> bytes:
    """A relabelled picture moves to the folder of its new class."""
    label = labels_by_path.name
    paths = labels_by_path.index.tolist()
    new_cells = edits.located({label: label}).new_cells(label, labels_by_path.tolist().__getitem__)
    if edits.drop_columns or None in new_cells.values():
        raise OptionError("A picture's label is its folder, so it cannot be left out; drop the picture instead.")
    dropped = {paths[row] for row in edits.drop}
    dropped |= {f"__MACOSX/{path.with_name(f'._{path.name}')}" for path in map(PurePosixPath, dropped)}
    new_labels = {paths[row]: cell for row, cell in new_cells.items()}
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
            entry = copy.copy(member)
            entry.filename, entry.extra = path, b""  # An extra field may repeat the old path.
            edited.writestr(entry, original.read(member))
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
