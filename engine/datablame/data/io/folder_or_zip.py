"""A folder or a zip, read alike. Nothing is ever unpacked to disk, so no name in a zip can lead anywhere."""

import os
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path, PurePosixPath

from datablame.data import limits
from datablame.data.io.file_names import member_path
from datablame.errors import DataError, first_line


@dataclass(frozen=True)
class FolderOrZip:
    name: str
    sizes: dict[str, int]
    """Each file's bytes, by its path from the top."""
    read: Callable[[str], bytes]

    def content(self, path: str, max_bytes: int) -> bytes:
        limits.check_member(path, self.sizes[path], max_bytes)
        try:
            return self.read(path)
        except Exception as error:  # A bad checksum, a password, or a method of compression that is not known.
            raise DataError(f"{path} in {self.name} could not be read ({first_line(error)}); pack it again.") from error


@contextmanager
def open_folder_or_zip(path: Path) -> Iterator[FolderOrZip]:
    if path.is_dir():
        yield _from_folder(path)
        return
    try:
        archive = zipfile.ZipFile(path)
    except (OSError, zipfile.BadZipFile, ValueError, NotImplementedError) as error:
        raise DataError(f"{path.name} is missing, damaged or not a zip ({first_line(error)}); check it.") from error
    with archive:
        yield _from_zip(archive, path.name)


def _from_folder(top: Path) -> FolderOrZip:
    paths = (Path(folder) / name for folder, _, names in os.walk(top) for name in names)
    files = [path for path in islice(paths, limits.MAX_FILES + 1) if path.is_file()]
    sizes = {path.relative_to(top).as_posix(): path.stat().st_size for path in files}
    limits.check_files(top.name, list(sizes.values()), limits.MAX_ARCHIVE_BYTES)
    return FolderOrZip(top.name, _without_hidden(sizes), read=lambda path: (top / path).read_bytes())


def _from_zip(archive: zipfile.ZipFile, name: str) -> FolderOrZip:
    limits.check_files(name, [member.file_size for member in archive.infolist()], limits.MAX_ARCHIVE_BYTES)
    members = {member_path(member): member for member in archive.infolist() if not member.is_dir()}
    sizes = {path: member.file_size for path, member in members.items()}
    return FolderOrZip(name, _without_hidden(sizes), read=lambda path: archive.read(members[path]))


def _without_hidden(sizes: dict[str, int]) -> dict[str, int]:
    """Without what an operating system leaves behind, and without paths that point outside."""
    return {
        path: size
        for path, size in sizes.items()
        if not any(part.startswith((".", "__MACOSX", "/")) for part in PurePosixPath(path).parts)
    }
