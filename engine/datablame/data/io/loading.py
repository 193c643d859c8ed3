"""From the ways to give rows (a file, a folder, a zip or an object) to a `Source`."""

import os
import posixpath
import re
import tempfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PurePosixPath

import numpy as np
import pandas as pd

from datablame.data import frames, limits, pictures
from datablame.data.io import arrow_files, in_memory, npz, picture_folders
from datablame.data.io.files import FolderOrZip, as_file_name, open_folder_or_zip
from datablame.data.io.source import TEST, TRAIN, Reading, Source
from datablame.data.io.table_files import LISTING_SUFFIXES, named_for, read_table, sheet_names
from datablame.errors import DataError, Error, OptionError, listing
from datablame.remarks import Remark, Remedy

_PART = re.compile(r"(^|/)part[-._]?\d[^/]*$|=[^/]*/|\d-of-\d")
"""How the files of one table are named by those who write many."""


def as_source(
    data: object, data_name: str, display: object = None, *, reading: Reading | None = None, images: object = None
) -> Source:
    """`data_name` names the input in messages. `display` is a readable table to show beside (X, y)."""
    table_folder = None
    if isinstance(data, Source):
        source = data
    elif isinstance(data, str | os.PathLike):
        path = Path(data).expanduser()
        source = _from_path(path, data_name, reading or Reading())
        table_folder = path.absolute().parent
    else:
        source = in_memory.read(data, data_name)
    _check_shape(source.frame, data_name)
    frame, native = frames.with_plain_types(source.frame, source.native)
    source = replace(source, frame=frame, native=native)
    source = _with_named_pictures(source, images, table_folder)
    return source if display is None else _with_display(source, display, data_name)


def train_and_test(
    train: object,
    test: object = None,
    *,
    reading: Reading,
    test_sheet: str | None,
    display: object = None,
    images: object = None,
) -> tuple[Source, Source | None]:
    """The sources for a study's arguments. A `test_sheet` with no `test` is one of the training workbook."""
    displays = display if isinstance(display, tuple | list) else (display, None)
    if len(displays) != 2:
        raise OptionError("display is a table, or a pair of tables for the training and test data; give either.")
    train_source = as_source(train, TRAIN, displays[0], reading=reading, images=images)
    if test is None and test_sheet is None:
        if isinstance(train, str | os.PathLike) and display is None and reading.sheet is None:
            return train_source, _own_test_sheet(train_source, Path(train), reading, images)
        return train_source, None
    if test is None:
        test = train
    test_source = as_source(test, TEST, displays[1], reading=replace(reading, sheet=test_sheet), images=images)
    is_workbook = test_source.original is not None and test_source.original.reading.sheet is not None
    if test_sheet is not None and not is_workbook:
        raise OptionError("test_sheet names a sheet, and the test data is no workbook; give one, or leave it out.")
    if reading.sheet is None or test_sheet is None:
        _refuse_same_sheet(train_source, test_source)
    return train_source, test_source


def _own_test_sheet(train: Source, path: Path, reading: Reading, images: object) -> Source | None:
    """The training workbook's sheet that is named for the test rows, if it has every column."""
    named = named_for(TEST, sheet_names(path.expanduser()))
    if not named or train.original is None or train.original.reading.sheet in named:
        return None
    with suppress(DataError):  # Such as an empty sheet, which nobody asked for.
        test = as_source(path, TEST, reading=reading, images=images)
        return test if set(train.frame) <= set(test.frame) else None
    return None


def _refuse_same_sheet(train: Source, test: Source | None) -> None:
    """One workbook, given twice, is meant for two of its sheets."""
    if test is None or train.original is None or test.original is None:
        return
    sheet = train.original.reading.sheet
    is_same = train.original.checksum == test.original.checksum and sheet == test.original.reading.sheet
    if is_same and sheet is not None:
        raise DataError(
            f"The training and test data are both the sheet {sheet!r} of {test.file}; ",
            Remedy("test_sheet"),
            " to another, or ",
            Remedy("sheet"),
            " to the one with the training rows.",
        )


def _from_path(path: Path, data_name: str, reading: Reading) -> Source:
    if path.is_dir() or path.suffix.lower() == ".zip":
        return _from_folder_or_zip(path, data_name, reading)
    if path.suffix.lower() == ".npz" and path.is_file():
        return _from_npz(path, data_name).read_from(path, reading)
    source = read_table(path, reading, data_name)
    return replace(source, frame=source.frame.reset_index(drop=True))


