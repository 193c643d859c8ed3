"""What the two sampled Shapley methods share: each row's gain, averaged over random orderings of the rows.

A banked block holds, for each of its orderings j, the rows that were reached (`order j`) and the drop in loss as
each joined (`gains j`). Rows that were not reached gain nothing, and a gain that is NaN is left out.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np

from datablame.data.rows import Rows
from datablame.estimators.declaration import Problem, Scores
from datablame.numerics.arrays import Array
from datablame.numerics.sampling import mean_and_variance
from datablame.store.cache import Entry

_KEEP_ALL_TARGETS = 2_000_000
"""Up to this many pairs of rows and targets, the bank keeps every target, so that a new one costs nothing."""

_CHECK_EVERY = 10
"""Orderings between tests of precision. Testing after each would stop on a lucky run."""


@dataclass(frozen=True, eq=False)
class Evaluation:
    """The rows whose losses are followed along an ordering, and what the bank keeps of them."""

    rows: Rows
    reduction: Literal["none", "mean", "diagonal"]
    """A row's gains are kept for each of these rows, as their mean, or for the row itself."""
    key: object
    """Tells banks apart. None where the bank holds every target."""

    @property
    def reduce(self) -> Callable[[Array, Array], Array]:
        """From the gains (added rows, evaluation rows) and the added rows' positions, to the columns to bank.

        The function does not hold the rows, so it is cheap to send to a worker.
        """
        return partial(_reduce, reduction=self.reduction, shares=self.rows.shares)


def evaluation(problem: Problem, self_influence: bool, is_cheap: bool = False) -> Evaluation:
    """`is_cheap` says that a fit costs little more than storing its losses, so a mean is banked as a mean."""
    if self_influence:
        return Evaluation(problem.train, "diagonal", key="self-influence")
    is_mean_of_all = problem.joint and np.array_equal(problem.positions, np.arange(len(problem.data.targets)))
    if len(problem.train) * len(problem.data.targets) <= _KEEP_ALL_TARGETS and not (is_cheap and is_mean_of_all):
        return Evaluation(problem.data.targets, "none", key=None)
    return Evaluation(problem.targets, "mean" if problem.joint else "none", key=(problem.positions, problem.joint))


def _reduce(gains: Array, added: Array, reduction: str, shares: Array) -> Array:
    if reduction == "diagonal":
        return np.asarray(gains[np.arange(len(added)), added, None])
    if reduction == "mean":
        return np.asarray(np.einsum("it,t->i", gains, shares)[:, None])
    return gains


def block(orderings: Iterable[tuple[Array, Array]]) -> dict[str, Any]:
    """Pairs of an order and its gains, as the arrays of one banked block."""
    arrays = {}
    for number, (order, gains) in enumerate(orderings):
        arrays[f"order {number}"] = order
        arrays[f"gains {number}"] = gains
    return arrays


class _RunningMean:
    """Each row's mean gain over the orderings so far."""

    def __init__(self, row_count: int) -> None:
        self._row_count = row_count
        self._orderings = 0
        self._sums = np.zeros((3, row_count, 0))

    def add(self, order: Array, gains: Array) -> None:
        if self._orderings == 0:
            self._sums = np.zeros((3, self._row_count, gains.shape[1]))
        failed = np.isnan(gains)
        gains = np.where(failed, 0, gains)
        self._sums[:, order] += np.stack([gains, gains**2, failed])
        self._orderings += 1

    def mean_and_stderr(self) -> tuple[Array, Array]:
        totals, squares, failures = self._sums
        mean, variance = mean_and_variance(totals, squares, self._orderings - failures)
        return mean, np.sqrt(variance)


def average(
    problem: Problem,
    evaluation: Evaluation,
    blocks: Iterable[Entry],
    *,
    max_orderings: int,
    precision: float | None = None,
    weights: Array | None = None,
) -> Scores:
    """The mean gains. `weights` go by position in the ordering.

    With a `precision`, it stops once the typical standard error is that share of the scores' spread.
    """
    row_count = len(problem.train)
    by_target = _RunningMean(row_count)
    overall = _RunningMean(row_count)
    weights = np.ones(row_count) if weights is None else weights
    shares = evaluation.rows.shares
    done = steps = failed_steps = 0
    is_precise = False
    banked = ((entry[f"order {j}"], entry[f"gains {j}"]) for entry in blocks for j in range(len(entry) // 2))
    for order, banked_gains in banked:
        gains = banked_gains * weights[: len(order), None]
        by_target.add(order, problem.reduced(gains.T[problem.positions]).T if evaluation.key is None else gains)
        overall.add(order, gains @ shares[:, None] if evaluation.reduction == "none" else gains)
        done += 1
        steps += len(order)
        failed_steps += int(np.isnan(gains).any(axis=1).sum())
        if precision is not None and done % _CHECK_EVERY == 0 and done > _CHECK_EVERY:
            mean, stderr = overall.mean_and_stderr()
            is_precise = bool(np.sqrt(np.nanmean(stderr**2)) <= precision * np.nanstd(mean))
        if is_precise or done == max_orderings:
            break

    mean, stderr = (one[:, 0] if evaluation.reduction == "diagonal" else one.T for one in by_target.mean_and_stderr())
    scores, note = Scores(mean, stderr=stderr), f"From {done:,} orderings"
    if failed_steps:
        scores = scores.warned(f"Fits failed at {failed_steps:,} of {steps:,} steps, which are left out.")
    if done < max_orderings and not is_precise:
        scores = scores.warned(f"This rests on {done:,} of up to {max_orderings:,} orderings.")
    if steps < done * row_count:
        note += f", truncated after {steps / done:,.0f} of {row_count:,} rows on average"
    if is_precise:
        note += ", which met the stopping rule"
    return scores.noted(f"{note}.")
