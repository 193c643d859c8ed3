"""Writing a file so that it appears whole or not at all, and sharing files with other processes."""

import os
import platform
import re
import secrets
import shutil
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, TypeVar

import psutil

Result = TypeVar("Result")

_ABANDONED_SECONDS = 3600
_PAUSES = (0.01, 0.02, 0.05, 0.1, 0.2, 0.4, 0.8)
_MACHINE = f"{zlib.crc32(platform.node().encode()):08x}"


def remove_partial_files(folder: Path) -> None:
    """Remove what writers that were killed have left."""
    for partial in folder.glob(".partial-*"):
        with suppress(OSError):
            if not _is_abandoned(partial):
                continue
            if partial.is_dir():  # An earlier release wrote folders.
                shutil.rmtree(partial)
            else:
                partial.unlink()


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
    # Not through `tempfile`, whose files are private to their owner and stay so when they are moved.
    partial = path.with_name(f".partial-{_MACHINE}-{os.getpid()}-{secrets.token_hex(6)}")
    try:
        with partial.open("xb") as stream:
            yield stream
            if durable:
                stream.flush()
                os.fsync(stream.fileno())
        when_free(lambda: partial.replace(path))
    except BaseException:
        with suppress(OSError):
            partial.unlink()
        raise


def when_free(action: Callable[[], Result]) -> Result:
    """Replace, delete or read a file that another process may hold for a moment.

    Windows refuses to replace or delete a file that anyone has open, and to open one that is being replaced.
    """
    for pause in _PAUSES:
        with suppress(PermissionError):
            return action()
        time.sleep(pause)
    try:
        return action()
    except PermissionError as error:
        raise PermissionError(error.errno, "it is open in another program, or protected", error.filename) from error
