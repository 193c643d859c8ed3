"""Whether a change to the training data really helped: a paired comparison of test losses, with an interval."""

from dataclasses import dataclass

import numpy as np
from scipy import stats

from datablame.analyses.changes.refits import Refitted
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
        accuracy = ""
        if self.accuracy_before is not None:
            accuracy = f", and accuracy from {self.accuracy_before:.1%} to {self.accuracy_after:.1%}"
        return (
            f"{opening}: on {self.rows:,} {rows}, {self.loss} goes from {self.before:.4g} to {self.after:.4g} "
            f"(95% interval of the gain: {self.low:.2g} to {self.high:.2g}){accuracy}."
        )


def measure(targets: Rows, before: Refitted, after: Refitted, *, unseen: Array, loss_name: str) -> Gain:
    """On the targets at the positions `unseen` or, if those are too few, on all of them and optimistic."""
    optimistic = len(unseen) < LEAST_ROWS
    positions = np.arange(len(targets)) if optimistic else unseen
    rows = targets.take(positions)
    losses_before, losses_after = before.losses[:, positions], after.losses[:, positions]
    falls = losses_before - losses_after
    gain = float(falls.mean(axis=0) @ rows.shares)
    rounding = 1e-9 * float(np.abs([losses_before, losses_after]).mean())
    margin = _margin(falls, rows) + rounding
    return Gain(
        loss=loss_name,
        before=float(losses_before.mean(axis=0) @ rows.shares),
        after=float(losses_after.mean(axis=0) @ rows.shares),
        low=gain - margin,
        high=gain + margin,
        rows=len(rows),
        optimistic=optimistic,
        accuracy_before=rows.target_type.accuracy(rows.labels, before.predicted[:, positions], rows.shares),
        accuracy_after=rows.target_type.accuracy(rows.labels, after.predicted[:, positions], rows.shares),
    )


def _margin(falls: Array, rows: Rows) -> float:
    """Half the 95% interval of the mean of `falls` (seeds, rows). The rows of one group count as one draw."""
    by_row, by_seed = falls.mean(axis=0), falls @ rows.shares
    deviations = np.bincount(splits.units(rows), rows.shares * (by_row - by_row @ rows.shares))
    draws = len(deviations)
    if draws < 2:
        return np.inf
    margin = stats.t.ppf(0.975, draws - 1) * np.sqrt(deviations @ deviations * draws / (draws - 1))
    if len(by_seed) > 1:
        margin = np.hypot(margin, stats.t.ppf(0.975, len(by_seed) - 1) * stats.sem(by_seed))
    return float(margin)
