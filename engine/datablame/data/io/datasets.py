"""Rows given as a torch `Dataset` or `DataLoader`, or as a Hugging Face `datasets.Dataset`.

They are read once, in order and a batch at a time, so a study sees one fixed copy of them however they shuffle or
augment. Tensors go to a temporary file that is mapped into memory, and are read from there by position.
"""

import io
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from datablame.data import limits, pictures
from datablame.data.io import encodings
from datablame.data.io.source import Source
from datablame.errors import DataError, first_line
from datablame.progress import track

_KINDS = [("torch", "Dataset"), ("torch", "DataLoader"), ("datasets", "Dataset"), ("datasets", "IterableDataset")]
_BATCH_ROWS = 256
_LABEL = "label"
_LABELS = (_LABEL, "labels")
_ARRAY = "array"

Batch = dict[str, Any]
"""By column, the cells of some rows."""


def is_dataset(data: object) -> bool:
    """By name, so that asking loads neither library."""
    kinds = {(kind.__module__.partition(".")[0], kind.__name__) for kind in type(data).__mro__}
    return not kinds.isdisjoint(_KINDS)


def from_dataset(data: Any, data_name: str) -> Source:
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
        data, positions = data.dataset, getattr(data.sampler, "indices", None)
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
        raise DataError(f"The dataset's items are a {type(item).__name__}; give (input, label) pairs, or dicts.")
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
        value = (value.float() if value.is_floating_point() and value.element_size() < 4 else value).numpy(force=True)
    return value.item() if isinstance(value, np.ndarray | np.generic) and value.ndim == 0 else value
