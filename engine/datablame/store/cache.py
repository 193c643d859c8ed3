"""Results on disk, named by the digest of everything that they depend on.

An entry is an `.npz` file of plain arrays, so reading one runs no code, and the zip's checksums expose a
damaged one. The cache only ever saves time: an entry that cannot be read or written is computed again.

The folder is listed only when it is full. Until then a tally file grows by one byte for each block written, which
any number of processes can do at once without a lock.
"""

import math
import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from datablame.data.io.npz import write_arrays
from datablame.errors import StorageError
from datablame.store.atomic_files import atomic_write, remove_partial_files, when_free
from datablame.store.digest import code_version, digest
from datablame.store.folders import cache_folder, limit_in_bytes

Entry = dict[str, NDArray[Any]]

DEFAULT_LIMIT_MB = 4000
"""Room for the gradient indexes of a few networks, and little of a laptop's disk."""
_OUTLINE = "names and sizes of the rest"
"""A checksum covers an array only if it is read, and to its end."""
_BLOCK_BYTES = 4096
"""What a file takes on disk is a multiple of this."""
_SHARE_AFTER_TRIMMING = 0.9
"""How much of its limit a full cache is trimmed to, which leaves room for many writes."""


@dataclass(frozen=True)
class Cache:
    """The entries that depend on one `scope`, such as a study's data and model."""

    scope: str

    def within(self, *key: object) -> "Cache":
        """The cache of a narrower scope, whose entries also depend on `key`."""
        return Cache(digest(self.scope, key))

    def remember(self, key: object, compute: Callable[[], Mapping[str, Any]]) -> Entry:
        """The stored entry, which is computed and stored first if there is none."""
        path = self._path(key)  # A key may hold a whole table, so its digest is taken once.
        entry = self._read(path)
        return self._write(path, compute()) if entry is None else entry

    def has(self, key: object) -> bool:
        return self._path(key).is_file()

    def get(self, key: object) -> Entry | None:
        return self._read(self._path(key))

    def put(self, key: object, values: Mapping[str, Any]) -> Entry:
        return self._write(self._path(key), values)

    def _read(self, path: Path) -> Entry | None:
        try:
            with path.open("rb") as stream, np.load(stream, allow_pickle=False) as stored:
                entry = {name: stored[name] for name in stored.files}
        except Exception:  # Absent, or damaged in any of the ways that a zip of arrays can be.
            return None
        if str(entry.pop(_OUTLINE, None)) != _outline(entry):
            return None
        with suppress(OSError):
            os.utime(path)  # The least recently used entries go first.
        return entry

    def _write(self, path: Path, values: Mapping[str, Any]) -> Entry:
        entry = {name: np.asarray(value) for name, value in values.items() if value is not None}
        size = sum(array.nbytes for array in entry.values())
        if size <= limit() / 2:
            with suppress(OSError):
                with atomic_write(path, durable=False) as stream:
                    write_arrays(stream, {**entry, _OUTLINE: _outline(entry)})
                    written = stream.tell()
                _add_to_tally(written)
        return entry

    def _path(self, key: object) -> Path:
        return cache_folder() / f"{digest(code_version(), self.scope, key)}.npz"


def _outline(entry: Entry) -> str:
    return str({name: array.nbytes for name, array in entry.items()})


def limit() -> float:
    return limit_in_bytes("DATABLAME_CACHE_MB", DEFAULT_LIMIT_MB)


def size() -> int:
    return sum(path.stat().st_size for path in cache_folder().glob("*.npz"))


def clear() -> None:
    try:
        for path in (*cache_folder().glob("*.npz"), _tally_path()):
            when_free(partial(path.unlink, missing_ok=True))
    except OSError as error:
        raise StorageError(f"{error.filename} could not be deleted ({error.strerror}); try again later.") from error


def _tally_path() -> Path:
    return cache_folder() / "tally"


def _blocks(size: int) -> int:
    return math.ceil(size / _BLOCK_BYTES)


def _add_to_tally(written: int) -> None:
    """Add an entry's bytes to the tally, and trim a cache that is full or has no tally yet."""
    with _tally_path().open("ab") as tally:
        is_new = tally.tell() == 0
        tally.write(bytes(_blocks(written)))
        is_full = tally.tell() * _BLOCK_BYTES > limit()
    if is_new or is_full:
        _trim(_SHARE_AFTER_TRIMMING * limit())


def _trim(max_bytes: float) -> None:
    """Remove the least recently used entries beyond `most` bytes, and set the tally to what is left."""
    entries = []
    for path in cache_folder().glob("*.npz"):
        with suppress(FileNotFoundError):  # Another process may be trimming too.
            status = path.stat()
            entries.append((status.st_mtime, _blocks(status.st_size), path))
    remove_partial_files(cache_folder())
    total_blocks = sum(blocks for _, blocks, _ in entries)
    for _, blocks, path in sorted(entries):
        if total_blocks * _BLOCK_BYTES <= max_bytes:
            break
        with suppress(PermissionError):  # Windows keeps an entry that another process is reading.
            path.unlink(missing_ok=True)
            total_blocks -= blocks
    _tally_path().write_bytes(bytes(total_blocks))
