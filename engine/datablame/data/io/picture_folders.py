"""Pictures in a folder or a zip. Nothing is ever unpacked to disk, so no name in an archive can lead anywhere."""

import os
import re
import zipfile
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice, takewhile
from pathlib import Path, PurePosixPath

import pandas as pd

from datablame.data import limits, pictures
from datablame.data.text_cells import is_text
from datablame.errors import DataError, first_line, listing
from datablame.progress import track

SPLIT = "split"
_PART = re.compile(r"(?i)(.*[ _-])?(?:(?P<train>train(ing)?)|test(ing)?|val(id(ation)?)?|dev|eval)([ _-].*)?")
_BATCH = 64


@dataclass(frozen=True)
class Album:
    name: str
    sizes: dict[str, int]
    read: Callable[[str], bytes]

    @property
    def picture_names(self) -> list[str]:
        return sorted(name for name in self.sizes if name.lower().endswith(pictures.SUFFIXES))

    def load(self, names: Sequence[str | None]) -> list[bytes | None]:
        """In batches, each picture reduced before the next ones are read."""

        def one(name: str | None) -> bytes | None:
            try:
                return None if name is None else pictures.kept(self.content(name, limits.MAX_PICTURE_BYTES), name)
            except DataError:
                return None

        found: list[bytes | None] = []
        with ThreadPoolExecutor(min(os.cpu_count() or 1, 4)) as pool:
            for start in track(range(0, len(names), _BATCH), "Reading the pictures", 2e-8 * sum(self.sizes.values())):
                batch = names[start : start + _BATCH]
                is_heavy = sum(self.sizes.get(name or "", 0) for name in batch) > 500_000
                found += pool.map(one, batch) if is_heavy else map(one, batch)
        return found

    def content(self, name: str, most: int) -> bytes:
        limits.check_member(name, self.sizes[name], most)
        try:
            return self.read(name)
        except Exception as error:  # A bad checksum, a password, or a method of compression that is not known.
            raise DataError(f"{name} in {self.name} could not be read ({first_line(error)}); pack it again.") from error


@contextmanager
def opened(path: Path) -> Iterator[Album]:
    if path.is_dir():
        found = (Path(folder) / name for folder, _, names in os.walk(path) for name in names)
        sizes = {
            one.relative_to(path).as_posix(): one.stat().st_size
            for one in islice(found, limits.MAX_FILES + 1)
            if one.is_file()
        }
        yield _checked(path.name, sizes, lambda name: (path / name).read_bytes())
        return
    try:
        archive = zipfile.ZipFile(path)
    except (OSError, zipfile.BadZipFile, ValueError, NotImplementedError) as error:
        raise DataError(f"{path.name} is missing, damaged or not a zip ({first_line(error)}); check it.") from error
    with archive:
        limits.check_files(path.name, [one.file_size for one in archive.infolist()], limits.MAX_ARCHIVE_BYTES)
        members = {one.filename.replace("\\", "/"): one for one in archive.infolist() if not one.is_dir()}
        yield _checked(
            path.name, {name: one.file_size for name, one in members.items()}, lambda name: archive.read(members[name])
        )


def _checked(name: str, sizes: dict[str, int], read: Callable[[str], bytes]) -> Album:
    limits.check_files(name, list(sizes.values()), limits.MAX_ARCHIVE_BYTES)
    return Album(name, {path: size for path, size in sizes.items() if _is_content(path)}, read)


def _is_content(name: str) -> bool:
    """Not what a system leaves behind, nor a name that points outside."""
    return not any(part.startswith((".", "__MACOSX", "/")) for part in PurePosixPath(name).parts)


def by_folders(album: Album) -> tuple[pd.DataFrame, list[str]]:
    """By path: each picture, its class folder as `label`, and `split` if there are folders for training and test."""
    names = album.picture_names
    if not names:
        raise DataError(f"{album.name} holds no pictures and no table; give PNG, JPEG or WebP files in class folders.")
    folders = [PurePosixPath(name).parts[:-1] for name in names]
    shared = len(list(takewhile(lambda level: len(set(level)) == 1, zip(*folders, strict=False))))
    folders, columns = [parts[shared:] for parts in folders], {}
    tops = {parts[0]: _PART.fullmatch(parts[0]) for parts in folders if parts}
    if all(tops.values()) and any(match and match["train"] for match in tops.values()) and max(map(len, folders)) > 1:
        columns[SPLIT] = [
            "train" if parts and (match := tops[parts[0]]) and match["train"] else "test" for parts in folders
        ]
        folders = [parts[2:] if parts[1:2] == parts[:1] else parts[1:] for parts in folders]
    labels = [parts[0] if parts else None for parts in folders]
    if not any(labels):
        raise DataError(
            f"The pictures in {album.name} are all in one folder; put them in a folder for each class, or add a "
            "table of file names and labels."
        )
    frame = pd.DataFrame(
        {"label": labels, pictures.COLUMN: pd.Series(album.load(names), dtype=object), **columns}
    ).set_axis(names)
    unread = frame.index[frame[pictures.COLUMN].isna()]
    return frame.drop(index=unread), _skipped(unread.tolist(), len(names))


def name_column(frame: pd.DataFrame) -> Hashable | None:
    for name, column in frame.head(100).items():
        if is_text(column) and column.str.strip().str.lower().str.endswith(pictures.SUFFIXES).mean() > 0.8:
            return name  # type: ignore[no-any-return]
    return None


def for_table(frame: pd.DataFrame, album: Album) -> tuple[pd.Series, list[str]]:
    """Each row's picture. A name may leave out the leading folders or the suffix, if only one file fits."""
    known = defaultdict(list)
    for name in album.picture_names:
        parts = PurePosixPath(name).parts
        for key in {"/".join(parts[start:]) for start in range(len(parts))} | {PurePosixPath(name).stem}:
            known[key.lower()].append(name)

    def found(cell: object) -> str | None:
        name = str(cell).strip().replace("\\", "/").removeprefix("./")
        fits = [name] if name in album.sizes else known.get(name.lower(), [])
        return fits[0] if len(fits) == 1 else None

    column = name_column(frame) or max(frame, key=lambda name: len({found(cell) for cell in frame[name].head(100)}))
    names = [found(cell) for cell in frame[column]]
    if not any(names):
        raise DataError(f"No column names the pictures in {album.name}; write each file's path from the top of it.")
    loaded = pd.Series(album.load(names), frame.index, object)
    return loaded, _skipped(frame[column][loaded.isna()].tolist(), len(frame))


def _skipped(names: list[str], total: int) -> list[str]:
    if len(names) == total:
        raise DataError(f"None of the pictures can be read ({listing(names, 3)}); save them as PNG, JPEG or WebP.")
    return [f"Skipped {len(names):,} of the pictures, as missing or unreadable: {listing(names, 20)}."] if names else []
