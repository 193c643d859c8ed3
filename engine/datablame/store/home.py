"""Where things are kept, and how they get there whole."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import platformdirs


def cache_folder() -> Path:
    return _folder("cache", platformdirs.user_cache_path("datablame") / "results")


def jobs_folder() -> Path:
    return _folder("jobs", platformdirs.user_cache_path("datablame") / "jobs")


def studies_folder() -> Path:
    return _folder("studies", platformdirs.user_data_path("datablame") / "studies")


def _folder(name: str, standard: Path) -> Path:
    home = os.environ.get("DATABLAME_HOME")
    return Path(home).expanduser().absolute() / name if home else standard


@contextmanager
def replacing(path: Path, durable: bool = True) -> Iterator[IO[bytes]]:
    """Write a file that appears whole or not at all. A `durable` one also survives a power cut."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".partial-") as folder:
        partial = Path(folder) / "content"
        with partial.open("wb") as stream:
            yield stream
            if durable:
                stream.flush()
                os.fsync(stream.fileno())
        partial.replace(path)
