"""The file that the rows came in, kept so that corrections can be written into a faithful copy of it."""

import hashlib
import io
import shutil
import tempfile
import threading
import weakref
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import IO

from datablame.errors import StorageError


@dataclass(frozen=True)
class Original:
    checksum: str
    copy_to: Callable[[IO[bytes]], None] = field(compare=False)
    sheet: str | None = None

    def stream(self) -> io.BytesIO:
        content = io.BytesIO()
        self.copy_to(content)
        content.seek(0)
        return content


def snapshot(source: IO[bytes], sheet: str | None = None) -> Original:
    """A private copy in a nameless file, which takes no memory and goes when the process does."""
    held, lock = tempfile.TemporaryFile(), threading.Lock()  # noqa: SIM115
    try:
        shutil.copyfileobj(source, held)
        held.seek(0)
    except OSError as error:
        raise StorageError(f"The data could not be copied ({error.strerror}); free some disk space.") from error

    def copy_to(target: IO[bytes]) -> None:
        with lock:
            held.seek(0)
            shutil.copyfileobj(held, target)

    weakref.finalize(copy_to, held.close)
    return Original(hashlib.file_digest(held, "sha256").hexdigest()[:32], copy_to, sheet)
