"""Some cells of one column that are not what they seem."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, get_args

import numpy as np

from datablame.analyses.columns.cells import Column, spelled
from datablame.errors import listing
from datablame.numerics.arrays import Array

Kind = Literal["code", "text", "units", "gaps", "absurd", "cap", "floor"]


@dataclass(frozen=True, eq=False)
class Oddity:
    kind: Kind
    column: Hashable
    cells: Array
    """Positions among the column's cells."""
    values: Sequence[Any] = ()
    """The odd values as they are written, where there are few."""
    detail: str = ""
    """The evidence, as a clause."""
    is_strong: bool = True
    """False where it may well be as it should."""

    @classmethod
    def of(cls, kind: Kind, column: Column, is_odd: Array, detail: str = "") -> "Oddity":
        written = column.written[is_odd].value_counts()
        values = [
            int(one) if isinstance(one, float) and one.is_integer() else one for one in written.index[written > 0]
        ]
        return cls(kind, column.name, np.flatnonzero(is_odd), values, detail)

    @property
    def rank(self) -> int:
        return get_args(Kind).index(self.kind)

    @property
    def is_no_value(self) -> bool:
        """Whether the cells are better empty."""
        return self.kind in ("code", "text", "absurd") and self.is_strong and bool(self.values)

    @property
    def spelled(self) -> str:
        return listing(self.values, 3) if self.kind == "text" else spelled(self.values)

    @property
    def phrase(self) -> str:
        """A few words for a table."""
        return {
            "code": f"{self.spelled} looks like a code for missing",
            "text": "numbers are written as text",
            "units": "two units seem mixed",
            "gaps": "its gaps tell the label",
            "cap": f"capped at {self.spelled}",
            "floor": f"floored at {self.spelled}",
            "absurd": f"{self.spelled} is far from every other value",
        }[self.kind]
