"""Refits on subsets of the training rows, which every retraining method and every check by retraining shares."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from datablame.data import splits
from datablame.data.row_sources import spread_positions
from datablame.data.rows import Rows
from datablame.errors import ModelError, TooLargeError, listing
from datablame.estimators.declaration import Problem
from datablame.estimators.shared.model_bank import Bank, NothingYet, Work, is_peeking
from datablame.models import agreement
from datablame.models.capabilities import REFIT, Predictor, SubsetLosses
from datablame.numerics.arrays import Array
from datablame.numerics.sampling import balanced_subsets
from datablame.progress import expect
from datablame.remarks import Remark
from datablame.results import MAX_VALUES
from datablame.store.cache import Entry

BLOCK = 10
"""Fits in a banked block."""
MIN_GROUPS = 10
"""Fewer groups make too few different samples, so rows are then drawn one by one."""
_MAX_LOSSES = 4 * MAX_VALUES
"""800 MB in single precision."""
_QUICK_FIT_SECONDS = 0.01
"""About 2,000 rows by 200 columns, of which 200 halves take five seconds."""
_COMPARED_ROWS = 2000
"""A sample shows whether a refit is the same model, at a fixed cost."""
_SEED_NOISE_FACTOR = 2
"""Two seeds give only a rough figure for the noise, so it gets this much room."""


def sampling_units(problem: Problem) -> Array:
    """For each training row, the number of the unit that it is drawn with: its group, or else itself."""
    groups = splits.units(problem.train)
    return groups if groups.max() + 1 >= MIN_GROUPS else np.arange(len(groups))


def seconds(problem: Problem, fits: float, budget: float | None = None) -> float:
    """The rough time that this many fits take on the problem's workers."""
    refit = problem.model.get(REFIT)
    workers = 1 if refit.uses_all_cores else problem.pool.workers()
    return min(fits * refit.seconds() / workers, budget or math.inf)


