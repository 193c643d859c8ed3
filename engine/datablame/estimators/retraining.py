"""Refits of the model on subsets of its rows, kept on disk so that new targets and resumed work reuse them."""

from dataclasses import dataclass

import numpy as np

from datablame.errors import ModelError, TooLargeError, listing
from datablame.estimators.declaration import Problem
from datablame.models.capabilities import REFIT
from datablame.numerics.arrays import Array
from datablame.parallel import local
from datablame.progress import track
from datablame.results import MAX_VALUES

_CHUNK = 8


@dataclass(frozen=True, eq=False)
class LeaveOneOut:
    changes: Array
    """(training rows, all targets)."""
    own_changes: Array
    warnings: list[str]


def seconds(problem: Problem, fits: int) -> float:
    return fits * problem.model.get(REFIT).seconds() / local.workers()


def leave_one_out(problem: Problem) -> LeaveOneOut:
    train, targets = problem.train, problem.data.targets
    count = len(train)
    if count * len(targets) > 4 * MAX_VALUES:
        raise TooLargeError(
            f"{count:,} refits on {len(targets):,} targets are too many to keep; choose another method."
        )
    refit, cache = problem.model.get(REFIT), problem.cache.within("leave one out")
    starts = range(0, count + 1, _CHUNK)
    done = {start: entry for start in starts if (entry := cache.get(start)) is not None}
    if missing := [start for start in starts if start not in done]:
        losses_of = refit.subset_losses(problem.data.both)

        def work(start: int) -> dict[str, Array]:
            removed = np.arange(start, min(start + _CHUNK, count + 1))  # The last removes nothing.
            losses = losses_of(removed[:, None] != np.arange(count))
            own = losses[np.arange(len(removed)), np.minimum(removed, count - 1)]
            return {
                "targets": losses[:, -len(targets) :],
                "own": own,
                "last": losses[-1, : count * (removed[-1] == count)],
            }

        cost = seconds(problem, _CHUNK * len(missing))
        results = zip(missing, local.spread(work, missing, cost * local.workers()), strict=True)
        for start, entry in track(results, "Refitting without each row", cost, len(missing)):
            done[start] = cache.put(start, entry)
    losses = np.concatenate([done[start]["targets"] for start in starts])
    own = np.concatenate([done[start]["own"] for start in starts])[:-1]
    if np.isnan(losses[-1]).any():
        raise ModelError(f"The {problem.model.name} could not be fitted again on all rows; choose another method.")
    failed = train.ids[np.isnan(own)]
    note = (
        f"The model could not be fitted without {len(failed):,} of the rows ({listing(failed, 5)}), so they "
        "have no score."
    )
    return LeaveOneOut(losses[:-1] - losses[-1], own - done[starts[-1]]["last"], [note] if len(failed) else [])
