"""Fitting the model again on changed data, as the user would, with its preprocessing, weights and tuning."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from datablame.analyses.changes.change import NO_CHANGE, Change, Corrections
from datablame.context.study_context import StudyContext
from datablame.data import media
from datablame.data.predictions import Predictions
from datablame.data.rows import Dataset, Rows
from datablame.errors import ModelError
from datablame.estimators.shared import retraining
from datablame.models.capabilities import REFIT, Predictor
from datablame.numerics.arrays import Array
from datablame.progress import expect
from datablame.remarks import Remark

SEEDS = 3
"""Fits on each side for a model that trains with randomness, so that an interval covers that too."""

_FALLBACKS = {
    "filled": Remark.note(
        "fit",
        "The model cannot be fitted with a column or its cells missing, so they were filled with the usual value.",
    ),
    "old preprocessing": Remark.warning(
        "fit",
        "The whole pipeline cannot be fitted on the changed rows and then predict the targets, as when a category "
        "loses its last row, so this keeps the preprocessing and class weights as they were.",
    ),
}


@dataclass(frozen=True, eq=False)
class Runs:
    """What a model that was fitted again predicts for the targets."""

    by_seed: Sequence[Predictions]
    """With the model's own seed first."""
    remarks: tuple[Remark, ...] = ()

    @property
    def first(self) -> Predictions:
        return self.by_seed[0]

    @property
    def losses(self) -> Array:
        """(seeds, targets)."""
        return np.stack([run.losses for run in self.by_seed])

    def with_rows_of(self, other: "Runs", positions: Array) -> "Runs":
        """For the targets at these positions, the other's predictions in place of its own."""

        def mixed(own: Predictions, theirs: Predictions) -> Predictions:
            arrays = {name: array.copy() for name, array in vars(own).items() if array is not None}
            for name, array in arrays.items():
                array[positions] = getattr(theirs, name)[positions]
            return Predictions(**arrays)

        return Runs(list(map(mixed, self.by_seed, other.by_seed)), tuple(dict.fromkeys(self.remarks + other.remarks)))


def refitted(context: StudyContext, change: Change = NO_CHANGE, seeds: int = SEEDS) -> Runs:
    """It raises an `OptionError` if too few rows are left, and a `ModelError` if the model cannot be fitted."""
    refit, data = context.model.get(REFIT), context.model_inputs
    corrections = change.corrections(data)

    def compute(seed: int | None) -> dict[str, Any]:
        expect("Retraining", refit.seconds())
        changed = replace(data, train=corrections.training_rows(data))
        if corrections.changes_columns:
            with suppress(ModelError):
                return vars(_predicted(context, _with_columns(changed, corrections, filled=False), corrections, seed))
            changed = _with_columns(changed, corrections, filled=True)
        with suppress(ModelError):
            fallback = "filled" if corrections.changes_columns else None
            return vars(_predicted(context, changed, corrections, seed)) | {"fallback": fallback}
        return vars(refit.fit(changed.train, seed).predict(changed.targets)) | {"fallback": "old preprocessing"}

    def run(seed: int | None) -> dict[str, Any]:
        return context.cache.remember(("refit", corrections.in_training(data), seed), lambda: compute(seed))

    other_seeds = range(context.seed + 1, context.seed + seeds) if refit.is_noisy else ()
    entries = [run(seed) for seed in (None, *other_seeds)]
    fallbacks = dict.fromkeys(str(entry.pop("fallback")) for entry in entries if "fallback" in entry)
    return Runs([Predictions(**entry) for entry in entries], tuple(_FALLBACKS[name] for name in fallbacks))


def reproduction_warnings(context: StudyContext) -> list[Remark]:
    """A warning if fitting again on the unchanged rows does not give the user's model."""
    data, problem = context.model_inputs, context.problem(context.selection_targets)
    if context.model.has(REFIT) and context.definition.model.model is None and context.definition.model.trained is None:
        return []  # It was trained here, in that very way.
    try:
        return retraining.reproduction(problem, lambda: _fitted(context, data, NO_CHANGE.corrections(data), None))
    except ModelError:  # Then the refits keep the old preprocessing.
        return retraining.reproduction(problem)


def _fitted(context: StudyContext, changed: Dataset, corrections: Corrections, seed: int | None) -> Predictor:
    cache = context.cache.within("fitted again", corrections, seed)
    return context.user_model.fitted_again(context.model, changed, context.seed, seed, cache)


def _predicted(context: StudyContext, changed: Dataset, corrections: Corrections, seed: int | None) -> Predictions:
    return _fitted(context, changed, corrections, seed).predict(changed.targets)


def _with_columns(data: Dataset, corrections: Corrections, *, filled: bool) -> Dataset:
    """With the columns dropped and the codes as gaps or, if `filled`, with the training rows' usual value in both."""
    dropped = [name for name in data.train.features if media.source_column(name) in corrections.dropped_columns]
    codes = {name: list(values) for name, values in corrections.missing.items() if name in data.train.features}

    def changed(rows: Rows) -> Rows:
        features = rows.features.copy(deep=False) if filled else rows.features.drop(columns=dropped)
        for name in features.columns.intersection([*codes, *dropped]):
            cells, in_training = features[name], data.train.features[name]
            usual = _usual(in_training[~in_training.isin(codes.get(name, ()))]) if filled else np.nan
            features[name] = cells.mask(cells.isin(codes.get(name, ())) | (name in dropped), usual)
        return replace(rows, features=features)

    return replace(data, train=changed(data.train), targets=changed(data.targets))


def _usual(cells: pd.Series) -> Any:
    if not cells.count():
        return np.nan
    return cells.quantile(interpolation="nearest") if cells.dtype.kind in "iufM" else cells.mode().iloc[0]
