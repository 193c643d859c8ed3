"""The file of a saved study: a zip of `study.json`, tables as Parquet, arrays as NumPy files, and models.

docs/storage.md describes the format. A change to it needs a new `FORMAT` and a step in `migrations.py`.
"""

import json
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pyarrow import ArrowException

from datablame.data.io.source import Source
from datablame.errors import Error, StorageError, TooLargeError, first_line
from datablame.store import migrations
from datablame.store.archived_sources import json_default, read_source, write_source
from datablame.store.atomic_files import atomic_write

FORMAT = 2
SUFFIX = ".datablame"
MAX_UNPACKED_BYTES = 16_000_000_000


@dataclass(frozen=True)
class Archive:
    settings: dict[str, Any]
    sources: dict[str, Source]
    files: dict[str, bytes]
    """Models and whatever else the layers above serialise themselves, by file name."""


def write(path: Path, archive: Archive) -> None:
    try:
        with atomic_write(path) as stream, zipfile.ZipFile(stream, "w") as bundle:
            sources = {name: write_source(bundle, name, source) for name, source in archive.sources.items()}
            for name, content in archive.files.items():
                method = zipfile.ZIP_STORED if name.endswith(".zip") else zipfile.ZIP_DEFLATED
                bundle.writestr(f"files/{name}", content, method, compresslevel=1)
            manifest = {"format": FORMAT, "settings": archive.settings, "sources": sources}
            bundle.writestr("study.json", json.dumps(manifest, indent=1, default=json_default))
    except (ArrowException, TypeError, ValueError) as error:
        raise StorageError(f"A column cannot be saved ({first_line(error)}); convert it to text or numbers.") from error
    except OSError as error:
        raise StorageError(
            f"The study could not be saved to {path} ({error.strerror}); free some space or choose another place."
        ) from error


def read(path: Path, stays: bool = False) -> Archive:
    """If the file `stays` where it is, the original data files are left in it until they are needed."""
    if not path.is_file():
        raise StorageError(f"There is no saved study at {path}; check the path.")
    try:
        with zipfile.ZipFile(path) as bundle:
            if sum(member.file_size for member in bundle.infolist()) > MAX_UNPACKED_BYTES:
                raise TooLargeError(f"{path.name} unpacks to over {MAX_UNPACKED_BYTES / 1e9:.0f} GB; use less data.")
            manifest = json.loads(bundle.read("study.json"))
            if manifest["format"] > FORMAT:
                raise StorageError(f"{path.name} was saved by a newer datablame; upgrade to open it.")
            manifest = migrations.current_manifest(manifest)
            sources = {
                name: read_source(bundle, name, description, stays=stays)
                for name, description in manifest["sources"].items()
            }
            members = [member for member in bundle.namelist() if member.startswith("files/")]
            files = {member.removeprefix("files/"): bundle.read(member) for member in members}
            return Archive(manifest["settings"], sources, files)
    except Error:
        raise
    except Exception as error:  # Zip, JSON, Parquet and NumPy each fail in their own way.
        raise StorageError(
            f"{path.name} is not a saved study, or is damaged ({first_line(error)}); use another copy."
        ) from error


def peek(path: Path) -> dict[str, Any]:
    """A study's settings alone, or none if it cannot be read."""
    try:
        with zipfile.ZipFile(path) as bundle:
            return dict(json.loads(bundle.read("study.json"))["settings"])
    except (OSError, KeyError, ValueError, zipfile.BadZipFile):
        return {}


def member_names(path: Path) -> list[str]:
    with zipfile.ZipFile(path) as bundle:
        return bundle.namelist()
