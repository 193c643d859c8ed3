"""Writing a file so that it appears whole or not at all."""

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

import psutil

_ABANDONED_SECONDS = 3600
_CONTENT = "content"
_MACHINE = f"{zlib.crc32(platform.node().encode()):08x}"


def remove_partial_files(folder: Path) -> None:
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
def atomic_write(path: Path, durable: bool = True) -> Iterator[IO[bytes]]:
    """Write a file that appears whole or not at all.

    A `durable` one also survives a power cut, and first clears its folder of what killed writers have left.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    if durable:
        remove_partial_files(path.parent)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=f".partial-{_MACHINE}-{os.getpid()}-") as folder:
        partial = Path(folder) / _CONTENT
        with partial.open("wb") as stream:
            yield stream
            if durable:
                stream.flush()
                os.fsync(stream.fileno())
        partial.replace(path)
