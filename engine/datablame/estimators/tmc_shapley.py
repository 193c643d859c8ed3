"""Truncated Monte Carlo Shapley: add the rows in random orders, refit after each, and credit it with the gain.

    score = mean over orderings of ℓ*(rows before i) − ℓ*(rows before i, and i)

Until a prefix can be fitted, and for a target until the prefix holds its class, the loss is that of the constant
answer. An ordering is truncated once five prefixes in a row are within `tolerance` of the full model, as a share of
the whole drop in loss. Beta weights favour small or large prefixes.

Unit: share of the total loss drop from a constant answer. With no truncation, a target's scores add up to it.
Ghorbani and Zou, "Data Shapley", 2019; Kwon and Zou, "Beta Shapley", 2022.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import stats

from datablame.estimators import orderings, retraining
from datablame.estimators.declaration import Estimator, Problem, Scores, option
from datablame.estimators.model_bank import Bank, Work, budget_option
from datablame.models import constant
from datablame.models.capabilities import REFIT, SubsetLosses
from datablame.numerics.arrays import Array
from datablame.results import Unit

MOST_PERMUTATIONS = 200
_CALM_PREFIXES = 5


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


@dataclass(frozen=True, eq=False)
class _Walk:
    losses_of: SubsetLosses
    train_labels: Array
    labels: Array
    keeps: str
    shares: Array
    empty: Array
    full: float
    tolerance: float
    longest: int
    together: int

    def __call__(self, order: Array) -> tuple[Array, Array]:
        position = np.argsort(order)
        # Where each judged row's class first appears.
        known_from = np.zeros(len(self.labels), np.intp)
        if self.labels.dtype.kind == "i":
            first = np.full(max(self.labels.max(), self.train_labels.max()) + 1, len(order))
            np.minimum.at(first, self.train_labels, position)
            known_from = first[self.labels]
        near = self.tolerance * abs(self.empty @ self.shares - self.full)
        before, started, calm, found = self.empty, False, 0, []
        for start in range(0, self.longest, self.together):
            ends = np.arange(start, min(start + self.together, self.longest))
            losses = self.losses_of(position <= ends[:, None])
            fitted = np.logical_or.accumulate(~np.isnan(losses).any(axis=1)) | started
            losses = np.where(fitted[:, None] & (known_from <= ends[:, None]), losses, self.empty)
            found.append(
                orderings.kept(-np.diff(losses, axis=0, prepend=before[None]), order[ends], self.keeps, self.shares)
            )
            before, started = losses[-1], fitted[-1]
            for end, is_near in zip(ends, np.abs(losses @ self.shares - self.full) < near, strict=True):
                if (calm := (calm + 1) * is_near) == _CALM_PREFIXES:
                    return order[: end + 1], np.concatenate(found)[: end + 1]
        return order[: self.longest], np.concatenate(found)


def _scores(problem: Problem, options: Options, own: bool) -> Scores:
    refit, count, seed = problem.model.get(REFIT), len(problem.train), problem.seed
    of, warnings, longest = orderings.judged(problem, own), retraining.reproduction(problem), count
    if options.seconds is not None and (affordable := int(options.seconds / refit.seconds() / 2)) < count:
        longest = min(max(affordable, 20), count)
        cut = (
            f"To fit the time budget, each ordering stops after {longest:,} of {count:,} rows, so these are values "
            "for small training sets."
        )
        warnings += [cut] * (longest < count)
    size = 5 if refit.together > 100 and count <= 500 else 1

    def prepare() -> Work:
        losses_of = refit.subset_losses(of.rows)
        full = float(losses_of(np.ones((1, count), bool))[0] @ of.shares)
        empty = constant.losses(problem.model, problem.data, of.rows)
        walk = _Walk(
            losses_of,
            problem.train.labels,
            of.rows.labels,
            of.keeps,
            of.shares,
            empty,
            full,
            options.tolerance,
            longest,
            refit.together,
        )
        return lambda number: orderings.block(
            walk(np.random.default_rng([seed, one]).permutation(count))
            for one in range(number * size, (number + 1) * size)
        )

    key = ("orderings", of.key, options.tolerance, longest)
    bank = Bank(
        problem,
        key,
        prepare,
        "Refitting along random orderings",
        size * longest * refit.seconds() / 2,
        refit.uses_all_cores,
    )
    most = options.permutations or MOST_PERMUTATIONS
    weights = count * stats.betabinom.pmf(np.arange(count), count - 1, options.beta, options.alpha)
    scores = orderings.averaged(
        problem,
        of,
        bank.blocks(-(-most // size), options.seconds),
        most,
        None if options.permutations else options.precision,
        weights,
    )
    return replace(
        scores, warnings=warnings + scores.warnings, unit=None if options.alpha == options.beta == 1 else Unit.RANKING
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
        problem, (options.permutations or MOST_PERMUTATIONS) * len(problem.train) / 2, options.seconds
    ),
    pairwise=partial(_scores, own=False),
    self_influence=partial(_scores, own=True),
    anytime=True,
)
