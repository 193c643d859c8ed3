"""How a link names rows: one by its id, and a set of them briefly."""

import os
import re
import zlib
from collections.abc import Hashable, Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from datablame.numerics.arrays import Array
from datablame.store.atomic_files import atomic_write
from datablame.store.digest import digest

_MAX_LISTED = 60
"""So that a link stays a few hundred characters long."""
_MAX_KEPT = 1000
"""Sets on disk: more than a browser's history holds of one study."""
_LISTED = re.compile(r"[0-9]{1,9}(-[0-9]{1,9})*")
_NAMED = re.compile(r"set[0-9a-f]{16}")
_STEP = np.dtype("<i4")


class NamedRows:
    """From positions to the user's ids, as plain Python values, and back from a link."""

    def __init__(self, ids: pd.Index) -> None:
        self._ids = ids

    def id_at(self, position: int) -> Hashable:
        return self.ids_at(np.array([position]))[0]

    def ids_at(self, positions: Array) -> list[Hashable]:
        return list(self._ids[positions].tolist())

    def position_of(self, id_text: str | None) -> int | None:
        """None if no row's id is spelled so."""
        matches = [] if id_text is None else np.flatnonzero(self._id_texts == id_text).tolist()
        return next(iter(matches), None)

    @cached_property
    def _id_texts(self) -> Array:
        return np.array([str(row_id) for row_id in self._ids.tolist()], dtype=object)


class RowSets:
    """A few positions are listed, as in `3-17-20`. Many are kept in a folder beside the study, under their digest.

    A file holds the steps from one position to the next, compressed. Those that were used longest ago make room.
    """

    def __init__(self, folder: Path, row_count: int) -> None:
        self._folder = folder
        self._row_count = row_count

    def spelling(self, positions: Iterable[int]) -> str | None:
        """None for no rows."""
        distinct = list(dict.fromkeys(map(int, positions)))
        if len(distinct) <= _MAX_LISTED:
            return "-".join(map(str, distinct)) or None
        steps = np.diff(distinct, prepend=0).astype(_STEP).tobytes()
        name = f"set{digest(steps)[:16]}"
        if self.positions(name) is None:
            with suppress(OSError):  # On a full disk, the page says that the link's rows are not known.
                with atomic_write(self._folder / name, durable=False) as stream:
                    stream.write(zlib.compress(steps))
                for unused in sorted(self._folder.glob("set*"), key=os.path.getmtime)[:-_MAX_KEPT]:
                    unused.unlink()
        return name

    def positions(self, spelling: str | None) -> list[int] | None:
        """None if the spelling names no rows of this study."""
        if spelling is None:
            return []
        positions: list[int] = []
        if _LISTED.fullmatch(spelling):
            positions = list(dict.fromkeys(map(int, spelling.split("-"))))
        elif _NAMED.fullmatch(spelling):
            with suppress(OSError, zlib.error):
                steps = zlib.decompress((self._folder / spelling).read_bytes())
                positions = np.frombuffer(steps, _STEP).cumsum().tolist()
                os.utime(self._folder / spelling)
        return positions if positions and max(positions) < self._row_count else None
