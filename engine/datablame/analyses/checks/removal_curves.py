"""The real change in loss as the top rows of a ranking are removed, beside removing rows at random."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from datablame.estimators.declaration import Problem
from datablame.estimators.shared import retraining
from datablame.models.capabilities import REFIT
from datablame.numerics.arrays import Array

SHARES = (0.01, 0.02, 0.05, 0.1)
"""Small, since scores describe the model with all its rows."""
_RANDOM_DRAWS = 5
"""Each costs a fit at every share."""


@dataclass(frozen=True, eq=False)
class RemovalCurves:
    table: pd.DataFrame
    """By rows removed: `helpful`, `harmful`, `random`, `random_low` and `random_high`."""
    seed_noise: float
    """How far another seed alone moves that loss."""

    @property
    def plainly_beats_random(self) -> bool:
        table = self.table
        random_range = table["random_high"] - table["random_low"]
        return len(table) > 2 and bool((table["helpful"] > table["random_high"] + 2 * random_range).all())


def measure(problem: Problem, scores: Array, *, self_influence: bool) -> RemovalCurves:
    """`scores` has one for each training row. With `self_influence`, the loss is that of the removed rows."""
    count, random = len(scores), np.random.default_rng(problem.seed)
    sizes = np.unique(np.ceil(np.array(SHARES) * count).astype(np.intp))
    rank, all_rows = np.argsort(np.argsort(-scores, kind="stable")), np.ones((1, count), bool)

    def kept_by(rankings: list[Array]) -> Array:
        return np.concatenate([ranking >= sizes[:, None] for ranking in rankings])

    def mean_loss(losses: Array, kept: Array) -> Array:
        if self_influence:
            return np.asarray((losses[:, :count] * ~kept).sum(axis=1) / (~kept).sum(axis=1))
        return np.asarray(losses[:, -len(problem.data.targets) :][:, problem.positions] @ problem.shares)

    kept_at_random = kept_by([random.permutation(count) for _ in range(_RANDOM_DRAWS)])
    kept_by_rank = kept_by([rank, count - 1 - rank])
    random_losses = retraining.on_masks(problem, np.r_[all_rows, kept_at_random], "Retraining without random rows")
    ranked_losses = retraining.on_masks(problem, kept_by_rank, "Retraining without the top rows")
    changes = np.r_[ranked_losses, random_losses[1:]] - random_losses[0]
    helpful, harmful, *at_random = mean_loss(changes, np.r_[kept_by_rank, kept_at_random]).reshape(-1, len(sizes))
    draws = pd.DataFrame(at_random)
    columns = {
        "helpful": helpful,
        "harmful": harmful,
        "random": draws.mean().array,
        "random_low": draws.min().array,
        "random_high": draws.max().array,
    }
    seed_noise = 0.0
    if problem.model.get(REFIT).is_noisy:
        reseeded = retraining.reseeded(problem, all_rows[0]).losses
        seed_noise = float(mean_loss(reseeded, np.tile(kept_by_rank[0], (len(reseeded), 1))).std(ddof=1))
    return RemovalCurves(pd.DataFrame(columns, pd.Index(sizes, name="removed")), seed_noise)
