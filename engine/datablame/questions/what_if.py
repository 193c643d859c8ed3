"""What happens if these rows go, or change?"""

from typing import Any

import numpy as np
import pandas as pd

from datablame.analyses import changes, gains
from datablame.analyses.changes import Change
from datablame.estimators import retraining
from datablame.models.capabilities import REFIT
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
    before = old["losses"][0]
    columns = {
        "before": before,
        "estimated": np.maximum(before + moves, 0),
        "retrained": new["losses"][0],
        "label": spelled(data.targets.labels),
        "predicted_before": spelled(old["values"][0]),
        "predicted_after": spelled(new["values"][0]),
    }
    judges = np.setdiff1d(np.flatnonzero(~seen), bench.choosing)
    optimistic = len(judges) < gains.LEAST_ROWS
    judges = np.arange(len(seen)) if optimistic else judges
    losses, predicted = (np.stack([old[part], new[part]])[..., judges] for part in ("losses", "values"))
    gain = gains.compare(bench.model.loss_name, data.targets.take(judges), losses, predicted, optimistic)
    found = pd.DataFrame(columns, data.targets.ids)
    found.attrs.update(gain=gain, notes=notes, warnings=warnings + retraining.reproduction(bench.problem(judges)))
    return found


def estimate(bench: Workbench, change: Change) -> Array:
    def compute() -> dict[str, Any]:
        expect("Estimating the change", bench.linear_head.solving_seconds() / 4)
        return {"moves": changes.estimated(bench.linear_head, change, bench.head_targets)}

    return bench.cache.remember(("estimate", change), compute)["moves"]


def refitted(bench: Workbench, change: Change, seeds: int = _SEEDS) -> dict[str, Array]:
    """The targets' `losses` and predicted `values` after retraining, (seeds, targets), the model's own seed first."""
    refit, data = bench.model.get(REFIT), bench.data

    used = [None, *(bench.inputs.seed + more for more in range(1, seeds if refit.is_noisy else 1))]

    def compute() -> dict[str, Any]:
        rows = change.applied(data.train)
        made = [
            refit.fit(rows, seed).predict(data.targets)
            for seed in track(used, "Retraining", len(used) * refit.seconds())
        ]
        return {part: np.stack([getattr(one, part) for one in made]) for part in ("losses", "values")}

    return bench.cache.remember(("refit", change, used), compute)
