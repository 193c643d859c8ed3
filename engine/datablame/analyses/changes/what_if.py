"""What happens if these rows go, or change?"""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from datablame.analyses.changes import change as changes
from datablame.analyses.changes import gains
from datablame.analyses.changes.change import Change
from datablame.context.study_context import StudyContext
from datablame.data import splits
from datablame.errors import ModelError
from datablame.estimators import retraining
from datablame.models.capabilities import REFIT, Predictor
from datablame.numerics.arrays import Array
from datablame.progress import expect, track

_SEEDS = 3
"""Fits on each side for a model that trains with randomness, so that the interval covers that too."""


def table(context: StudyContext, change: Change, seen: Array, retrain: bool) -> pd.DataFrame:
    """`seen` masks the targets that helped to choose the change."""
    data, whole = context.model_inputs, change
    change = whole.in_training(data)
    change.applied(data.train)

    moves = estimate(context, change)
    notes, warnings = context.linear_proxy.notes("The estimate is"), list(context.warnings)
    touched = int(
        (~whole.kept | (whole.labels != data.labelled.labels)).sum()
        - (~change.kept | (change.labels != data.train.labels)).sum()
    )
    notes += [f"{touched:,} of the changed rows are held out from training, and are judged as they were given."] * bool(
        touched
    )
    spelled = (lambda values: values) if data.task == "regression" else data.classes.__getitem__
    if not retrain:
        before = context.predictions(data.targets).losses
        found = pd.DataFrame({"before": before, "estimated": np.maximum(before + moves, 0)}, data.targets.ids)
        found.attrs.update(warnings=warnings, notes=notes)
        return found
    old, new = (refitted(context, one) for one in (Change.none(data.train), change))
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
    judges = _unseen_judges(context, seen)
    optimistic = len(judges) < gains.LEAST_ROWS
    if optimistic:
        judges = np.arange(len(seen))
    losses, predicted = (np.stack([old[part], new[part]])[..., judges] for part in ("losses", "values"))
    gain = gains.compare(context.model.loss_name, data.targets.take(judges), losses, predicted, optimistic)
    found = pd.DataFrame(columns, data.targets.ids)
    found.attrs.update(gain=gain, notes=notes, warnings=warnings + reproduction(context))
    return found


def _unseen_judges(context: StudyContext, seen: Array) -> Array:
    """Positions of the targets that neither training nor any ranking saw, nor any other row of their group."""
    data = context.raw_rows
    is_used = seen.copy() if data.leaked is None else seen | data.leaked
    is_used[context.selection_targets] = True
    groups = splits.units(data.targets)
    return np.flatnonzero(~np.isin(groups, groups[is_used]))


def estimate(context: StudyContext, change: Change) -> Array:
    def compute() -> dict[str, Any]:
        expect("Estimating the change", context.linear_proxy.head.solving_seconds() / 4)
        return {"moves": changes.estimated(context.linear_proxy.head, change, context.linear_proxy.targets)}

    return context.cache.remember(("estimate", change), compute)["moves"]


def reproduction(context: StudyContext) -> list[str]:
    """A warning if fitting again on the unchanged rows does not give the user's model."""
    problem, unchanged = context.problem(context.selection_targets), Change.none(context.model_inputs.train)
    try:
        return retraining.reproduction(problem, lambda: _fitted_again(context, unchanged, seed=None))
    except ModelError:  # Then the refits keep the old preprocessing.
        return retraining.reproduction(problem)


def _fitted_again(context: StudyContext, change: Change, seed: int | None) -> Predictor:
    changed = replace(context.model_inputs, train=change.applied(context.model_inputs.train))
    cache = context.cache.within("fitted again", change, seed)
    return context.user_model.fitted_again(context.model, changed, context.definition.seed, seed, cache)


def refitted(context: StudyContext, change: Change, seeds: int = _SEEDS) -> dict[str, Array]:
    """The targets' `losses` and predicted `values` after fitting again, (seeds, targets), the model's own seed first.

    `is_frozen` says that only a fit behind the old preprocessing worked, as when a category loses its last row.
    """
    refit, data, study_seed = context.model.get(REFIT), context.model_inputs, context.definition.seed
    other_seeds = [study_seed + step for step in range(1, seeds)] if refit.is_noisy else []

    def compute() -> dict[str, Any]:
        made, is_frozen = [], False
        seconds = (1 + len(other_seeds)) * max(refit.seconds(), 1e-5 * len(data.train))
        for seed in track([None, *other_seeds], "Retraining", seconds):
            try:
                made.append(_fitted_again(context, change, seed).predict(data.targets))
            except ModelError:
                made.append(refit.fit(change.applied(data.train), seed).predict(data.targets))
                is_frozen = True
        return {
            "losses": np.stack([one.losses for one in made]),
            "values": np.stack([one.values for one in made]),
            "is_frozen": is_frozen,
        }

    return context.cache.remember(("refit", change, other_seeds), compute)
