"""The paired change in a metric between two refits, with a 95% interval.

The interval is a jackknife over the targets, in which the rows of one group count as one draw. The figures are those of
the model's own seed, and where training is random the interval also covers the mean and the spread over seeds.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse, stats

from datablame.analyses.changes.refits import Runs
from datablame.data import splits
from datablame.data.predictions import Predictions
from datablame.data.rows import Rows
from datablame.metrics.protocol import sign
from datablame.metrics.slices import Sliced, only
from datablame.numerics.arrays import Array

_JACKKNIFE_BLOCKS = 30
"""Each costs an evaluation of the metric, and by this many Student's t is within 5% of the normal."""


@dataclass(frozen=True)
class MetricChange:
    before: float
    after: float
    gain: float
    """How much better the metric got, or how much a gap narrowed. For a rate, its rise."""
    low: float
    high: float


def compare(metric: Sliced, targets: Rows, before: Runs, after: Runs, level: float = 0.95) -> MetricChange:
    """On the targets that have weight."""
    figures = np.array([[metric.value(targets, run) for run in side.by_seed] for side in (before, after)])
    by_seed, quantile = _gain(metric, *figures), (1 + level) / 2
    if metric.name == "loss" and metric.against is None:
        error, draws = error_of_mean((before.losses - after.losses).mean(axis=0), only(targets, metric.positions))
    else:

        def gain(rows: Rows) -> Array:
            return _gain(metric, metric.value(rows, before.first), metric.value(rows, after.first))

        error, draws = _jackknife_error(metric, targets, before.first, gain)
    margin = stats.t.ppf(quantile, draws - 1) * error if draws > 1 else np.inf
    if len(by_seed) > 1:
        margin = np.hypot(margin, stats.t.ppf(quantile, len(by_seed) - 1) * stats.sem(by_seed))
    if len(after.versions) > 1:
        spread = np.std([metric.value(targets, run) for run in after.versions], ddof=1)
        margin = np.hypot(margin, stats.norm.ppf(quantile) * spread)
    margin += 1e-9 * np.abs(figures).mean()  # Rounding.
    centres = by_seed[0], by_seed.mean()
    low, high = min(centres) - margin, max(centres) + margin
    first, second = figures[:, 0]
    return MetricChange(float(first), float(second), gain=float(by_seed[0]), low=float(low), high=float(high))


def of_figure(metric: Sliced, targets: Rows, predictions: Predictions, level: float) -> tuple[float, float]:
    """The metric of one model, and the margin of its interval. A slice's few rows limit how sure a gap is."""
    error, draws = _jackknife_error(metric, targets, predictions, lambda rows: metric.value(rows, predictions))
    draws = min(draws, len(metric.positions))
    margin = stats.t.ppf((1 + level) / 2, draws - 1) * error if draws > 1 else np.inf
    return metric.value(targets, predictions), float(margin)


def _gain(metric: Sliced, before: Array | float, after: Array | float) -> Array:
    if metric.against is not None:
        return np.asarray(np.abs(before) - np.abs(after))
    return np.asarray(sign(metric) * np.subtract(after, before))


def error_of_mean(values: Array, rows: Rows) -> tuple[Any, int]:
    """The standard error in closed form, of (rows,) or of each of (rows, columns); and the independent draws."""
    groups, shares = splits.units(rows), rows.shares
    deviations = sparse.coo_matrix((shares, (groups, np.arange(len(rows))))) @ (values - shares @ values)
    draws = np.count_nonzero(np.bincount(groups, shares))
    return np.sqrt(np.square(deviations).sum(axis=0) * draws / max(draws - 1, 1)), int(draws)


def _jackknife_error(
    metric: Sliced, targets: Rows, predictions: Predictions, figure: Callable[[Rows], Array | float]
) -> tuple[float, int]:
    """The same for any figure of a metric, from its value without each block of the targets in turn."""
    counted = metric.all_positions[targets.shares[metric.all_positions] > 0]
    groups = np.unique(splits.units(targets)[counted], return_inverse=True)[1]
    blocks = np.full(len(targets), -1)
    blocks[counted] = np.random.default_rng(0).permutation(groups.max() + 1)[groups] % _JACKKNIFE_BLOCKS
    figures = []
    for block in range(blocks.max() + 1):
        others = replace(targets, weights=targets.weights * (blocks != block))
        if not others.weights.any() or not metric.applies_to(others, predictions):
            return np.inf, 1
        figures.append(float(figure(others)))
    return float(np.sqrt((len(figures) - 1) * np.var(figures))), len(figures)
