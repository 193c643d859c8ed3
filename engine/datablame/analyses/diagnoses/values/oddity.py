"""Some cells of one column that are not what they seem, and what the other columns say of them."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold, cross_val_predict

from datablame.analyses.columns.cells import Cells, Column, spelled
from datablame.errors import listing
from datablame.numerics.arrays import Array

Kind = Literal["code", "text", "units", "gaps", "absurd", "cap", "floor"]
Testimony = Literal["true", "false", "unknown"]

_MOST_ROWS, _MOST_WITNESSES, _LEAST_ROWS = 5000, 200, 30
"""The first two bound the cost for each odd value. Fewer usual rows than the third teach nothing."""
_CLEARLY = 3.0
"""Standard errors."""
_LEAST_CORRELATION = 0.4
"""With less, what decides whether a row has any of a thing swamps what decides how much."""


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


@dataclass(frozen=True, eq=False)
class Witnesses:
    """Whether the rest of a row bears out an odd cell.

    A true zero sits in a row that looks like those with small values, and a code for missing in one that looks like
    any other. The same tells a second unit from a second population. So the column is predicted from the others and
    the label, by a ridge regression on ranks that is fitted on the ordinary rows alone.
    """

    cells: Cells
    doubted: Sequence[tuple[Column, Array]] = ()
    """Masks of cells that are no witnesses, since odd cells in the same rows would vouch for each other."""

    @cached_property
    def _ranks(self) -> pd.DataFrame:
        """Standardised, for evenly spread labelled rows."""
        rows = np.arange(0, self.cells.labelled_count, self.cells.labelled_count // _MOST_ROWS + 1)
        label, numbers = self.cells.label, [one for one in self.cells.features if one.is_ordered][:_MOST_WITNESSES]
        ranks = {id(one): one.values.iloc[rows].rank() for one in (*numbers, label) if one.is_ordered}
        for column, is_doubted in self.doubted:
            if id(column) in ranks:
                ranks[id(column)] = ranks[id(column)].mask(is_doubted[rows]).rank()
        if not label.is_ordered:
            classes = label.values.iloc[rows]
            ranks |= {-number: classes == name for number, name in enumerate(classes.value_counts().index[:20])}
        table = pd.DataFrame(ranks, dtype=float)
        return ((table - table.mean()) / table.std()).fillna(0.0)

    def on(self, column: Column, is_odd: Array) -> Testimony:
        """For cells that all lie on one side of the column's others."""
        others = self._ranks.drop(columns=[id(column)], errors="ignore")
        values, odd = column.values[others.index], is_odd[others.index]
        usual = ~odd & values.notna().to_numpy()
        if others.empty or odd.sum() < 2 or usual.sum() < _LEAST_ROWS or values[usual].nunique() < 2:
            return "unknown"
        # Ranks that rise towards the odd cells.
        ranks = (values[usual] * np.sign(values[odd].mean() - values[usual].median())).rank(pct=True).to_numpy()
        features, model = others.to_numpy(), Ridge(alpha=others.shape[1])
        expected = cross_val_predict(model, features[usual], ranks, cv=KFold(5, shuffle=True, random_state=0))
        of_odd = model.fit(features[usual], ranks).predict(features[odd]).mean()
        correlation = np.corrcoef(expected, ranks)[0, 1] if expected.std() else 0.0
        # The odd rows are expected at 0 if they are like any row, and at 1 or more if they are like the last row.
        reach = max(correlation, 0.05) * expected.std() / ranks.std() / 2
        place = (of_odd - expected.mean()) / reach
        error = expected.std() * np.sqrt(1 / odd.sum() + 1 / len(ranks)) / reach
        if place > 0.5 and place > _CLEARLY * error:
            return "true"
        is_ordinary = abs(place) < 0.33 and 1 - place > _CLEARLY * error
        return "false" if is_ordinary and correlation > _LEAST_CORRELATION else "unknown"
