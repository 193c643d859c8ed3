"""Scores against real retraining.

The correlation is the linear datamodeling score of Park and others (2023): for each target, Spearman's between the
removed rows' summed scores and the retrained loss, over random halves; then the mean. Its interval is a bootstrap over
the halves. Chance is what the same scores get once they are shuffled among the rows.
"""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from datablame.data.row_sources import spread_positions
from datablame.errors import UnavailableError
from datablame.estimators import downsampling
from datablame.estimators.declaration import Problem
from datablame.estimators.shared import retraining
from datablame.models.capabilities import REFIT
from datablame.numerics.arrays import Array, blocks
from datablame.remarks import Remark

if TYPE_CHECKING:
    from datablame.plots.style import Figure

HOLDS_FROM = 0.4
"""A convention for "holds". `benchmarks.faithfulness` shows what each method reaches."""
TOO_FEW_ROWS, TOO_FEW_MODELS = UNDECIDED = ("too few rows to tell", "too few models to tell")
_BEYOND_CHANCE = 3.5
"""In standard deviations of the shuffled scores' correlation."""
_BEYOND_CHANCE_WITH_REMOVAL = 1.6
"""Few halves cannot show a modest correlation, but removing the top rows can settle it."""
_SHUFFLES = 100
"""Enough to give chance's standard deviation to about 7%."""
_MANY_ROWS = 2000
"""Among more, shuffling the halves comes to the same as shuffling the rows, for far less."""
_RESAMPLES = 200
"""Enough to leave five beyond each end of a 95% interval."""


@dataclass(frozen=True, repr=False, eq=False)
class Verification:
    """How well scores predict real retraining, from `Study.verify`. Print it for a sentence.

    Attributes:
        correlation: The rank correlation between what the scores predict and what retraining on random halves of the
            rows gives, averaged over the targets. It is also known as the linear datamodeling score.
        low: The low end of its 95% interval.
        high: The high end of that interval.
        verdict: "holds", "weak", "no better than random", "too few rows to tell" or "too few models to tell".
        models: How many models were retrained.
        removal: A DataFrame by the number of rows removed, with the real change in loss without the most `helpful`, the
            most `harmful`, and `random` rows. `random_low` and `random_high` are the extremes of five draws.
        seed_noise: How far another seed alone moves that loss.
        warnings: Reasons to doubt the result, as sentences.
        of_self_influence: Whether the scores were a `SelfInfluence`. The loss is then that of the removed rows.
        metric_change: What `removal` holds if that is not the change in loss, such as "fall in the ROC AUC".
    """

    correlation: float
    low: float
    high: float
    verdict: str
    models: int
    removal: pd.DataFrame | None = None
    seed_noise: float = 0.0
    warnings: list[Remark] = field(default_factory=list)
    of_self_influence: bool = False
    metric_change: str | None = None
    _positive_harms: bool = False
    _loss: str = "loss"

    def plot(self) -> "Figure":
        """Draw `removal`: what happens as the top rows go, beside what happens as random ones do.

        Returns:
            A Plotly figure.

        Raises:
            UnavailableError: `removal` is None.
        """
        from datablame.plots import checks

        if self.removal is None:
            raise UnavailableError("This check removed no top rows, so there is nothing to plot.")
        return checks.removal(
            self.removal,
            seed_noise=self.seed_noise,
            self_influence=self.of_self_influence,
            metric=self.metric_change,
            loss=self._loss,
            positive_harms=self._positive_harms,
        )

    def __repr__(self) -> str:
        if self.verdict in UNDECIDED:
            return (
                f"There are {self.verdict}: the rank correlation with {self.models:,} real retrainings is "
                f"{self.correlation:.2f}, and shuffled scores can come close to that here."
            )
        opening = "The ranking holds" if self.verdict == "holds" else f"The ranking is {self.verdict}"
        return (
            f"{opening}: its rank correlation with {self.models:,} real retrainings is {self.correlation:.2f} (95% "
            f"interval {self.low:.2f} to {self.high:.2f})."
        )


def stream_for(methods: Collection[str]) -> int:
    """Which series of halves to use. Downsampling must not be judged by the very models that it was computed from."""
    return int(downsampling.ESTIMATOR.name in methods)


