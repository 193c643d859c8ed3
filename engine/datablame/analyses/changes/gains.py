"""Whether a change to the training data really helped: a paired comparison of test losses, with an interval."""

from dataclasses import dataclass

import numpy as np
from scipy import stats

from datablame.data import splits
from datablame.data.rows import Rows
from datablame.numerics.arrays import Array

LEAST_ROWS = 5


@dataclass(frozen=True)
class Gain:
    """The fall in the mean loss of some test rows. `low` and `high` bound it with 95% confidence."""

    loss: str
    before: float
    after: float
    low: float
    high: float
    rows: int
    optimistic: bool
    """Whether these rows may have helped to choose the change, so that it would seem to help even if it did not."""
    accuracy_before: float | None = None
    accuracy_after: float | None = None

    @property
    def verdict(self) -> str:
        if self.low > 0:
            return "optimistic" if self.optimistic else "better"
        return "worse" if self.high < 0 else "no clear change"

    def __str__(self) -> str:
        opening = {
            "better": "The gain is real",
            "worse": "The model got worse",
            "no clear change": "No clear change",
            "optimistic": "It looks better, but that is optimistic",
        }[self.verdict]
        rows = "rows that may have helped to choose the change" if self.optimistic else "test rows that no ranking saw"
        accuracy = (
            ""
            if self.accuracy_before is None
            else f", and accuracy from {self.accuracy_before:.1%} to {self.accuracy_after:.1%}"
        )
        return (
            f"{opening}: on {self.rows:,} {rows}, {self.loss} goes from {self.before:.4g} to {self.after:.4g} "
            f"(95% interval of the gain: {self.low:.2g} to {self.high:.2g}){accuracy}."
        )


def compare(loss: str, rows: Rows, losses: Array, predicted: Array, optimistic: bool) -> Gain:
    """`losses` and `predicted` are (before and after, seeds, rows). Rows of one group count as one draw."""
    weights = rows.weights + (not rows.weights.any())
    shares = weights / weights.sum()
    falls = (losses[0] - losses[1]).mean(axis=0)
    gain, by_seed = float(shares @ falls), (losses[0] - losses[1]) @ shares
    draws = np.bincount(splits.units(rows), shares * (falls - gain))
    margin = np.inf
    if len(draws) > 1:
        margin = stats.t.ppf(0.975, len(draws) - 1) * np.sqrt(draws @ draws * len(draws) / (len(draws) - 1))
    if len(by_seed) > 1:
        margin = np.hypot(margin, stats.t.ppf(0.975, len(by_seed) - 1) * stats.sem(by_seed))
    margin = float(margin) + 1e-9 * float(np.abs(losses).mean())
    right = ((predicted == rows.labels).mean(axis=1) @ shares).tolist() if rows.labels.dtype.kind == "i" else ()
    before, after = (losses.mean(axis=1) @ shares).tolist()
    return Gain(loss, before, after, gain - margin, gain + margin, len(rows), optimistic, *right)