def _from_folder_or_zip(path: Path, data_name: str, reading: Reading) -> Source:
    """Class folders are tried before tables, since a list of credits or sizes may lie beside them."""
    with open_folder_or_zip(path) as folder:
        tables = _files_of_one_table(folder, data_name)
        try:
            frame, notices = picture_folders.from_class_folders(folder)
            source = Source(frame, label="label", file=path.resolve().name, notices=notices, pictures=pictures.COLUMN)
            return source if path.is_dir() else source.read_from(path, reading)
        except DataError:
            if not tables:
                raise
        partitions: tuple[str, ...] | None
        if len(tables) > 1 or "=" in posixpath.dirname(tables[0]):
            name, fact = f"{path.resolve().stem}.parquet", f"Read {listing(tables, 2)} in {path.name} as one table."
            content, partitions = arrow_files.joined(folder, tables)
        else:
            name, fact = PurePosixPath(tables[0]).name, f"Read the table {tables[0]} in {path.name}."
            content, partitions = folder.content(tables[0], limits.MAX_BYTES), () if _PART.search(tables[0]) else None
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as temporary:
            copy = Path(temporary) / as_file_name(name, "table")
            copy.write_bytes(content)
            source = _from_path(copy, data_name, reading)
        assert source.original is not None
        original = replace(source.original, reading=replace(source.original.reading, partitions=partitions))
        source = replace(source, original=original, notices=[Remark.notice("file", fact), *source.notices])
        return _with_pictures(source, folder) if picture_folders.picture_paths(folder) else source


def _files_of_one_table(folder: FolderOrZip, data_name: str) -> list[str]:
    """The table that is named for this part of the data, or else the first; in one file, or in its parts."""
    if any(re.search(r"(^|/)(_delta_log/|metadata/.*\.metadata\.json$)", path) for path in folder.sizes):
        raise DataError(
            f"{folder.name} is a Delta or Iceberg table, whose files hold old rows too; export it as Parquet."
        )
    # Spark's own files start with an underscore, and some of its parts are empty.
    paths = [path for path, size in folder.sizes.items() if size and not re.search(r"(^|/)_[^/=]*(/|$)", path)]
    paths = sorted(path for path in paths if path.lower().endswith(LISTING_SUFFIXES))
    if not paths:
        return []
    top = posixpath.commonpath(paths)

    def rank(path: str) -> tuple[bool, ...]:
        words = re.sub(r"[^/]*=[^/]*/", "", path.removeprefix(top).lower())
        named = set(re.findall(r"train|(?<![a-z])(?:test|val(?:id|idation)?|dev)(?![a-z])", words))
        wanted = "test" if data_name == TEST else "train"
        return wanted in named, not named, bool(_PART.search(path)), not path.endswith(".json")

    first = max(paths, key=rank)
    if not (_PART.search(first) or first.lower().endswith(arrow_files.SUFFIXES)):
        return [first]
    return [path for path in paths if rank(path) == rank(first) and Path(path).suffix == Path(first).suffix]


def _with_pictures(source: Source, folder: FolderOrZip) -> Source:
    column, notices = picture_folders.for_table(source.frame, folder)
    name = f"{pictures.COLUMN} (read)" if pictures.COLUMN in source.frame else pictures.COLUMN
    return replace(source, frame=source.frame.assign(**{name: column}), notices=source.notices + notices, pictures=name)


def _with_named_pictures(source: Source, images: object, table_folder: Path | None) -> Source:
    """The source with the pictures that a column names. They are in `images`, or else in the table's folder."""
    if source.pictures is not None or source.array is not None or (images is None and table_folder is None):
        return source
    if (column := picture_folders.name_column(source.frame)) is None and images is None:
        return source
    try:
        with open_folder_or_zip(Path(str(images or table_folder)).expanduser()) as folder:
            return _with_pictures(source, folder)
    except Error:
        if images is not None:
            raise
        fact = f"{column!r} names pictures that are not beside the table, so they are not used; "
        notice = Remark.notice("file", fact, Remedy("images"), " to their folder or zip.")
        return replace(source, notices=[*source.notices, notice])


def _from_npz(path: Path, data_name: str) -> Source:
    with path.open("rb") as stream:
        arrays, splits = npz.read(stream, path.name)
    features = np.concatenate([arrays[keys.features] for keys in splits])
    labels = np.concatenate([arrays[keys.labels] for keys in splits])
    source = in_memory.from_pair(features, labels, data_name)
    if len(splits) > 1:
        sizes = [len(arrays[keys.labels]) for keys in splits]
        source.frame[picture_folders.SPLIT] = np.repeat([keys.split for keys in splits], sizes)
    return source


def _with_display(source: Source, display: object, data_name: str) -> Source:
    shown = as_source(display, f"display table of the {data_name}").frame
    if len(shown) != len(source.frame):
        raise DataError(
            f"The display table has {len(shown):,} rows and the {data_name} has {len(source.frame):,}; "
            "give the same rows in the same order."
        )
    if source.array is None:
        return replace(source, display=shown.set_axis(source.frame.index))
    labels = source.frame[source.label].to_numpy()
    return replace(in_memory.with_label_column(shown, source.label, labels), array=source.array)


def _check_shape(frame: pd.DataFrame, data_name: str) -> None:
    if len(frame) == 0:
        raise DataError(f"The {data_name} has no rows; give a table with at least a few.")
    limits.check_shape(f"The {data_name}", *frame.shape)
    if not frame.columns.is_unique:
        repeated = frame.columns[frame.columns.duplicated()].unique()
        raise DataError(f"The {data_name} has more than one column named {listing(repeated)}; rename them.")