def of_targets(
    problem: Problem, values: Array, *, models: int | None = None, stream: int, with_removal: bool = True
) -> Verification:
    """`values` are (targets, rows), or (1, rows) for a joint problem."""
    refits = retraining.subsets(problem, 0.5, models or usual_models(problem), stream=stream, whole_groups=True)
    values, real = np.nan_to_num(values), rankdata(refits.on_targets(problem), axis=1)
    predicted, random = _ranked_sums(values, refits.kept), np.random.default_rng(problem.seed)

    def shuffled_correlation() -> float:
        if values.shape[1] > _MANY_ROWS:
            return float(_correlations(predicted[:, random.permutation(real.shape[1])], real)[0])
        some = spread_positions(len(values), 30)
        shuffled = values[some][:, random.permutation(values.shape[1])]
        return float(_correlations(_ranked_sums(shuffled, refits.kept), real[some])[0])

    chance = float(np.std([shuffled_correlation() for _ in range(_SHUFFLES)]))
    mean = values[0] if problem.joint else problem.shares @ values
    curves = _removal_curves(problem, mean, self_influence=False) if with_removal else None
    # The number of models alone gives chance a variance of 1 / models.
    too_few = TOO_FEW_ROWS if chance**2 > 1.5 / len(refits.kept) else TOO_FEW_MODELS
    return _verdict(predicted, real, refits, chance=chance, curves=curves, undecided=too_few)


def of_self_influence(problem: Problem, values: Array, *, models: int | None = None, stream: int) -> Verification:
    """Over the rows, against how much worse each is predicted by the halves that lack it."""
    refits = retraining.subsets(problem, 0.5, models or usual_models(problem), stream=stream)
    values, own_losses = np.nan_to_num(values), refits.losses[:, : len(values)].T.astype(float)
    memorization = np.nan_to_num(downsampling.contrast(own_losses, refits, diagonal=True).values)
    some = slice(None, None, len(values) // 20_000 + 1)
    predicted, real = rankdata(values[some])[None], rankdata(memorization[some])[None]
    curves = _removal_curves(problem, values, self_influence=True)
    return _verdict(predicted, real, refits, chance=real.size**-0.5, curves=curves, undecided=TOO_FEW_ROWS)


def usual_models(problem: Problem) -> int:
    return retraining.usual_count(problem, least=50, most=200, up_to_rows=5000)


def _ranked_sums(values: Array, kept: Array) -> Array:
    """For each target, the ranks over the halves of the removed rows' summed scores: (targets, halves)."""
    sums = sum(values[:, rows] @ ~kept[:, rows].T for rows in blocks(values.shape[1], len(kept)))
    return np.asarray(rankdata(sums, axis=1))


def _verdict(
    predicted: Array,
    real: Array,
    refits: retraining.SubsetModels,
    *,
    chance: float,
    curves: "RemovalCurves | None",
    undecided: str,
) -> Verification:
    """`chance` is the standard deviation of the correlation of shuffled scores."""
    count, correlation = real.shape[1], float(_correlations(predicted, real)[0])
    resampled = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), _RESAMPLES)
    low, high = np.quantile(_correlations(predicted, real, resampled), [0.025, 0.975]).tolist()
    bar = _BEYOND_CHANCE_WITH_REMOVAL if curves is not None and curves.plainly_beats_random else _BEYOND_CHANCE
    if correlation > bar * chance + 1e-9:
        verdict = "holds" if correlation >= HOLDS_FROM and low > 0 else "weak"
    else:
        verdict = undecided if correlation >= HOLDS_FROM else "no better than random"
    return Verification(
        correlation=correlation,
        low=low,
        high=high,
        verdict=verdict,
        models=len(refits.kept),
        removal=None if curves is None else curves.table,
        seed_noise=0.0 if curves is None else curves.seed_noise,
        warnings=refits.warnings,
    )


def _correlations(first: Array, second: Array, counts: Array | None = None) -> Array:
    """The rows' mean Pearson correlation under each weighting of the columns. A constant row counts as 0."""
    if counts is None:
        counts = np.ones((1, first.shape[1]))
    shares = counts.T / first.shape[1]
    first_mean, second_mean = first @ shares, second @ shares
    covariance = (first * second) @ shares - first_mean * second_mean
    variances = np.maximum(first**2 @ shares - first_mean**2, 0) * np.maximum(second**2 @ shares - second_mean**2, 0)
    return np.asarray((covariance / np.sqrt(np.where(variances > 1e-6, variances, np.inf))).mean(axis=0))


# The real change in loss as the top rows of a ranking are removed, beside removing rows at random.


_REMOVED_SHARES = (0.01, 0.02, 0.05, 0.1)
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


def _removal_curves(problem: Problem, scores: Array, *, self_influence: bool) -> RemovalCurves:
    """`scores` has one for each training row. With `self_influence`, the loss is that of the removed rows."""
    count, random = len(scores), np.random.default_rng(problem.seed)
    sizes = np.unique(np.ceil(np.array(_REMOVED_SHARES) * count).astype(np.intp))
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