def usual_count(problem: Problem, *, least: int, most: int, up_to_rows: int) -> int:
    """More than the least only for a linear model, and fewer by degrees as its rows or its cost by size grow."""
    refit = problem.model.get(REFIT)
    share = min(up_to_rows / len(problem.train), _QUICK_FIT_SECONDS / refit.seconds()) if refit.together > 100 else 0
    return min(max(int(most * share) // BLOCK * BLOCK, least), most)


def block_count(fits: int) -> int:
    return math.ceil(fits / BLOCK)


def draw_seeds(random: np.random.Generator) -> list[int]:
    """A seed for each fit of a block."""
    return list(random.integers(2**31, size=BLOCK).tolist())


def reproduction(problem: Problem, from_scratch: Callable[[], Predictor] | None = None) -> list[Remark]:
    """A warning if a refit on all rows is not the user's model, in its outputs or in the classes that it predicts.

    `from_scratch` makes that refit, for a result that fits the preprocessing again too.
    """
    refit = problem.model.get(REFIT)

    def compare() -> dict[str, Any]:
        expect("Refitting on all rows", refit.seconds())
        rows = _compared_rows(problem)
        refitted = refit.fit(problem.train) if from_scratch is None else from_scratch()
        return {"gap": agreement.gap(refitted.predict(rows), problem.model.predictor.predict(rows))}

    gap = problem.cache.remember(("reproduction", from_scratch is None), compare).get("gap")
    if gap is None:
        return []
    name = refit.name if from_scratch is None else "a refit on all rows"
    return [Remark.warning("fit", f"Retraining does not reproduce the model exactly, so this describes {name}: {gap}.")]


def reproduction_up_to_seed(problem: Problem) -> list[Remark]:
    """The same warning, unless a refit is about as far from the model as from a refit under another seed."""
    warnings = reproduction(problem)
    if not warnings:
        return []

    def compare() -> dict[str, Any]:
        refit, rows = problem.model.get(REFIT), _compared_rows(problem)
        first, second = (refit.fit(problem.train, seed).predict(rows).outputs for seed in (None, problem.seed + 1))
        from_model = np.abs(first - problem.model.predictor.predict(rows).outputs).mean()
        return {"is_alike": from_model <= _SEED_NOISE_FACTOR * np.abs(first - second).mean()}

    return [] if problem.cache.remember("reproduction up to seed", compare)["is_alike"] else warnings


def _compared_rows(problem: Problem) -> Rows:
    return problem.data.both.take(spread_positions(len(problem.data.both), _COMPARED_ROWS))


def bank(
    problem: Problem,
    key: object,
    work: Callable[[SubsetLosses, int], dict[str, Any]],
    *,
    stage: str,
    share: float = 1.0,
    mistakes: bool = False,
) -> Bank:
    """Blocks of `BLOCK` fits, evaluated on the training rows and then the test rows.

    `work` is sent to other processes, so it must not hold the problem. `share` is the share of the rows in a fit.
    With `mistakes`, a class is scored as right or wrong instead of by its loss.
    """
    refit = problem.model.get(REFIT)

    def prepare() -> Work:
        losses_of = refit.subset_losses(problem.data.both, mistakes)
        return lambda number: work(losses_of, number)

    return Bank(
        problem=problem,
        key=key,
        prepare=prepare,
        stage=stage,
        seconds_each=BLOCK * share * refit.seconds(),
        uses_all_cores=refit.uses_all_cores,
    )


@dataclass(frozen=True, eq=False)
class SubsetModels:
    """Models that were fitted on subsets. Fits that failed are left out."""

    kept: Array
    """(fits, training rows): whether the row was in the subset."""
    losses: Array
    """(fits, training rows and then test rows)."""
    warnings: list[Remark]

    def on_targets(self, problem: Problem) -> Array:
        """The losses of the targets that are asked about: (targets or their mean, fits)."""
        all_targets = self.losses[:, -len(problem.data.targets) :]
        return problem.reduced(all_targets[:, problem.positions].T.astype(float))


def collect(problem: Problem, blocks: Iterator[Entry], fits: int) -> SubsetModels:
    """The first `fits` models of blocks that hold `kept` and `losses`."""
    if fits * len(problem.data.both) > _MAX_LOSSES:
        raise TooLargeError(f"{fits:,} models on {len(problem.data.both):,} rows are too many to keep; ask for fewer.")
    warnings = reproduction(problem)
    entries = list(blocks)
    kept = _joined(entries, "kept")[:fits]
    losses = _joined(entries, "losses")[:fits]
    succeeded = np.isfinite(losses).all(axis=1)
    if not succeeded.any():
        raise ModelError(f"None of {len(losses):,} subsets could be fitted; use more rows, or another method.")
    if not succeeded.all():
        warnings.append(
            Remark.warning("method", f"{(~succeeded).sum():,} of {len(losses):,} fits failed, and are left out.")
        )
    if len(losses) < fits:
        warnings.append(Remark.warning("method", f"This rests on {len(losses):,} of the {fits:,} models asked for."))
    return SubsetModels(kept[succeeded], losses[succeeded], warnings)


def subsets(
    problem: Problem,
    share: float,
    fits: int,
    budget: float | None = None,
    *,
    stream: int = 0,
    whole_groups: bool = False,
) -> SubsetModels:
    """Models on balanced random subsets of one size, each with a seed of its own. Each `stream` draws other subsets."""
    units = sampling_units(problem) if whole_groups else np.arange(len(problem.train))
    unit_count = int(units.max()) + 1
    size = min(max(round(share * unit_count), 1), unit_count - 1)
    seed = problem.seed

    def work(losses_of: SubsetLosses, number: int) -> dict[str, Any]:
        random = np.random.default_rng([seed, stream, number])
        kept = balanced_subsets(unit_count, size, subsets=BLOCK, number=number, random=random)[:, units]
        return {"kept": kept, "losses": losses_of(kept, draw_seeds(random)).astype(np.float32)}

    models = bank(problem, ("subsets", unit_count, size, stream), work, stage="Retraining on subsets", share=share)
    return collect(problem, models.blocks(block_count(fits), budget), fits)


def reseeded(problem: Problem, kept: Array) -> SubsetModels:
    """Models on the same rows that differ in their seeds alone."""
    seed = problem.seed

    def work(losses_of: SubsetLosses, number: int) -> dict[str, Any]:
        masks = np.tile(kept, (BLOCK, 1))
        return {"kept": masks, "losses": losses_of(masks, draw_seeds(np.random.default_rng([seed, number])))}

    models = bank(problem, ("seeds", kept), work, stage="Retraining with other seeds")
    return collect(problem, models.blocks(1), BLOCK)


@dataclass(frozen=True, eq=False)
class LeaveOneOut:
    changes: Array
    """(training rows, all targets): the change in each target's loss without each row."""
    self_influence: Array
    """(training rows,): the change in the loss of the row that was removed."""
    warnings: list[Remark]


def leave_one_out(problem: Problem) -> LeaveOneOut:
    """One refit without each row, compared with a refit on all rows."""
    row_count = len(problem.train)
    target_count = len(problem.data.targets)
    if row_count * target_count > _MAX_LOSSES:
        raise TooLargeError(
            f"{row_count:,} refits on {target_count:,} targets are too many to keep; choose another method."
        )
    if is_peeking():
        raise NothingYet
    removals = np.arange(-1, row_count)  # The first fit removes nothing.

    def work(losses_of: SubsetLosses, number: int) -> dict[str, Any]:
        removed = removals[number * BLOCK : (number + 1) * BLOCK]
        losses = losses_of(removed[:, None] != np.arange(row_count))
        block = {"targets": losses[:, -target_count:], "removed row": losses[np.arange(len(removed)), removed]}
        if number == 0:
            block["full fit"] = losses[0, :row_count]
        return block

    warnings = reproduction(problem)
    models = bank(problem, "leave one out", work, stage="Refitting without each row")
    entries = list(models.blocks(block_count(len(removals))))
    target_losses = _joined(entries, "targets")
    removed_row_losses = _joined(entries, "removed row")[1:]
    failed = problem.train.ids[np.isnan(removed_row_losses)]
    if len(failed):
        named = f"{len(failed):,} of the rows ({listing(failed, 5)})"
        warnings.append(
            Remark.warning("method", f"The model could not be fitted without {named}, so they have no score.")
        )
    return LeaveOneOut(
        changes=target_losses[1:] - target_losses[0],
        self_influence=removed_row_losses - entries[0]["full fit"],
        warnings=warnings,
    )


def on_masks(problem: Problem, masks: Array, stage: str) -> Array:
    """The losses (masks, training rows and then test rows) of one fit for each mask, under the model's own seed."""

    def work(losses_of: SubsetLosses, number: int) -> dict[str, Any]:
        return {"losses": losses_of(masks[number * BLOCK : (number + 1) * BLOCK])}

    models = bank(problem, ("masks", np.packbits(masks, axis=1)), work, stage=stage)
    return _joined(models.blocks(block_count(len(masks))), "losses")


def _joined(blocks: Iterable[Entry], name: str) -> Array:
    return np.concatenate([block[name] for block in blocks])
