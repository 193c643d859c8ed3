"""Labelled pictures from a folder or a zip: in a folder for each class, or named by a column of a table."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import PurePosixPath

import pandas as pd

from datablame.data import limits, pictures
from datablame.data.io.files import FolderOrZip
from datablame.data.text_cells import is_text
from datablame.errors import DataError, listing
from datablame.progress import track
from datablame.remarks import Remark

SPLIT = "split"
"""The column that says whether a picture came from a training or a test folder."""

_SPLIT_FOLDER = re.compile(r"(?i)(.*[ _-])?(?:(?P<train>train(ing)?)|test(ing)?|val(id(ation)?)?|dev|eval)([ _-].*)?")
_BATCH_SIZE = 64
"""Enough to keep the threads busy, and few enough for progress to move."""
_BYTES_WORTH_THREADS = 500_000
"""Smaller pictures take less time to decode than to hand to a thread."""


def picture_paths(folder: FolderOrZip) -> list[str]:
    return sorted(path for path in folder.sizes if path.lower().endswith(pictures.SUFFIXES))


def from_class_folders(folder: FolderOrZip) -> tuple[pd.DataFrame, list[Remark]]:
    """A table by path, and notices. It holds each picture, its class folder as `label`, and perhaps `split`."""
    paths = picture_paths(folder)
    if not paths:
        raise DataError(f"{folder.name} holds no pictures and no table; give a table, or pictures in class folders.")
    parents = [PurePosixPath(path).parts[:-1] for path in paths]
    while all(parents) and len({levels[0] for levels in parents}) == 1:  # A folder that holds them all says nothing.
        parents = [levels[1:] for levels in parents]

    split = _split_by_top_folder(parents)
    if split is not None:
        # Some zips repeat the top folder, as in train/train/cat.
        parents = [levels[2:] if levels[1:2] == levels[:1] else levels[1:] for levels in parents]
    labels = [levels[0] if levels else None for levels in parents]
    if not any(labels):
        raise DataError(
            f"The pictures in {folder.name} are all in one folder; put them in a folder for each class, or add a "
            "table of file names and labels."
        )
    frame = pd.DataFrame({"label": labels, pictures.COLUMN: pd.Series(_load(folder, paths), dtype=object)})
    if split is not None:
        frame[SPLIT] = split
    frame = frame.set_axis(paths)
    unreadable = frame.index[frame[pictures.COLUMN].isna()]
    return frame.drop(index=unreadable), _skipped_notices(unreadable.tolist(), len(paths))


def _split_by_top_folder(parents: list[tuple[str, ...]]) -> list[str] | None:
    """Each picture's "train" or "test", if the top folders have such names and there are folders below them."""
    train_folders = set()
    for name in {levels[0] for levels in parents if levels}:
        match = _SPLIT_FOLDER.fullmatch(name)
        if match is None:
            return None
        if match["train"]:
            train_folders.add(name)
    if not train_folders or max(map(len, parents)) < 2:
        return None
    return ["train" if levels and levels[0] in train_folders else "test" for levels in parents]


def name_column(frame: pd.DataFrame) -> Hashable | None:
    """The first column that holds file names of pictures."""
    for name, column in frame.head(100).items():
        if is_text(column) and column.str.strip().str.lower().str.endswith(pictures.SUFFIXES, na=False).mean() > 0.8:
            return name  # type: ignore[no-any-return]
    return None


def for_table(frame: pd.DataFrame, folder: FolderOrZip) -> tuple[pd.Series, list[Remark]]:
    """Each row's picture, and notices. A name may leave out leading folders or the suffix, if only one file fits."""
    paths_by_short_name = defaultdict(list)
    for path in picture_paths(folder):
        parts = PurePosixPath(path).parts
        endings = {"/".join(parts[start:]) for start in range(len(parts))}
        for short_name in endings | {PurePosixPath(path).stem}:
            paths_by_short_name[_comparable(short_name)].append(path)

    def path_of(cell: object) -> str | None:
        name = str(cell).strip().replace("\\", "/").removeprefix("./")
        if name.startswith("/") or "://" in name:  # Where a labelling tool kept it says nothing of where it is now.
            name = PurePosixPath(name).name
        matches = [name] if name in folder.sizes else paths_by_short_name.get(_comparable(name), [])
        return matches[0] if len(matches) == 1 else None

    def pictures_named(column: Hashable) -> int:
        return len({path_of(cell) for cell in frame[column].head(100)})

    column = name_column(frame) or max(frame, key=pictures_named)
    paths = [path_of(cell) for cell in frame[column]]
    if not any(paths):
        raise DataError(f"No column names the pictures in {folder.name}; write each file's path from the top of it.")
    loaded = pd.Series(_load(folder, paths), index=frame.index, dtype=object)
    return loaded, _skipped_notices(frame[column][loaded.isna()].tolist(), len(frame))


def _comparable(name: str) -> str:
    """macOS stores a letter and its accent as two characters, and a table has them as one."""
    return unicodedata.normalize("NFC", name).lower()


def _load(folder: FolderOrZip, paths: Sequence[str | None]) -> list[bytes | None]:
    """Each picture, or None if it cannot be read. A batch is reduced in size before the next one is read."""

    def load_one(path: str | None) -> bytes | None:
        if path is None:
            return None
        try:
            return pictures.reduced(folder.content(path, limits.MAX_PICTURE_BYTES), path)
        except DataError:
            return None

    loaded: list[bytes | None] = []
    seconds = 2e-8 * sum(folder.sizes.values())
    with ThreadPoolExecutor(min(os.cpu_count() or 1, 4)) as pool:
        for start in track(range(0, len(paths), _BATCH_SIZE), "Reading the pictures", seconds):
            batch = paths[start : start + _BATCH_SIZE]
            batch_bytes = sum(folder.sizes[path] for path in batch if path is not None)
            loaded += pool.map(load_one, batch) if batch_bytes > _BYTES_WORTH_THREADS else map(load_one, batch)
    return loaded


def _skipped_notices(names: list[str], total: int) -> list[Remark]:
    if len(names) == total:
        raise DataError(f"None of the pictures can be read ({listing(names, 3)}); save them as PNG, JPEG or WebP.")
    if not names:
        return []
    fact = f"Skipped {len(names):,} of the pictures, as missing or unreadable: {listing(names, 20)}."
    return [Remark.notice("file", fact)]
