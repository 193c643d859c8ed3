"""Editing NumPy archives and zips of class folders."""

import copy
import io
import zipfile
from collections.abc import Hashable
from pathlib import PurePosixPath
from typing import IO, Any

import numpy as np
import pandas as pd

from datablame.data.io import npz
from datablame.data.io.corrections.edits import Edits, edited_features, edited_vector, feature_positions
from datablame.data.io.file_names import member_path
from datablame.errors import OptionError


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
