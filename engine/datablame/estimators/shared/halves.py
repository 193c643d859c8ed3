"""The `refits` option: models retrained on random halves of the rows, and averaging over them.

Halves come in pairs that split the rows between them, so every row is seen by as many models as it is held out from.
They are drawn apart from the halves that `verify` judges with. Pairs are independent, so their spread gives the
standard error.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from datablame.data import splits
from datablame.data.rows import Rows
from datablame.errors import Error, ModelError, first_line
from datablame.estimators.declaration import Problem, option
from datablame.estimators.shared import retraining
from datablame.estimators.shared.model_bank import Bank, Work, banked_in
from datablame.models.capabilities import REFIT
from datablame.models.capabilities.kernel import SubsetFits
from datablame.numerics.arrays import Array
from datablame.remarks import Remark, Remedy
from datablame.store.cache import Entry

_STREAM = 2
"""Streams 0 and 1 are those of `retraining.subsets`."""


@dataclass(frozen=True, kw_only=True)
class RefitOptions:
    """The base of the options of every estimator that reads a single model."""

    refits: int | None = option(
        None,
        "Average over this many models, retrained on halves of the rows. 0 reads yours alone.",
        int,
        least=0,
        most=1000,
    )


def pair_count(refits: int) -> int:
    return math.ceil(refits / 2)


def pair(train: Rows, seed: int, number: int) -> tuple[Array, list[int]]:
    """Two masks over the training rows, and a seed for each fit.

    Groups stay whole and classes are dealt evenly. A class that cannot be split goes into both halves.
    """
    split_seed, *fit_seeds = np.random.default_rng([seed, _STREAM, number]).integers(2**31, size=3).tolist()
    if splits.units(train).max() + 1 < retraining.MIN_GROUPS:
        train = replace(train, groups=None)
    masks = splits.folds(train, 2, split_seed) == np.arange(2)[:, None]
    for mask in masks:
        mask |= ~np.isin(train.strata, train.strata[mask])
    return masks, fit_seeds


def fitted(problem: Problem, key: object, prepare: Callable[[], SubsetFits], refits: int) -> list[Entry]:
    """A banked block for each pair of halves, with its masks as `kept`."""
    train, seed = replace(problem.train, features=None, table=problem.train.table.iloc[:, :0]), problem.seed

    def work() -> Work:
        fit = prepare()

        def fit_pair(number: int) -> dict[str, Any]:
            masks, seeds = pair(train, seed, number)
            try:
                return {"kept": masks, **fit(masks, seeds)}
            except Exception as error:  # The user's own code runs here.
                cause = error.__cause__ or error if isinstance(error, ModelError) else error
                if isinstance(cause, Error | MemoryError):
                    raise
                raise ModelError(
                    f"The model could not be fitted on half of the rows ({first_line(cause)}); ",
                    Remedy("refits", 0),
                    ".",
                ) from error

        return fit_pair

    refit = problem.model.get(REFIT)
    bank = Bank(
        problem=problem,
        key=("halves", key),
        prepare=work,
        stage="Retraining on halves",
        seconds_each=2 * refit.seconds(),  # Each half is also read, on all the rows.
        uses_all_cores=refit.uses_all_cores,
    )
    return list(bank.blocks(pair_count(refits)))


def has_begun(problem: Problem, key: object) -> bool:
    return banked_in(problem, ("halves", key)).has(0)


def mean_and_stderr(samples: Iterable[Array]) -> tuple[Array, Array | None]:
    """Over independent samples, which are not all held at once. One sample has no standard error."""
    count = 0
    mean = squares = np.zeros(())
    for count, sample in enumerate(samples, start=1):
        step = sample - mean
        mean = mean + step / count
        squares = squares + step * (sample - mean)
    return mean, np.sqrt(np.maximum(squares, 0) / (count * (count - 1))) if count > 1 else None


def note(blocks: Sequence[object]) -> Remark:
    return Remark.note("method", f"Averaged over {2 * len(blocks):,} models retrained on halves of the rows.")


def seconds(problem: Problem, refits: int) -> float:
    """The rough time that the fits take."""
    return retraining.seconds(problem, pair_count(refits)) if refits and problem.model.has(REFIT) else 0.0
