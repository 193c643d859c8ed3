"""Truncated Monte Carlo Shapley: add the rows in random orders, refit after each, and credit it with the gain.

    score = mean over orderings of ℓ*(rows before i) − ℓ*(rows before i, and i)

Until a prefix can be fitted, and for a target until the prefix holds its class, the loss is that of the constant
answer. An ordering is truncated once five prefixes in a row are within `tolerance` of the full model, as a share of
the whole drop in loss. Beta weights favour small or large prefixes.

Unit: share of the total loss drop from a constant answer. With no truncation, a target's scores add up to it.
Ghorbani and Zou, "Data Shapley", 2019; Kwon and Zou, "Beta Shapley", 2022.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
from scipy import stats

from datablame.data.rows import Dataset, Rows
from datablame.estimators.declaration import Estimator, Problem, Scores, option
from datablame.estimators.shared import orderings, retraining
from datablame.estimators.shared.model_bank import Bank, Work, budget_option
from datablame.models.capabilities import LINEAR_HEAD, REFIT, SubsetLosses
from datablame.models.model import Model
from datablame.numerics.arrays import Array
from datablame.numerics.losses import Deviance
from datablame.results import Unit

MAX_PERMUTATIONS = 200
"""Where sampling ends if it has not become precise before."""
_PREFIXES_TO_TRUNCATE = 5
"""In a row near the full model's loss, since a single one can be near it by chance."""
_FEW_TARGETS = 10_000
"""Whose losses under ten orderings' prefixes fit in memory together."""
_CHEAP_SECONDS = 0.05
"""For one ordering."""


@dataclass(frozen=True)
class Options:
    permutations: int | None = option(
        None, "How many orderings. By default, until the precision is met, or 200.", int, least=1, most=1e6
    )
    tolerance: float = option(0.02, "How near the full model an ordering is cut off. 0 never cuts.", least=0, most=1)
    precision: float = option(0.25, "The stopping rule: the typical standard error over the scores' spread.", least=0)
    alpha: float = option(1.0, "Beta weights: above 1 favours small prefixes.", least=0.01)
    beta: float = option(1.0, "Beta weights: above 1 favours large prefixes.", least=0.01)
    seconds: float | None = budget_option()


@dataclass(eq=False)
class _Walk:
    """How far the refits along one ordering have come."""

    order: Array
    positions: Array
    """Of each training row in the ordering."""
    class_known_from: Array
    last_losses: Array
    gains: list[Array] = field(default_factory=list)
    length: int = 0
    has_fitted: bool = False
    streak: int = 0
    """How many of the last prefixes were within the tolerance."""


@dataclass(frozen=True, eq=False)
class _PrefixRefits:
    """Refits on ever longer prefixes of an ordering, with all that a worker needs for them."""

    losses_of: SubsetLosses
    train_strata: Array
    evaluation_strata: Array
    reduce: Callable[[Array, Array], Array]
    shares: Array
    baseline_losses: Array
    """Of the constant answer, for each evaluation row."""
    full_loss: float
    """The mean loss of a fit on all rows."""
    tolerance: float
    max_length: int
    batch_size: int

    def gains_along(self, orders: list[Array]) -> list[tuple[Array, Array]]:
        """For each ordering, the rows that were reached before truncation, and the drop in loss as each was added.

        The orderings advance in step, so that one call fits a batch of prefixes of each.
        """
        walks = [self._start(order) for order in orders]
        for start in range(0, self.max_length, self.batch_size):
            running = [walk for walk in walks if walk.streak < _PREFIXES_TO_TRUNCATE]
            if not running:
                break
            ends = np.arange(start, min(start + self.batch_size, self.max_length))
            losses = self.losses_of(np.concatenate([walk.positions <= ends[:, None] for walk in running]))
            for walk, its_losses in zip(running, np.split(np.asarray(losses, float), len(running)), strict=True):
                self._advance(walk, ends, its_losses)
        return [(walk.order[: walk.length], np.concatenate(walk.gains)[: walk.length]) for walk in walks]

    def _start(self, order: Array) -> _Walk:
        positions = np.argsort(order)
        return _Walk(order, positions, self._first_position_of_class(positions), last_losses=self.baseline_losses)

    def _advance(self, walk: _Walk, ends: Array, losses: Array) -> None:
        """By the prefixes that end at these positions. Their `losses` (prefixes, evaluation rows) are overwritten."""
        if not walk.has_fitted:
            fitted = np.logical_or.accumulate(~np.isnan(losses).any(axis=1))
            losses[~fitted] = self.baseline_losses
            walk.has_fitted = fitted[-1]
        early = ends[ends < walk.class_known_from.max()]
        np.copyto(losses[: len(early)], self.baseline_losses, where=walk.class_known_from > early[:, None])
        gains = np.empty(losses.shape)
        gains[0] = walk.last_losses - losses[0]
        np.subtract(losses[:-1], losses[1:], out=gains[1:])
        walk.gains.append(self.reduce(gains, walk.order[ends]))
        walk.last_losses = losses[-1].copy()
        margin = self.tolerance * abs(self.baseline_losses @ self.shares - self.full_loss)
        for is_near in (np.abs(np.einsum("pt,t->p", losses, self.shares) - self.full_loss) < margin).tolist():
            walk.length += 1
            walk.streak = walk.streak + 1 if is_near else 0
            if walk.streak == _PREFIXES_TO_TRUNCATE:
                break

    def _first_position_of_class(self, positions: Array) -> Array:
        """For each evaluation row, where in the ordering its stratum first appears."""
        first = np.full(max(self.evaluation_strata.max(), self.train_strata.max()) + 1, len(positions))
        np.minimum.at(first, self.train_strata, positions)
        return np.asarray(first[self.evaluation_strata])


