"""One form for the three ways to hand over rows: a path, a DataFrame, or (X, y)."""

import os
from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from datablame.data import limits
from datablame.data.files import read_table
from datablame.data.originals import Original, snapshot
from datablame.data.rows import Positions, take
from datablame.errors import DataError, listing


@dataclass(frozen=True, eq=False)
class Source:
    frame: pd.DataFrame
    """The label, every column to show and, unless there is an `array`, the features."""
    array: Any = None
    label: Hashable | None = None
    """The label's column, where the form of the input settles it."""
    file: str | None = None
    notices: list[str] = field(default_factory=list)
    display: pd.DataFrame | None = None
    """Readable columns to show in place of `frame`'s features."""
    original: Original | None = None
    pictures: Hashable | None = None
    """The column that holds each row's picture, as the bytes of a file."""
    vectors: pd.DataFrame | None = field(default=None, compare=False)
    """Its texts and pictures as an encoder embedded them, row for row."""

    def take(self, positions: Positions) -> "Source":
        parts = {name: getattr(self, name) for name in ("frame", "array", "display", "vectors")}
        return replace(self, **{name: take(part, positions) for name, part in parts.items() if part is not None})


def as_source(data: object, what: str, display: object = None, sheet: str | None = None) -> Source:
    """`what` names the input in messages. `display` is a readable table to show beside (X, y)."""
    if isinstance(data, Source):
        source = data
    elif isinstance(data, str | os.PathLike):
        source = _from_file(Path(data).expanduser(), sheet)
    elif isinstance(data, pd.DataFrame):
        source = Source(data.copy(deep=False))
    elif isinstance(data, tuple | list) and len(data) == 2:
        source = _from_pair(data[0], data[1], what)
    else:
        raise DataError(f"The {what} is a {type(data).__name__}; give a DataFrame, a path or (X, y).")
    _check_shape(source.frame, what)
    return source if display is None else _with_display(source, display, what)


def _from_file(path: Path, sheet: str | None) -> Source:
    table = read_table(path, sheet)
    with path.open("rb") as stream:
        return Source(table.frame, file=path.name, notices=table.notices, original=snapshot(stream, sheet))


def _from_pair(features: Any, labels: Any, what: str) -> Source:
    name = labels.name if isinstance(labels, pd.Series) and labels.name is not None else "label"
    values = _as_array(labels)
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    if values.ndim != 1:
        raise DataError(f"y of the {what} has shape {values.shape}; give one label for each row.")
    if isinstance(features, pd.Series):
        features = features.to_frame()
    if sparse.issparse(features):
        features = sparse.csr_matrix(features, copy=True)
    elif not isinstance(features, pd.DataFrame):
        features = _as_array(features)
        features = features.reshape(-1, 1) if features.ndim < 2 else features
    if features.shape[0] != len(values):
        raise DataError(
            f"The {what} has {features.shape[0]:,} rows in X and {len(values):,} in y; give one label a row."
        )
    if isinstance(features, pd.DataFrame):
        frame = features.copy(deep=False)
        name = f"{name} (y)" if name in frame.columns else name
        frame[name] = values
        return Source(frame, label=name)
    index = labels.index if isinstance(labels, pd.Series) else None
    return Source(pd.DataFrame({name: values}, index=index), array=features, label=name)


def _as_array(values: Any) -> np.ndarray[Any, Any]:
    """A private copy, so that later edits by the caller cannot reach a cached result."""
    try:
        return np.array(values.detach().cpu().numpy() if hasattr(values, "detach") else values)
    except ValueError as error:
        raise DataError("The rows of X or y differ in length; give a rectangular array.") from error


def _with_display(source: Source, display: object, what: str) -> Source:
    shown = as_source(display, f"display table of the {what}").frame
    if len(shown) != len(source.frame):
        raise DataError(
            f"The display table has {len(shown):,} rows and the {what} has {len(source.frame):,}; "
            "give the same rows in the same order."
        )
    if source.array is None:
        return replace(source, display=shown.set_axis(source.frame.index))
    frame = shown.copy(deep=False)
    name = f"{source.label} (y)" if source.label in frame.columns else source.label
    frame[name] = source.frame[source.label].to_numpy()
    return Source(frame, source.array, name)


def _check_shape(frame: pd.DataFrame, what: str) -> None:
    if len(frame) == 0:
        raise DataError(f"The {what} has no rows; give a table with at least a few.")
    limits.check_shape(f"The {what}", *frame.shape)
    if not frame.columns.is_unique:
        twice = frame.columns[frame.columns.duplicated()].unique()
        raise DataError(f"The {what} has more than one column named {listing(twice)}; rename them.")
