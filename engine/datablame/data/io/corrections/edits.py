"""The rows to drop and the labels to change."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Edits:
    """Rows are named by their position in the source."""

    column: Hashable
    drop: frozenset[int]
    relabel: Mapping[int, Any]
    donors: Mapping[int, int]
    """For a relabelled row, one that has its new class already, and so shows how the file spells it."""

    def kept(self, count: int) -> Any:
        return np.flatnonzero(~np.isin(np.arange(count), list(self.drop)))

    def applied(self, cells: list[Any], spell: Any = lambda value: value) -> dict[int, Any]:
        return {
            row: cells[self.donors[row]] if row in self.donors else spell(value) for row, value in self.relabel.items()
        }
