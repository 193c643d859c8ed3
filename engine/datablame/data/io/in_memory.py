"""Rows given as objects: a table, `(X, y)`, texts or their encodings, or a PyTorch or Hugging Face dataset.

A dataset is read once, in order and a batch at a time, so a study sees one fixed copy of it however it shuffles or
augments. Its tensors go to a temporary file that is mapped into memory, and are read from there by position.
"""

import io
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, islice
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image
from scipy import sparse

from datablame.data import frames, limits, pictures
from datablame.data.io import encodings
from datablame.data.io.source import Source
from datablame.errors import DataError, first_line
from datablame.numerics.arrays import as_numpy
from datablame.pandas_versions import private_copy
from datablame.progress import track

_KINDS = [("torch", "Dataset"), ("torch", "DataLoader"), ("datasets", "Dataset"), ("datasets", "IterableDataset")]
_BATCH_ROWS = 256
"""Few enough that a batch of photos fits in memory."""
_LABEL = "label"
_LABELS = (_LABEL, "labels")
_ARRAY = "array"

Batch = dict[str, Any]
"""By column, the cells of some rows."""


def read(data: Any, data_name: str) -> Source:
    if _is_dataset(data):
        return _from_dataset(data, data_name)
    data, native = frames.with_native(data)
    if isinstance(data, list) and data and all(isinstance(row, Mapping) for row in data):
        data = pd.DataFrame(data)
    if isinstance(data, pd.DataFrame):
        return Source(private_copy(data), native=native)
    if isinstance(data, list | pd.Series) and len(data) and all(isinstance(cell, str) for cell in data):
        return Source(pd.DataFrame({"text": data}))
    if isinstance(data, Mapping) and encodings.IDS in data:
        return Source(encodings.as_table(data))
    if isinstance(data, Mapping) and data and all(map(_is_dataset, data.values())):
        raise DataError(f"The {data_name} has several splits; give one of them, as data[{next(iter(data))!r}].")
    if isinstance(data, tuple | list) and len(data) == 2:
        features, native = frames.with_native(data[0])
        return replace(from_pair(features, frames.as_pandas(data[1]), data_name), native=native)
    raise DataError(f"The {data_name} is a {type(data).__name__}; give a DataFrame, a path or (X, y), or a dataset.")


def from_pair(features: Any, labels: Any, data_name: str) -> Source:
    if isinstance(labels, pd.DataFrame) and labels.shape[1] == 1:
        labels = frames.plain(labels.iloc[:, 0]).to_numpy()
    label_name = "label"
    if isinstance(labels, pd.Series):
        labels, label_name = frames.plain(labels), label_name if labels.name is None else labels.name
    label_values = _copy_as_array(labels)
    if label_values.ndim == 2 and label_values.shape[1] == 1:
        label_values = label_values[:, 0]
    if label_values.ndim != 1:
        raise DataError(f"y of the {data_name} has shape {label_values.shape}; give one label for each row.")

    features = _as_table_or_matrix(features)
    if features.shape[0] != len(label_values):
        raise DataError(
            f"The {data_name} has {features.shape[0]:,} rows in X and {len(label_values):,} in y; give one label a row."
        )
    if isinstance(features, pd.DataFrame):
        return with_label_column(features, label_name, label_values)
    index = labels.index if isinstance(labels, pd.Series) else None
    return Source(pd.DataFrame({label_name: label_values}, index=index), array=features, label=label_name)


def with_label_column(frame: pd.DataFrame, name: Any, labels: Any) -> Source:
    """The table with the labels as one more column, under another name if theirs is taken."""
    if name in frame.columns:
        name = f"{name} (y)"
    frame = private_copy(frame)
    frame[name] = labels
    return Source(frame, label=name)


def _as_table_or_matrix(features: Any) -> Any:
    if isinstance(features, Mapping) and encodings.IDS in features:
        return encodings.as_table(features)
    if _is_list_of_texts(features):
        features = pd.Series(features, name="text")
    if isinstance(features, pd.Series):
        return features.to_frame()
    if isinstance(features, pd.DataFrame):
        return features
    if sparse.issparse(features):
        return sparse.csr_matrix(features, copy=True)
    array = _copy_as_array(features)
    return array.reshape(-1, 1) if array.ndim < 2 else array


def _is_list_of_texts(features: Any) -> bool:
    if not isinstance(features, list | tuple | np.ndarray) or np.ndim(features[:1]) != 1:
        return False
    return len(features) > 0 and isinstance(features[0], str)


def _copy_as_array(values: Any) -> np.ndarray[Any, Any]:
    """A private copy, so that later edits by the caller cannot reach a cached result."""
    try:
        return as_numpy(values)
    except ValueError as error:
        raise DataError("The rows of X or y differ in length; give a rectangular array.") from error


def _is_dataset(data: object) -> bool:
    """By name, so that asking loads neither library."""
    kinds = {(kind.__module__.partition(".")[0], kind.__name__) for kind in type(data).__mro__}
    return not kinds.isdisjoint(_KINDS)


