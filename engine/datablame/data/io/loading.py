"""From the three ways to give rows (a path, a DataFrame or `(X, y)`) to a `Source`."""

import os
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from datablame.data import limits, pictures
from datablame.data.io import npz, picture_folders
from datablame.data.io.original_file import snapshot
from datablame.data.io.read_options import Reading
from datablame.data.io.source import Source
from datablame.data.io.table_files import LISTING_SUFFIXES, read_table
from datablame.errors import DataError, Error, OptionError, listing


def as_source(
    data: object, what: str, display: object = None, *, reading: Reading | None = None, images: object = None
) -> Source:
    """`what` names the input in messages. `display` is a readable table to show beside (X, y)."""
    beside = None
    if isinstance(data, Source):
        source = data
    elif isinstance(data, str | os.PathLike):
        path = Path(data).expanduser()
        source, beside = _from_path(path, what, reading or Reading()), path.absolute().parent
    elif isinstance(data, pd.DataFrame):
        source = Source(data.copy(deep=False))
    elif isinstance(data, tuple | list) and len(data) == 2:
        source = _from_pair(data[0], data[1], what)
    else:
        raise DataError(f"The {what} is a {type(data).__name__}; give a DataFrame, a path or (X, y).")
    _check_shape(source.frame, what)
    source = _with_named_pictures(source, images, beside)
    return source if display is None else _with_display(source, display, what)


def train_and_test(
    train: object, test: object, *, reading: Reading, test_sheet: str | None, display: object, images: object
) -> tuple[Source, Source | None]:
    """The sources for a study's arguments. A `test_sheet` with no `test` is one of the training workbook."""
    displays = display if isinstance(display, tuple | list) else (display, None)
    if len(displays) != 2:
        raise OptionError("display is a table, or a pair of tables for the training and test data; give either.")
    training = as_source(train, "training data", displays[0], reading=reading, images=images)
    if test is None and test_sheet is None:
        return training, None
    test = train if test is None else test
    testing = as_source(test, "test data", displays[1], reading=replace(reading, sheet=test_sheet), images=images)
    if test_sheet is not None and (testing.original is None or testing.original.reading.sheet is None):
        raise OptionError("test_sheet names a sheet, and the test data is no workbook; give one, or leave it out.")
    if None in (reading.sheet, test_sheet):
        refuse_same_sheet(training, testing)
    return training, testing


def refuse_same_sheet(train: Source, test: Source | None) -> None:
    """One workbook, given twice, is meant for two of its sheets."""
    if test is None or train.original is None or test.original is None:
        return
    sheet = train.original.reading.sheet
    is_same = train.original.checksum == test.original.checksum and sheet == test.original.reading.sheet
    if is_same and sheet is not None:
        raise DataError(
            f"The training and test data are both the sheet {sheet!r} of {test.file}; "
            "set test_sheet to another, or set sheet to the one with the training rows."
        )


def _from_path(path: Path, what: str, reading: Reading) -> Source:
    if path.is_dir() or path.suffix.lower() == ".zip":
        source = _from_album(path, what, reading)
    elif path.suffix.lower() == ".npz" and path.is_file():
        source = _from_npz(path, what)
    else:
        table = read_table(path, reading, what)
        reading = table.reading
        source = Source(table.frame, file=path.name, notices=table.notices)
    if path.is_dir() or source.original is not None:
        return source
    with path.open("rb") as stream:
        return replace(source, original=snapshot(stream, reading))


def _from_album(path: Path, what: str, reading: Reading) -> Source:
    """Class folders come first, since a list of credits or sizes may lie beside them."""
    with picture_folders.opened(path) as album:
        tables = sorted(
            (name for name in album.sizes if name.lower().endswith(LISTING_SUFFIXES)),
            key=lambda name: ("train" not in name.lower(), name),
        )
        try:
            frame, notices = picture_folders.by_folders(album)
            return Source(frame, label="label", file=path.resolve().name, notices=notices, pictures=pictures.COLUMN)
        except DataError:
            if not tables:
                raise
        with tempfile.TemporaryDirectory() as folder:
            copy = Path(folder) / Path(tables[0]).name[-120:]
            copy.write_bytes(album.content(tables[0], limits.MAX_BYTES))
            source = _from_path(copy, what, reading)
        source = replace(source, notices=[f"Read the table {tables[0]} in {path.name}.", *source.notices])
        return _with_pictures(source, album) if album.picture_names else source


def _with_pictures(source: Source, album: picture_folders.Album) -> Source:
    found, notices = picture_folders.for_table(source.frame, album)
    name = f"{pictures.COLUMN} (read)" if pictures.COLUMN in source.frame else pictures.COLUMN
    return replace(source, frame=source.frame.assign(**{name: found}), notices=source.notices + notices, pictures=name)


def _with_named_pictures(source: Source, images: object, beside: Path | None) -> Source:
    """Without `images`, a table's pictures are looked for in its own folder."""
    column = picture_folders.name_column(source.frame)
    if (
        source.pictures is not None
        or source.array is not None
        or (images is None and (column is None or beside is None))
    ):
        return source
    try:
        with picture_folders.opened(Path(str(images or beside)).expanduser()) as album:
            return _with_pictures(source, album)
    except Error:
        if images is not None:
            raise
        unfound = f"{column!r} names pictures that are not beside the table, so they are not used; give them as images."
        return replace(source, notices=[*source.notices, unfound])


def _from_npz(path: Path, what: str) -> Source:
    with path.open("rb") as stream:
        arrays, parts = npz.read(stream, path.name)
    features, labels = (np.concatenate([arrays[keys[side]] for keys in parts.values()]) for side in (0, 1))
    source = _from_pair(features, labels, what)
    if len(parts) > 1:
        source.frame[picture_folders.SPLIT] = np.repeat(list(parts), [len(arrays[y]) for _, y in parts.values()])
    return replace(source, file=path.name)


def _from_pair(features: Any, labels: Any, what: str) -> Source:
    name = labels.name if isinstance(labels, pd.Series) and labels.name is not None else "label"
    values = _as_array(labels)
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    if values.ndim != 1:
        raise DataError(f"y of the {what} has shape {values.shape}; give one label for each row.")
    if (
        isinstance(features, list | tuple | np.ndarray)
        and np.ndim(features[:1]) == 1
        and len(features)
        and isinstance(features[0], str)
    ):
        features = pd.Series(features, name="text")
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
