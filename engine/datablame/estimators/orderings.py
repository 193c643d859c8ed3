"""What the two sampled Shapley methods share: each row's gain, averaged over random orderings of the rows.

A banked block holds, for each of its orderings j, the rows that were reached (`order j`) and the drop in loss as
each joined (`gains j`). Rows that were not reached gain nothing, and a gain that is NaN is left out.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from datablame.data.rows import Rows
from datablame.estimators.declaration import Problem, Scores
from datablame.numerics.arrays import Array
from datablame.numerics.designs import mean_and_variance
from datablame.store.cache import Entry

_KEEP_ALL_TARGETS = 2_000_000
"""Up to this many pairs of rows and targets, the bank keeps every target, so that a new one costs nothing."""

_CHECK_EVERY = 10


@dataclass(frozen=True, eq=False)
class Judged:
    """The rows whose losses are followed, and what the bank keeps of them."""

    rows: Rows
    keeps: str
    """Of each row's gains: "all", their "mean", or the row's "own"."""
    key: object

    @property
    def shares(self) -> Array:
        weights = self.rows.weights if self.rows.weights.any() else np.ones(len(self.rows))
        return np.asarray(weights / weights.sum())


def judged(problem: Problem, own: bool) -> Judged:
    if own:
        return Judged(problem.train, "own", "own")
    if len(problem.train) * len(problem.data.targets) <= _KEEP_ALL_TARGETS:
        return Judged(problem.data.targets, "all", None)
    return Judged(problem.targets, "mean" if problem.joint else "all", (problem.positions, problem.joint))


def kept(gains: Array, joined: Array, keeps: str, shares: Array) -> Array:
    """From the gains of the rows that `joined`, (rows, judged rows), the columns to bank."""
    if keeps == "own":
        return np.asarray(gains[np.arange(len(joined)), joined, None])
    return np.asarray(gains @ shares[:, None]) if keeps == "mean" else gains


def block(walks: Iterable[tuple[Array, Array]]) -> dict[str, Any]:
    return {
        f"{name} {number}": part
        for number, walk in enumerate(walks)
        for name, part in zip(("order", "gains"), walk, strict=True)
    }


def _walks(blocks: Iterable[Entry]) -> Iterator[tuple[Array, Array]]:
    for entry in blocks:
        for number in range(len(entry) // 2):
            yield entry[f"order {number}"], entry[f"gains {number}"]


class _Tally:
    def __init__(self, count: int) -> None:
        self.count, self.sums = count, np.zeros((3, count, 0))

    def add(self, order: Array, gains: Array) -> None:
        self.sums = self.sums if self.sums.size else np.zeros((3, self.count, gains.shape[1]))
        failed = np.isnan(gains)
        gains = np.where(failed, 0, gains)
        self.sums[:, order] += np.stack([gains, gains**2, failed])

    def result(self, walks: int) -> tuple[Array, Array]:
        mean, variance = mean_and_variance(self.sums[0], self.sums[1], walks - self.sums[2])
        return mean, np.sqrt(variance)


def averaged(
    problem: Problem, of: Judged, blocks: Iterable[Entry], most: int, precision: float | None, weights: Array
) -> Scores:
    """`weights` go by position. With a `precision`, it stops once the typical error is that share of the spread."""
    count = len(problem.train)
    asked, overall, walks, reached, failed, precise = _Tally(count), _Tally(count), 0, 0, 0, False
    for order, gains in _walks(blocks):
        gains = gains * weights[: len(order), None]
        asked.add(order, problem.reduced(gains.T[problem.positions]).T if of.key is None else gains)
        overall.add(order, gains @ of.shares[:, None] if of.keeps == "all" else gains)
        walks, reached, failed = walks + 1, reached + len(order), failed + int(np.isnan(gains).any(axis=1).sum())
        if precision is not None and walks % _CHECK_EVERY == 0 and walks > _CHECK_EVERY:
            mean, error = overall.result(walks)
            precise = bool(np.sqrt(np.nanmean(error**2)) <= precision * np.nanstd(mean))
        if precise or walks == most:
            break
    values, errors = (part[:, 0] if of.keeps == "own" else part.T for part in asked.result(walks))
    warnings = [f"Fits failed at {failed:,} of {reached:,} steps, which are left out."] if failed else []
    if walks < most and not precise:
        warnings.append(f"This rests on {walks:,} of up to {most:,} orderings.")
    cut = f", truncated after {reached / walks:,.0f} of {count:,} rows on average" if reached < walks * count else ""
    return Scores(
        values, warnings, errors, notes=[f"From {walks:,} orderings{cut}{', which met the stopping rule' * precise}."]
    )
