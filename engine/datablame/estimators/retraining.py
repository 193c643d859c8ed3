"""Refits on subsets of the training rows, which every retraining method and every check by retraining shares."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from datablame.data import splits
from datablame.errors import ModelError, TooLargeError, listing
from datablame.estimators.declaration import Problem
from datablame.estimators.model_bank import Bank, NothingYet, Work, is_peeking
from datablame.models import agreement
from datablame.models.capabilities import REFIT, Predictor, SubsetLosses
from datablame.numerics import designs
from datablame.numerics.arrays import Array
from datablame.progress import expect
from datablame.results import MAX_VALUES
from datablame.store.cache import Entry

BLOCK = 10
"""Fits in a banked block."""
LEAST_GROUPS = 10
"""Fewer groups make too few different samples, so rows are then drawn one by one."""


def sampling_units(problem: Problem) -> Array:
    """For each training row, the number of the unit that it is drawn with: its group, or else itself."""
    groups = splits.units(problem.train)
    return groups if groups.max() + 1 >= LEAST_GROUPS else np.arange(len(groups))


def seconds(problem: Problem, fits: float, budget: float | None = None) -> float:
    refit = problem.model.get(REFIT)
    return min(fits * refit.seconds() / (1 if refit.uses_all_cores else problem.pool.workers()), budget or np.inf)


def reproduction(problem: Problem, from_scratch: Callable[[], Predictor] | None = None) -> list[str]:
    """A warning if a refit on all rows is not the user's model, in its outputs or in the classes that it predicts.

    `from_scratch` makes that refit, for a result that fits the preprocessing again too.
    """
    refit, both = problem.model.get(REFIT), problem.data.both

    def compare() -> dict[str, Any]:
        expect("Refitting on all rows", refit.seconds())
        rows = both.take(np.unique(np.linspace(0, len(both) - 1, 2000).astype(np.intp)))
        again = refit.fit(problem.train) if from_scratch is None else from_scratch()
        return {"gap": agreement.gap(again.predict(rows), problem.model.predictor.predict(rows))}

    gap = problem.cache.remember(("reproduction", from_scratch is None), compare).get("gap")
    if gap is None:
        return []
    name = refit.name if from_scratch is None else "a refit on all rows"
    return [f"Retraining does not reproduce the model exactly, so this describes {name}: {gap}."]


def failures(failed: int, fits: int) -> list[str]:
    return [f"{failed:,} of {fits:,} fits failed, and are left out."] if failed else []


def bank(
    problem: Problem,
    key: object,
    work: Callable[[SubsetLosses, int], dict[str, Any]],
    stage: str,
    share: float = 1.0,
    mistakes: bool = False,
) -> Bank:
    """Blocks of `BLOCK` fits, judged on the training rows and then the test rows. `work` must not hold the problem."""
    refit = problem.model.get(REFIT)

    def prepare() -> Work:
        losses_of = refit.subset_losses(problem.data.both, mistakes)
        return lambda number: work(losses_of, number)

    return Bank(problem, key, prepare, stage, BLOCK * share * refit.seconds(), refit.uses_all_cores)


@dataclass(frozen=True, eq=False)
class Refits:
    kept: Array
    """(fits, training rows). Fits that failed are left out."""
    losses: Array
    """(fits, training rows and then test rows)."""
    warnings: list[str]

    def on_targets(self, problem: Problem) -> Array:
        """(targets or their mean, fits)."""
        return problem.reduced(self.losses[:, -len(problem.data.targets) :][:, problem.positions].T.astype(float))


def gathered(problem: Problem, blocks: Iterator[Entry], fits: int) -> Refits:
    if fits * len(problem.data.both) > 4 * MAX_VALUES:
        raise TooLargeError(f"{fits:,} models on {len(problem.data.both):,} rows are too many to keep; ask for fewer.")
    warnings, found = reproduction(problem), list(blocks)
    kept, losses = (np.concatenate([block[name] for block in found])[:fits] for name in ("kept", "losses"))
    sound = np.isfinite(losses).all(axis=1)
    if not sound.any():
        raise ModelError(f"None of {len(sound):,} subsets could be fitted; use more rows, or another method.")
    short = [f"This rests on {len(sound):,} of the {fits:,} models asked for."] if len(sound) < fits else []
    return Refits(kept[sound], losses[sound], warnings + failures(int((~sound).sum()), len(sound)) + short)


def subsets(
    problem: Problem,
    share: float,
    fits: int,
    budget: float | None = None,
    *,
    stream: int = 0,
    whole_groups: bool = False,
) -> Refits:
    """Models on balanced random subsets of one size, each with a seed of its own."""
    units = sampling_units(problem) if whole_groups else np.arange(len(problem.train))
    count, seed = int(units.max()) + 1, problem.seed
    size = min(max(round(share * count), 1), count - 1)

    def work(losses_of: SubsetLosses, number: int) -> dict[str, Any]:
        random = np.random.default_rng([seed, stream, number])
        kept = designs.balanced(count, size, BLOCK, number, random)[:, units]
        return {"kept": kept, "losses": losses_of(kept, random.integers(2**31, size=BLOCK).tolist()).astype(np.float32)}

    stored = bank(problem, ("subsets", count, size, stream), work, "Retraining on subsets", share)
    return gathered(problem, stored.blocks(-(-fits // BLOCK), budget), fits)


def reseeded(problem: Problem, kept: Array, blocks: int = 1) -> Refits:
    """Models on the same rows that differ in their seeds alone."""
    seed = problem.seed

    def work(losses_of: SubsetLosses, number: int) -> dict[str, Any]:
        masks, seeds = np.tile(kept, (BLOCK, 1)), np.random.default_rng([seed, number]).integers(2**31, size=BLOCK)
        return {"kept": masks, "losses": losses_of(masks, seeds.tolist())}

    return gathered(
        problem, bank(problem, ("seeds", kept), work, "Retraining with other seeds").blocks(blocks), blocks * BLOCK
    )


@dataclass(frozen=True, eq=False)
class LeaveOneOut:
    changes: Array
    """(training rows, all targets)."""
    own_changes: Array
    warnings: list[str]


def leave_one_out(problem: Problem) -> LeaveOneOut:
    train, count, targets = problem.train, len(problem.train), len(problem.data.targets)
    if count * targets > 4 * MAX_VALUES:
        raise TooLargeError(f"{count:,} refits on {targets:,} targets are too many to keep; choose another method.")
    if is_peeking():
        raise NothingYet

    def work(losses_of: SubsetLosses, number: int) -> dict[str, Any]:
        removed = np.arange(number * BLOCK, min((number + 1) * BLOCK, count + 1)) - 1  # The first removes nothing.
        losses = losses_of(removed[:, None] != np.arange(count))
        own = losses[np.arange(len(removed)), removed]
        return {"targets": losses[:, -targets:], "own": own, "first": losses[0, : count * (number == 0)]}

    warnings = reproduction(problem)
    found = list(bank(problem, "leave one out", work, "Refitting without each row").blocks(count // BLOCK + 1))
    losses, own = (np.concatenate([block[name] for block in found]) for name in ("targets", "own"))
    if len(failed := train.ids[np.isnan(own[1:])]):
        warnings.append(
            f"The model could not be fitted without {len(failed):,} of the rows ({listing(failed, 5)}), so they "
            "have no score."
        )
    return LeaveOneOut(losses[1:] - losses[0], own[1:] - found[0]["first"], warnings)


def on_masks(problem: Problem, masks: Array, stage: str) -> Array:
    """The losses (masks, training rows and then test rows) of one fit for each mask, under the model's own seed."""

    def work(losses_of: SubsetLosses, number: int) -> dict[str, Any]:
        return {"losses": losses_of(masks[number * BLOCK : (number + 1) * BLOCK])}

    blocks = bank(problem, ("masks", np.packbits(masks, axis=1)), work, stage).blocks(-(-len(masks) // BLOCK))
    return np.concatenate([block["losses"] for block in blocks])
