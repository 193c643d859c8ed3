"""Where things are kept, and how they get there whole."""

import os
import platform
import re
import tempfile
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

import platformdirs
import psutil

from datablame.errors import OptionError

_ABANDONED_SECONDS = 3600
_CONTENT = "content"
_MACHINE = f"{zlib.crc32(platform.node().encode()):08x}"


def cache_folder() -> Path:
    return _folder("cache", platformdirs.user_cache_path("datablame") / "results")


def jobs_folder() -> Path:
    return _folder("jobs", platformdirs.user_cache_path("datablame") / "jobs")


def studies_folder() -> Path:
    return _folder("studies", platformdirs.user_data_path("datablame") / "studies")


def _folder(name: str, standard: Path) -> Path:
    home = os.environ.get("DATABLAME_HOME")
    return Path(home).expanduser().absolute() / name if home else standard


def megabytes(variable: str, default: float) -> float:
    """A size that the environment may set, in bytes."""
    given = os.environ.get(variable, default)
    try:
        return float(given) * 1e6
    except ValueError:
        raise OptionError(f"{variable} is {given!r}; set it to a number of megabytes.") from None


def sweep(folder: Path) -> None:
    """Remove what writers that were killed have left."""
    for partial in folder.glob(".partial-*"):
        with suppress(OSError):
            if _is_abandoned(partial):
                (partial / _CONTENT).unlink(missing_ok=True)
                partial.rmdir()


def _is_abandoned(partial: Path) -> bool:
    """Whether its writer has ended. Of a writer on another machine, only the time that has passed can tell."""
    writer = re.fullmatch(rf"\.partial-{_MACHINE}-(\d+)-\w+", partial.name)
    if writer is not None and not psutil.pid_exists(int(writer[1])):
        return True
    return time.time() - partial.stat().st_mtime > _ABANDONED_SECONDS


@contextmanager
def replacing(path: Path, durable: bool = True) -> Iterator[IO[bytes]]:
    """Write a file that appears whole or not at all.

    A `durable` one also survives a power cut, and first clears its folder of what killed writers have left.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    if durable:
        sweep(path.parent)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=f".partial-{_MACHINE}-{os.getpid()}-") as folder:
        partial = Path(folder) / _CONTENT
        with partial.open("wb") as stream:
            yield stream
            if durable:
                stream.flush()
                os.fsync(stream.fileno())
        partial.replace(path)
