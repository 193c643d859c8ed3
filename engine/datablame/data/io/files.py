"""A folder or a zip, read alike, and file names that Windows, macOS and Linux all accept.

Nothing is unpacked to disk under its own path, so no name in a zip can lead anywhere.
"""

import os
import re
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path, PurePosixPath

from datablame.data import limits
from datablame.errors import DataError, first_line

_IS_UTF_8 = 0x800
"""The flag of a zip's member that says how its name is encoded."""
_MAX_BYTES = 120
"""It leaves room for a folder within the 260 characters of a path on Windows."""
_DEVICE = re.compile(r"(?i)(con|prn|aux|nul|com\d|lpt\d) *(\.|$)")
"""Windows takes these for devices, whatever suffix follows."""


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


def as_file_name(name: str, default: str) -> str:
    """The name without what any of the three forbids. Of a long one the end is kept, which has the suffix."""
    name = re.sub(r'[\x00-\x1f<>:"/\\|?*]+', "-", name)
    name = name.encode(errors="replace")[-_MAX_BYTES:].decode(errors="ignore").strip(" .")
    return f"_{name}" if _DEVICE.match(name) else name or default


def member_path(member: zipfile.ZipInfo) -> str:
    """Windows may write backslashes in a zip, and macOS writes UTF-8 without saying so."""
    name = member.filename
    if not member.flag_bits & _IS_UTF_8:
        with suppress(UnicodeError):
            name = name.encode("cp437").decode()
    return name.replace("\\", "/")