def _scores(problem: Problem, options: Options, self_influence: bool) -> Scores:
    row_count = len(problem.train)
    evaluation = orderings.evaluation(problem, self_influence, is_cheap=_orderings_per_block(problem) > 1)
    warnings = retraining.reproduction(problem)
    max_length = _affordable_length(problem, options.seconds)
    max_orderings = options.permutations or MAX_PERMUTATIONS
    bank = _bank(problem, evaluation, tolerance=options.tolerance, max_length=max_length)
    scores = orderings.average(
        problem,
        evaluation,
        bank.blocks(math.ceil(max_orderings / _orderings_per_block(problem)), options.seconds),
        max_orderings=max_orderings,
        precision=None if options.permutations else options.precision,
        weights=row_count * stats.betabinom.pmf(np.arange(row_count), row_count - 1, options.beta, options.alpha),
    )
    if max_length < row_count:
        scores = scores.warned(
            f"To fit the time budget, each ordering stops after {max_length:,} of {row_count:,} rows, so these are "
            "values for small training sets."
        )
    unit = None if options.alpha == options.beta == 1 else Unit.RANKING
    return replace(scores, warnings=warnings + scores.warnings, unit=unit)


def _affordable_length(problem: Problem, budget: float | None) -> int:
    """How many rows of each ordering to add, so that the budget covers a few orderings."""
    if budget is None:
        return len(problem.train)
    affordable = int(budget / problem.model.get(REFIT).seconds() / 2)
    return min(max(affordable, 20), len(problem.train))


def _orderings_per_block(problem: Problem) -> int:
    """Several where an ordering takes moments, so that the batches of fits are large."""
    refit = problem.model.get(REFIT)
    is_cheap = refit.together > 100 and len(problem.train) * refit.seconds() < _CHEAP_SECONDS
    return 10 if is_cheap and len(problem.data.targets) <= _FEW_TARGETS else 1


def _bank(problem: Problem, evaluation: orderings.Evaluation, *, tolerance: float, max_length: int) -> Bank:
    refit = problem.model.get(REFIT)
    row_count = len(problem.train)
    per_block = _orderings_per_block(problem)
    seed = problem.seed

    def prepare() -> Work:
        losses_of = refit.subset_losses(evaluation.rows)
        target_type = problem.data.target_type
        refits = _PrefixRefits(
            losses_of=losses_of,
            train_strata=target_type.strata(problem.train.labels),
            evaluation_strata=target_type.strata(evaluation.rows.labels),
            reduce=evaluation.reduce,
            shares=evaluation.rows.shares,
            full_loss=float(losses_of(np.ones((1, row_count), bool))[0] @ evaluation.rows.shares),
            baseline_losses=_constant_losses(problem.model, problem.data, evaluation.rows),
            tolerance=tolerance,
            max_length=max_length,
            batch_size=refit.together,
        )
        return lambda number: orderings.block(
            refits.gains_along(
                [
                    np.random.default_rng([seed, ordering]).permutation(row_count)
                    for ordering in range(number * per_block, (number + 1) * per_block)
                ]
            )
        )

    return Bank(
        problem=problem,
        key=("orderings", evaluation.key, tolerance, max_length),
        prepare=prepare,
        stage="Refitting along random orderings",
        seconds_each=per_block * max_length * refit.seconds() / 2,
        uses_all_cores=refit.uses_all_cores,
    )


ESTIMATOR = Estimator(
    name="tmc-shapley",
    title="TMC-Shapley",
    family="retraining",
    unit=Unit.UTILITY_SHARE,
    idea="Adds the rows in random orders, retrains after each, and credits a row with what it gained on average.",
    formula=r"\mathbb{E}_\pi\left[\ell^*(\theta_{\pi_{<i}}) - \ell^*(\theta_{\pi_{\le i}})\right]",
    assumes="That what a row does for training sets of every size is its worth. Truncation adds a small bias.",
    cost="Up to one fit for each row of each ordering.",
    citation="Ghorbani and Zou 2019; Kwon and Zou 2022",
    needs=(REFIT,),
    options=Options,
    seconds=lambda problem, options: retraining.seconds(
        problem, (options.permutations or MAX_PERMUTATIONS) * len(problem.train) / 2, options.seconds
    ),
    pairwise=partial(_scores, self_influence=False),
    self_influence=partial(_scores, self_influence=True),
    anytime=True,
)


def _constant_losses(model: Model, data: Dataset, rows: Rows) -> Array:
    """Of always answering the class frequencies or the mean, in the model's own loss. A margin is then zero."""
    target_type = data.target_type
    answer = target_type.baseline(data.train.labels, data.train.weights, rows.labels)
    if model.loss_name == target_type.loss_name:
        return answer.losses
    if model.loss_name == "0/1 loss":
        return target_type.errors(rows.labels, answer)
    if model.loss_name.endswith("deviance"):
        deviance = model.get(LINEAR_HEAD).target_loss if model.has(LINEAR_HEAD) else Deviance(1.0)
        return deviance.value(np.log(answer.values)[:, None], rows.labels)
    # Every margin loss is 1 at a margin of zero, and there is one margin for each output.
    return np.full(len(rows), float(target_type.output_count))
