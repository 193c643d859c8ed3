"""The file that the rows came in, kept so that corrections can be written into a faithful copy of it."""

import hashlib
import io
import shutil
import tempfile
import threading
import weakref
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

from datablame.data.io.read_options import Reading
from datablame.errors import StorageError


@dataclass(frozen=True)
class OriginalFile:
    checksum: str
    copy_to: Callable[[IO[bytes]], None] = field(compare=False)
    reading: Reading

    def stream(self) -> io.BytesIO:
        content = io.BytesIO()
        self.copy_to(content)
        content.seek(0)
        return content

    def is_at(self, path: Path) -> bool:
        """Whether the file at `path` has this very content."""
        try:
            with path.open("rb") as stream:
                return _checksum(stream) == self.checksum
        except OSError:
            return False


def snapshot(source: IO[bytes], reading: Reading) -> OriginalFile:
    """A private copy in a nameless file, which takes no memory and goes when the process does."""
    copy = tempfile.TemporaryFile()  # noqa: SIM115
    lock = threading.Lock()
    try:
        shutil.copyfileobj(source, copy)
        copy.seek(0)
    except OSError as error:
        raise StorageError(f"The data could not be copied ({error.strerror}); free some disk space.") from error

    def copy_to(target: IO[bytes]) -> None:
        with lock:
            copy.seek(0)
            shutil.copyfileobj(copy, target)

    weakref.finalize(copy_to, copy.close)
    return OriginalFile(_checksum(copy), copy_to, reading)


def _checksum(stream: Any) -> str:
    return hashlib.file_digest(stream, "sha256").hexdigest()[:32]
