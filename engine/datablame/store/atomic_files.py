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

from datablame.store.folders import is_private

Result = TypeVar("Result")

_ABANDONED_SECONDS = 3600
"""No write pauses for so long."""
_PAUSES = (0.01, 0.02, 0.05, 0.1, 0.2, 0.4, 0.8)
"""In seconds. Together they outlast a virus scanner's look at a new file."""
_MACHINE = f"{zlib.crc32(platform.node().encode()):08x}"


def remove_partial_files(folder: Path) -> None:
    """Remove what writers that were killed have left."""
    for partial in folder.glob(".partial-*"):
        with suppress(OSError):
            if _is_abandoned(partial):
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

    A `durable` one also survives a power cut, and first clears its folder of what killed writers have left. One
    that replaces a file is open to the same people as that was, and a link to it stays a link.
    """
    is_new, is_ours = not path.exists(), is_private(path)
    if not is_new and not path.is_file():  # A pipe or a device stays one.
        with path.open("wb") as stream:
            yield stream
        return
    path = Path(os.path.realpath(path))
    path.parent.mkdir(parents=True, exist_ok=True)
    if durable:
        remove_partial_files(path.parent)
    mode = 0o666 if is_new and not is_ours else 0o600
    partial = path.with_name(f".partial-{_MACHINE}-{os.getpid()}-{secrets.token_hex(6)}")
    try:
        with open(partial, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as stream:
            if not is_new and not is_ours:
                _copy_access(path, partial)
            yield stream
            if durable:
                stream.flush()
                os.fsync(stream.fileno())
        when_free(lambda: partial.replace(path))
    except BaseException:
        with suppress(OSError):
            partial.unlink()
        raise


def _copy_access(old: Path, new: Path) -> None:
    """The owner, the group, the mode and any access list. If the group cannot be kept, no group gets its rights."""
    wanted, given = old.stat(), new.stat()
    if (wanted.st_uid, wanted.st_gid) != (given.st_uid, given.st_gid):
        with suppress(OSError):
            os.chown(new, -1, wanted.st_gid)
            os.chown(new, wanted.st_uid, -1)
    with suppress(OSError):  # Some file systems have no modes.
        shutil.copystat(old, new)
        if new.stat().st_gid != wanted.st_gid:
            new.chmod(wanted.st_mode & 0o707)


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
