"""What happens if these rows go, or change?"""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from datablame.analyses import changes, gains
from datablame.analyses.changes import Change
from datablame.data import splits
from datablame.errors import ModelError
from datablame.estimators import retraining
from datablame.models.capabilities import REFIT, Predictor
from datablame.numerics.arrays import Array
from datablame.progress import expect, track
from datablame.workbench import Workbench

_SEEDS = 3
"""Fits on each side for a model that trains with randomness, so that the interval covers that too."""


def table(bench: Workbench, change: Change, seen: Array, retrain: bool) -> pd.DataFrame:
    """`seen` masks the targets that helped to choose the change."""
    data, whole = bench.data, change
    change = whole.in_training(data)
    change.applied(data.train)

    moves = estimate(bench, change)
    notes, warnings = bench.stand_in_notes("The estimate is"), list(bench.warnings)
    touched = int(
        (~whole.kept | (whole.labels != data.given.labels)).sum()
        - (~change.kept | (change.labels != data.train.labels)).sum()
    )
    notes += [f"{touched:,} of the changed rows are held out from training, and are judged as they were given."] * bool(
        touched
    )
    spelled = (lambda values: values) if data.task == "regression" else data.classes.__getitem__
    if not retrain:
        before = bench.predictions(data.targets).losses
        found = pd.DataFrame({"before": before, "estimated": np.maximum(before + moves, 0)}, data.targets.ids)
        found.attrs.update(warnings=warnings, notes=notes)
        return found
    old, new = (refitted(bench, one) for one in (Change.none(data.train), change))
    if new["is_frozen"]:
        warnings.append(
            "The whole pipeline cannot be fitted on the changed rows and then predict the targets, as when a category "
            "loses its last row, so this keeps the preprocessing and class weights as they were."
        )
    before = old["losses"][0]
    columns = {
        "before": before,
        "estimated": np.maximum(before + moves, 0),
        "retrained": new["losses"][0],
        "label": spelled(data.targets.labels),
        "predicted_before": spelled(old["values"][0]),
        "predicted_after": spelled(new["values"][0]),
    }
    judges = _unseen_judges(bench, seen)
    optimistic = len(judges) < gains.LEAST_ROWS
    if optimistic:
        judges = np.arange(len(seen))
    losses, predicted = (np.stack([old[part], new[part]])[..., judges] for part in ("losses", "values"))
    gain = gains.compare(bench.model.loss_name, data.targets.take(judges), losses, predicted, optimistic)
    found = pd.DataFrame(columns, data.targets.ids)
    found.attrs.update(gain=gain, notes=notes, warnings=warnings + reproduction(bench))
    return found


def _unseen_judges(bench: Workbench, seen: Array) -> Array:
    """Positions of the targets that neither training nor any ranking saw, nor any other row of their group."""
    data = bench.read
    is_used = seen.copy() if data.leaked is None else seen | data.leaked
    is_used[bench.choosing] = True
    groups = splits.units(data.targets)
    return np.flatnonzero(~np.isin(groups, groups[is_used]))


def estimate(bench: Workbench, change: Change) -> Array:
    def compute() -> dict[str, Any]:
        expect("Estimating the change", bench.linear_head.solving_seconds() / 4)
        return {"moves": changes.estimated(bench.linear_head, change, bench.head_targets)}

    return bench.cache.remember(("estimate", change), compute)["moves"]


def reproduction(bench: Workbench) -> list[str]:
    """A warning if fitting again on the unchanged rows does not give the user's model."""
    problem, unchanged = bench.problem(bench.choosing), Change.none(bench.data.train)
    try:
        return retraining.reproduction(problem, lambda: _fitted_again(bench, unchanged, seed=None))
    except ModelError:  # Then the refits keep the old preprocessing.
        return retraining.reproduction(problem)


def _fitted_again(bench: Workbench, change: Change, seed: int | None) -> Predictor:
    changed = replace(bench.data, train=change.applied(bench.data.train))
    cache = bench.cache.within("fitted again", change, seed)
    return bench.inputs.model.fitted_again(bench.model, changed, bench.inputs.seed, seed, cache)


def refitted(bench: Workbench, change: Change, seeds: int = _SEEDS) -> dict[str, Array]:
    """The targets' `losses` and predicted `values` after fitting again, (seeds, targets), the model's own seed first.

    `is_frozen` says that only a fit behind the old preprocessing worked, as when a category loses its last row.
    """
    refit, data, study_seed = bench.model.get(REFIT), bench.data, bench.inputs.seed
    other_seeds = [study_seed + step for step in range(1, seeds)] if refit.is_noisy else []

    def compute() -> dict[str, Any]:
        made, is_frozen = [], False
        seconds = (1 + len(other_seeds)) * max(refit.seconds(), 1e-5 * len(data.train))
        for seed in track([None, *other_seeds], "Retraining", seconds):
            try:
                made.append(_fitted_again(bench, change, seed).predict(data.targets))
            except ModelError:
                made.append(refit.fit(change.applied(data.train), seed).predict(data.targets))
                is_frozen = True
        return {
            "losses": np.stack([one.losses for one in made]),
            "values": np.stack([one.values for one in made]),
            "is_frozen": is_frozen,
        }

    return bench.cache.remember(("refit", change, other_seeds), compute)
