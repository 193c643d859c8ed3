"""The rows to drop and the labels to change."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from datablame.data.rows import Positions
from datablame.errors import DataError


@dataclass(frozen=True)
class Edits:
    """Rows are named by their position in the source."""

    column: Hashable
    drop: frozenset[int]
    relabel: Mapping[int, Any]
    donors: Mapping[int, int]
    """For a relabelled row, one that has its new class already, and so shows how the file spells it."""

    def kept_positions(self, row_count: int) -> Positions:
        return np.flatnonzero(~np.isin(np.arange(row_count), list(self.drop)))

    def new_cells(self, cells: Sequence[Any] | Mapping[int, Any]) -> dict[int, Any]:
        """The new label of each relabelled row, spelled as in the label column's `cells` where a donor shows how."""
        return {row: cells[self.donors[row]] if row in self.donors else label for row, label in self.relabel.items()}

    def relabelled(self, cells: Sequence[Any]) -> list[Any]:
        """The whole label column with the new labels. Dropped rows are still in it."""
        new_cells = self.new_cells(cells)
        return [new_cells.get(row, cell) for row, cell in enumerate(cells)]

    @property
    def rows_to_read(self) -> list[int]:
        """The relabelled rows and their donors."""
        return [*self.relabel, *self.donors.values()]

    def has_fractional_labels(self) -> bool:
        """Whether a column of integers has to become one of floats."""
        return any(label % 1 for label in self.relabel.values())


def record_numbers(is_row: Sequence[bool], row_count: int) -> list[int]:
    """Where each of the source's rows lies among a file's records, which include titles and blank lines."""
    numbers: list[int] = np.flatnonzero(is_row).tolist()
    if len(numbers) != row_count:
        raise DataError(
            "The file's rows cannot be told apart safely; save it again as plain CSV, or use the log of changes."
        )
    return numbers
