"""Scores against real retraining.

The correlation is the linear datamodeling score of Park and others (2023): for each target, Spearman's between the
removed rows' summed scores and the retrained loss, over random halves; then the mean. Its interval is a bootstrap over
the halves. Chance is what the same scores get once they are shuffled among the rows.
"""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from datablame.estimators import downsampling, retraining
from datablame.estimators.declaration import Problem
from datablame.models.capabilities import REFIT
from datablame.numerics.arrays import Array, blocks

HOLDS_FROM = 0.4
TOO_FEW_ROWS, TOO_FEW_MODELS = UNDECIDED = ("too few rows to tell", "too few models to tell")
SHARES = (0.01, 0.02, 0.05, 0.1)
_BEYOND_CHANCE = 3.5
"""In standard deviations of the shuffled scores' correlation."""
_RANDOM_DRAWS = 5
_RESAMPLES = 200


@dataclass(frozen=True, repr=False, eq=False)
class Verification:
    correlation: float
    low: float
    high: float
    verdict: str
    """One of: holds, weak, no better than random, too few rows to tell, too few models to tell."""
    models: int
    removal: pd.DataFrame | None = None
    """By rows removed, the real change in loss: `helpful`, `harmful`, and the mean, low and high of `random` ones."""
    seed_noise: float = 0.0
    """How far another seed alone moves that loss."""
    warnings: list[str] = field(default_factory=list)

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


def usual_models(problem: Problem) -> int:
    return 200 if problem.model.get(REFIT).together > 100 and len(problem.train) <= 5000 else 50


def of_targets(problem: Problem, values: Array, models: int, stream: int, curves: bool = True) -> Verification:
    """`values` are (targets, rows), or (1, rows) for a joint problem."""
    refits = retraining.subsets(problem, 0.5, models, stream=stream, whole_groups=True)
    random = np.random.default_rng(problem.seed)
    values, real = np.nan_to_num(values), rankdata(refits.on_targets(problem), axis=1)

    def ranks(scores: Array) -> Array:
        sums = sum(scores[:, part] @ ~refits.kept[:, part].T for part in blocks(scores.shape[1], len(refits.kept)))
        return np.asarray(rankdata(sums, axis=1))

    guessed, some = ranks(values), np.unique(np.linspace(0, len(values) - 1, 30).astype(np.intp))
    if values.shape[1] <= 5000:
        chance = [
            _correlations(ranks(values[some][:, random.permutation(values.shape[1])]), real[some])[0]
            for _ in range(100)
        ]
    else:  # Among so many rows, shuffling the halves comes to the same, for far less.
        chance = [_correlations(guessed[:, random.permutation(real.shape[1])], real)[0] for _ in range(100)]
    mean = values[0] if problem.joint else problem.shares @ values
    removal, noise = _removal(problem, mean, own=False) if curves else (None, 0.0)
    return _judged(guessed, real, float(np.std(chance)), len(refits.kept), removal, noise, refits.warnings)


def of_self_influence(problem: Problem, values: Array, models: int, stream: int) -> Verification:
    """Over the rows, against how much worse each is predicted by the halves that lack it."""
    refits, values = retraining.subsets(problem, 0.5, models, stream=stream), np.nan_to_num(values)
    real = np.nan_to_num(
        downsampling.contrast(refits.losses[:, : len(values)].T.astype(float), refits, own=True).values
    )
    some = slice(None, None, len(values) // 20_000 + 1)
    guessed, real = rankdata(values[some])[None], rankdata(real[some])[None]
    return _judged(
        guessed, real, real.size**-0.5, len(refits.kept), *_removal(problem, values, own=True), refits.warnings
    )


def _judged(
    guessed: Array,
    real: Array,
    chance: float,
    models: int,
    removal: pd.DataFrame | None,
    noise: float,
    warnings: list[str],
) -> Verification:
    count, correlation = real.shape[1], float(_correlations(guessed, real)[0])
    resampled = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), _RESAMPLES)
    low, high = np.quantile(_correlations(guessed, real, resampled), [0.025, 0.975]).tolist()
    # Few halves cannot show a modest correlation, but removing the top rows can settle it.
    is_plain = (
        removal is not None
        and len(removal) > 2
        and bool(
            (removal["helpful"] > removal["random_high"] + 2 * (removal["random_high"] - removal["random_low"])).all()
        )
    )
    is_real = correlation > (1.6 if is_plain else _BEYOND_CHANCE) * chance + 1e-9
    if is_real:
        verdict = "holds" if correlation >= HOLDS_FROM and low > 0 else "weak"
    elif correlation < HOLDS_FROM:
        verdict = "no better than random"
    elif count != models or chance**2 > 1.5 / models:  # A correlation over the models has that much from them alone.
        verdict = TOO_FEW_ROWS
    else:
        verdict = TOO_FEW_MODELS
    return Verification(correlation, low, high, verdict, models, removal, noise, warnings)


def _correlations(first: Array, second: Array, counts: Array | None = None) -> Array:
    """The rows' mean Pearson correlation under each weighting of the columns. A constant row counts as 0."""
    shares = (np.ones((1, first.shape[1])) if counts is None else counts).T / first.shape[1]
    means = first @ shares, second @ shares
    spread = np.maximum(first**2 @ shares - means[0] ** 2, 0) * np.maximum(second**2 @ shares - means[1] ** 2, 0)
    return np.asarray(
        (((first * second) @ shares - means[0] * means[1]) / np.sqrt(np.where(spread > 1e-6, spread, np.inf))).mean(
            axis=0
        )
    )


def _removal(problem: Problem, scores: Array, own: bool) -> tuple[pd.DataFrame, float]:
    """With `own`, the loss is that of the removed rows themselves."""
    count, random = len(scores), np.random.default_rng(problem.seed)
    sizes = np.unique(np.ceil(np.array(SHARES) * count).astype(np.intp))
    position, everything = np.argsort(np.argsort(-scores, kind="stable")), np.ones((1, count), bool)

    def masks(positions: list[Array]) -> Array:
        return np.concatenate([one >= sizes[:, None] for one in positions])

    def measured(losses: Array, kept: Array) -> Array:
        if own:
            return np.asarray((losses[:, :count] * ~kept).sum(axis=1) / (~kept).sum(axis=1))
        return np.asarray(losses[:, -len(problem.data.targets) :][:, problem.positions] @ problem.shares)

    drawn, chosen = (
        masks([random.permutation(count) for _ in range(_RANDOM_DRAWS)]),
        masks([position, count - 1 - position]),
    )
    at_random = retraining.on_masks(problem, np.r_[everything, drawn], "Retraining without random rows")
    changes = (
        np.r_[retraining.on_masks(problem, chosen, "Retraining without the top rows"), at_random[1:]] - at_random[0]
    )
    helpful, harmful, *others = measured(changes, np.r_[chosen, drawn]).reshape(-1, len(sizes))
    spread = pd.DataFrame(others)
    columns = {
        "helpful": helpful,
        "harmful": harmful,
        "random": spread.mean().array,
        "random_low": spread.min().array,
        "random_high": spread.max().array,
    }
    noise = 0.0
    if problem.model.get(REFIT).is_noisy:
        reseeded = retraining.reseeded(problem, everything[0]).losses
        noise = float(measured(reseeded, np.tile(chosen[0], (len(reseeded), 1))).std(ddof=1))
    return pd.DataFrame(columns, pd.Index(sizes, name="removed")), noise
