"""From several views of each row to the chance that its number is wrong.

Residuals from the blended views are taken as a mixture. Right labels give Student's t, on a scale that follows the
row's neighbours. Wrong ones give a Cauchy distribution as wide as the labels themselves. The views are asked again
with the suspects weighted down, so that one gross error does not cast suspicion on the rows around it.
Views that explain little of the labels judge none of them.
"""

from collections.abc import Callable

import numpy as np
from scipy import special, stats

from datablame.analyses.labels import evidence, voters
from datablame.analyses.labels.classes import Verdicts
from datablame.numerics.arrays import Array

_PASSES = 3


class Scale:
    """The labels, standardised by their quantiles; and first logged, if that makes skewed ones more even."""

    def __init__(self, labels: Array) -> None:
        positive = labels[labels > 0]
        self._shift = 0.0 if len(positive) == len(labels) or not len(positive) else float(np.quantile(positive, 0.05))
        self.is_log = False
        if labels.min() >= 0 and len(positive) and _lean(labels) > 0.2:
            self.is_log = abs(_lean(np.log(labels + self._shift))) < _lean(labels)
        values = np.log(labels + self._shift) if self.is_log else labels
        low, self._middle, high = np.quantile(values, [0.1, 0.5, 0.9])
        self._spread = (high - low) / 2.56 or values.std() or 1.0

    def forward(self, labels: Array) -> Array:
        return np.asarray(
            ((np.log(np.maximum(labels + self._shift, 1e-300)) if self.is_log else labels) - self._middle)
            / self._spread
        )

    def inverse(self, values: Array) -> Array:
        values = values * self._spread + self._middle
        return np.asarray(np.maximum(np.exp(values) - self._shift, 0) if self.is_log else values)


def _lean(values: Array) -> float:
    """Skewness by quantiles, which a few wrong labels cannot move."""
    low, middle, high = np.quantile(values, [0.1, 0.5, 0.9])
    return float((high + low - 2 * middle) / (high - low or 1))


def judge(vote: Callable[[Array, Array], list[Array]], values: Array, voting: Array, near: Array) -> Verdicts:
    """`values` are standardised. `vote` asks every view, with answers and weights."""
    answers, weights = np.clip(values, -6, 6)[:, None], voting.astype(float)
    is_varied = _is_varied(values)
    for _ in range(_PASSES if len(values) <= 100_000 else 2):
        votes, mean = vote(answers, weights), weights @ answers / weights.sum()
        # A view that says nearly the same of every voter could otherwise get a huge weight.
        shares = np.minimum(evidence.blend([one - mean for one in votes], answers - mean, weights), 2)
        predicted = mean[0] + shares @ (np.stack(votes)[..., 0] - mean)
        residuals = values - predicted
        usual = _usual_error(np.abs(residuals), is_varied)
        sizes = np.minimum(np.abs(residuals), 6 * usual)[:, None]
        local = voters.neighbours(near, 40)(sizes, weights)[:, 0] / (np.average(sizes[:, 0], weights=weights) or 1)
        scales = usual * (0.3 + 0.7 * local)
        log_ratio = stats.cauchy.logpdf(residuals, scale=np.maximum(1, 4 * scales)) - stats.t.logpdf(
            residuals, 7, scale=scales
        )
        share = 0.05
        for _ in range(30):
            chance = special.expit(log_ratio + special.logit(share))
            share = min((chance[voting].sum() + 0.1) / (voting.sum() + 10), 0.4)
        weights = voting * np.maximum(1 - chance, 1e-3)
        answers = np.where(chance > 0.5, predicted, values)[:, None]
    can_judge = evidence.skill(votes, np.clip(values, -6, 6)[:, None], weights, rows=weights.sum()).is_clear
    return Verdicts(
        chance=chance if can_judge else evidence.UNJUDGED * chance,
        suggested=predicted,
        departure=residuals / scales,
        judged=np.full(len(values), can_judge),
    )


def _is_varied(values: Array) -> Array:
    """False for the rows at a value that very many share, such as a floor of zero, unless nearly all rows are."""
    _, positions, counts = np.unique(values, return_inverse=True, return_counts=True)
    is_varied = counts[positions] < 0.3 * len(values)
    return is_varied if is_varied.mean() > 0.1 else np.ones(len(values), bool)


def _usual_error(errors: Array, is_varied: Array) -> float:
    """The size of a right label's residual.

    Rows at a shared value are often predicted exactly, so the other rows' errors set a lower limit.
    """
    overall = max(1.3 * np.median(errors), 0.5 * np.minimum(errors, 3).mean())
    return float(max(overall, 2 * np.quantile(errors[is_varied], 0.25), 1e-3))
