"""Fitting the model again on changed rows, as the user would."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from datablame.analyses.changes.change import Change
from datablame.context.study_context import StudyContext
from datablame.data.predictions import Predictions
from datablame.errors import ModelError
from datablame.estimators.shared import retraining
from datablame.models.capabilities import REFIT, Predictor
from datablame.models.user_model import UserModel
from datablame.numerics.arrays import Array
from datablame.progress import track

SEEDS = 3
"""Fits on each side for a model that trains with randomness, so that the interval covers that too."""


@dataclass(frozen=True, eq=False)
class Refitted:
    runs: Sequence[Predictions]
    """For the targets, under each seed, with the model's own first."""
    kept_preprocessing: bool
    """Whether only a fit behind the old preprocessing worked, as when a category loses its last row."""

    @property
    def losses(self) -> Array:
        """(seeds, targets)."""
        return np.stack([run.losses for run in self.runs])

    @property
    def predicted(self) -> Array:
        """(seeds, targets)."""
        return np.stack([run.values for run in self.runs])


def refitted(context: StudyContext, change: Change, seeds: int = SEEDS, *, tune: bool = True) -> Refitted:
    """Without `tune`, a default model keeps its penalty. A jump in that would be put down to the changed rows."""
    user_model = context.user_model if tune else context.user_model.with_its_penalty()
    refit, data = context.model.get(REFIT), context.model_inputs
    other_seeds = [context.seed + step for step in range(1, seeds)] if refit.is_noisy else []

    def compute() -> dict[str, Any]:
        runs, kept_preprocessing = [], False
        seconds = (1 + len(other_seeds)) * max(refit.seconds(), 1e-5 * len(data.train))
        for seed in track([None, *other_seeds], "Retraining", seconds):
            try:
                runs.append(_fitted_again(context, user_model, change, seed).predict(data.targets))
            except ModelError:
                runs.append(refit.fit(change.applied(data.train), seed).predict(data.targets))
                kept_preprocessing = True
        arrays = {f"{name} {number}": array for number, run in enumerate(runs) for name, array in vars(run).items()}
        return arrays | {"kept_preprocessing": kept_preprocessing}

    entry = context.cache.remember(("refit", change, other_seeds, user_model is context.user_model), compute)
    runs = [
        Predictions(**{name.split()[0]: array for name, array in entry.items() if name.endswith(f" {number}")})
        for number in range(1 + len(other_seeds))
    ]
    return Refitted(runs, bool(entry["kept_preprocessing"]))


def unchanged(context: StudyContext, *, tune: bool = True) -> Refitted:
    """The refit that a change is compared with."""
    return refitted(context, Change.none(context.model_inputs.train), tune=tune)


def reproduction_warnings(context: StudyContext) -> list[str]:
    """A warning if fitting again on the unchanged rows does not give the user's model."""
    problem, no_change = context.problem(context.selection_targets), Change.none(context.model_inputs.train)
    try:
        return retraining.reproduction(
            problem, lambda: _fitted_again(context, context.user_model.with_its_penalty(), no_change, seed=None)
        )
    except ModelError:  # Then the refits keep the old preprocessing.
        return retraining.reproduction(problem)


def _fitted_again(context: StudyContext, user_model: UserModel, change: Change, seed: int | None) -> Predictor:
    changed = replace(context.model_inputs, train=change.applied(context.model_inputs.train))
    cache = context.cache.within("fitted again", change, seed)
    return user_model.fitted_again(context.model, changed, context.seed, seed, cache)
