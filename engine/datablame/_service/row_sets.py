"""Spelling a set of rows briefly enough for a link."""

import re
from collections.abc import Iterable

import numpy as np

from datablame.store.cache import Cache
from datablame.store.digest import digest

_MAX_LISTED = 60
_LISTED = re.compile(r"[0-9]{1,9}(-[0-9]{1,9})*")


class RowSets:
    """A few positions are listed, as in `3-17-20`. Many are kept in the cache, and named by their digest."""

    def __init__(self, study_id: str, row_count: int) -> None:
        self._cache = Cache(digest("sets of rows", study_id))
        self._row_count = row_count

    def spelling(self, positions: Iterable[int]) -> str | None:
        """None for no rows."""
        distinct = list(dict.fromkeys(map(int, positions)))
        if len(distinct) <= _MAX_LISTED:
            return "-".join(map(str, distinct)) or None
        array = np.array(distinct, np.int32)
        name = f"set{digest(array)[:16]}"
        self._cache.put(name, {"positions": array})
        return name

    def positions(self, spelling: str | None) -> list[int] | None:
        """None if the spelling names no rows of this study, or a set that has left the cache."""
        if spelling is None:
            return []
        if _LISTED.fullmatch(spelling):
            positions = list(dict.fromkeys(map(int, spelling.split("-"))))
        elif (entry := self._cache.get(spelling)) is not None:
            positions = entry["positions"].tolist()
        else:
            return None
        return positions if max(positions) < self._row_count else None