def _from_dataset(data: Any, data_name: str) -> Source:
    tables, shapes, row_count = [], set(), 0
    with tempfile.TemporaryFile() as file:
        for batch in track(_guarded(_batches(data), data_name), f"Reading the {data_name}", total=_batch_count(data)):
            array = batch.pop(_ARRAY, None)
            tables.append(encodings.without_padding(pd.DataFrame(batch)))
            row_count += len(tables[-1])
            limits.check_shape(f"The {data_name}", row_count, tables[-1].shape[1])
            if array is not None:
                shapes.add((array.shape[1:], array.dtype))
                file.write(array.tobytes())
        if not tables:
            raise DataError(f"The {data_name} has no rows; give a dataset with at least a few.")
        if len(shapes) > 1:
            raise DataError(f"The rows of the {data_name} differ in shape; resize or pad them alike.")
        frame = pd.concat(tables, ignore_index=True)
        if not shapes:
            return Source(frame, pictures=pictures.COLUMN if pictures.COLUMN in frame else None)
        [(shape, dtype)] = shapes
        file.flush()
        mapped = np.memmap(file, dtype, "r", shape=(row_count, *shape))
    return Source(frame, array=np.asarray(mapped), label=next((name for name in _LABELS if name in frame), None))


def _batch_count(data: Any) -> int | None:
    dataset = data.dataset if hasattr(data, "collate_fn") else data
    return len(dataset) // _BATCH_ROWS + 1 if hasattr(dataset, "__len__") else None


def _guarded(batches: Iterator[Batch], data_name: str) -> Iterator[Batch]:
    try:
        yield from batches
    except DataError:
        raise
    except Exception as error:  # The user's own code runs here.
        raise DataError(f"The {data_name} could not be read ({first_line(error)}); check its items.") from error


def _batches(data: Any) -> Iterator[Batch]:
    """Of a loader, only the dataset and the rows that a subset sampler names are used."""
    positions = None
    if hasattr(data, "collate_fn"):
        sampler = getattr(data.batch_sampler, "sampler", data.sampler)
        data, positions = data.dataset, getattr(sampler, "indices", sampler if isinstance(sampler, Sequence) else None)
    items: Iterable[Any] = data
    if positions is not None:
        items = (data[int(position)] for position in sorted(positions))
    elif not hasattr(data, "__iter__"):
        items = (data[position] for position in range(len(data)))
    rows = map(_as_row, items)
    for first in rows:
        some = list(chain([first], islice(rows, _BATCH_ROWS - 1)))
        batch: Batch = {name: [row[name] for row in some] for name in first}
        if _ARRAY in batch:
            if len({cell.shape for cell in batch[_ARRAY]}) > 1:
                raise DataError("The dataset's rows differ in shape; resize or pad them alike.")
            batch[_ARRAY] = np.stack(batch[_ARRAY])
        yield batch


def _as_row(item: Any) -> dict[str, Any]:
    """An item is a dict, a text, (input, label), or (token ids, attention mask, label)."""
    if isinstance(item, str):
        return {"text": item}
    if isinstance(item, tuple | list) and len(item) == 3 and _is_mask_of(_plain(item[1]), _plain(item[0])):
        item = {encodings.IDS: item[0], encodings.MASK: item[1]}, item[2]
    if isinstance(item, tuple | list) and len(item) == 2:
        first, label = item[0], _plain(item[1])
        if np.size(label) != 1:
            raise DataError(f"The dataset's labels have shape {np.shape(label)}; give one label for each row.")
        named = first if isinstance(first, Mapping) else {"text" if isinstance(first, str) else _ARRAY: first}
        item = {**named, _LABEL: np.asarray(label).item()}
    if not isinstance(item, Mapping):
        kind = f"{len(item)} things each" if isinstance(item, tuple | list) else f"a {type(item).__name__}"
        raise DataError(f"The dataset's items are {kind}; give (input, label) pairs, or dicts.")
    row = {}
    for name, value in item.items():
        cell = _plain(value)
        if isinstance(value, Image.Image):
            name = pictures.COLUMN
        elif name == _ARRAY or (isinstance(cell, np.ndarray) and encodings.IDS not in item):
            name, cell = _ARRAY, np.atleast_1d(cell)
        if name in row:
            raise DataError("The dataset's items hold several tensors or pictures; give one input and its label.")
        row[name] = cell
    return row


def _is_mask_of(mask: Any, ids: Any) -> bool:
    mask, ids = np.asarray(mask), np.asarray(ids)
    return bool(ids.ndim == 1 and ids.dtype.kind in "iu" and mask.shape == ids.shape and np.isin(mask, (0, 1)).all())


def _plain(value: Any) -> Any:
    """A picture as the bytes of a file, a tensor as an array, and a single number as itself."""
    if isinstance(value, Image.Image):
        stream = io.BytesIO()
        pictures.in_plain_mode(value).save(stream, "PNG", compress_level=1)
        return stream.getvalue()
    if hasattr(value, "detach"):
        value = as_numpy(value)
    return value.item() if isinstance(value, np.ndarray | np.generic) and value.ndim == 0 else value
