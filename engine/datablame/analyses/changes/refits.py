"""Fitting the model again on changed data, as the user would, with its preprocessing, weights and tuning."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd

from datablame import remarks
from datablame.analyses.changes import column_edits
from datablame.analyses.changes.change import NO_CHANGE, Change, Corrections
from datablame.context.study_context import StudyContext
from datablame.data.predictions import Predictions
from datablame.data.rows import Dataset, Rows, take
from datablame.errors import ModelError
from datablame.estimators.shared import retraining
from datablame.models.capabilities import REFIT, Predictor
from datablame.models.user_model import UserModel
from datablame.numerics.arrays import Array
from datablame.progress import expect
from datablame.remarks import Remark

SEEDS = 3
"""Fits on each side for a model that trains with randomness, so that an interval covers that too."""

_OLD_PREPROCESSING = Remark.warning(
    "fit",
    "The whole pipeline cannot be fitted on the changed rows and then predict the targets, as when a category "
    "loses its last row, so this keeps the preprocessing and class weights as they were.",
)


@dataclass(frozen=True, eq=False)
class Runs:
    """What a model that was fitted again predicts for the targets."""

    by_seed: Sequence[Predictions]
    """With the model's own seed first."""
    remarks: tuple[Remark, ...] = ()
    versions: Sequence[Predictions] = ()
    """Of a change that each fold learned anew, each fold's model. The final one is as unlike them as they are."""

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
    run, unchanged = _runner(context, change), _runner(context, NO_CHANGE)
    entries, others = [run(None)], range(context.seed + 1, context.seed + seeds)
    # Most boosters draw nothing at random by default, which one more fit on the unchanged rows shows.
    may_vary = others and context.model.get(REFIT).is_noisy
    if may_vary and not np.array_equal(unchanged(None)["losses"], unchanged(others[0])["losses"]):
        entries += map(run, others)
    notes = dict.fromkeys(note for entry in entries for note in remarks.from_json(entry.pop("remarks")))
    return Runs([Predictions(**entry) for entry in entries], tuple(notes))


def _runner(context: StudyContext, change: Change) -> Callable[[int | None], dict[str, Any]]:
    """From a seed, or None for the model's own, to the predictions and remarks of that refit."""
    refit, data = context.model.get(REFIT), context.model_inputs
    corrections = change.corrections(data)
    with_columns = cache(lambda: _with_columns(context, corrections))

    def compute(seed: int | None) -> dict[str, Any]:
        expect("Retraining", refit.seconds())
        model, changed, notes = with_columns()
        changed = replace(changed, train=corrections.training_rows(changed))
        try:
            is_plain = seed is None and not change.actions()
            fitted = _unchanged(context) if is_plain else _fitted(context, model, changed, corrections, seed)
            predictions = fitted.predict(changed.targets)
        except ModelError:
            if changed.targets is not data.targets:
                raise
            predictions, notes = refit.fit(changed.train, seed).predict(changed.targets), [_OLD_PREPROCESSING]
        return vars(predictions) | {"remarks": remarks.to_json(notes)}

    def run(seed: int | None) -> dict[str, Any]:
        if seed is None and _is_trained_here(context) and not change.actions():
            return vars(context.predictions(data.targets)) | {"remarks": remarks.to_json([])}
        return context.cache.remember(("refitted", corrections.in_training(data), seed), lambda: compute(seed))

    return run


def reproduction_warnings(context: StudyContext) -> list[Remark]:
    """A warning if fitting again on the unchanged rows does not give the user's model."""
    problem = context.problem(context.selection_targets)
    if _is_trained_here(context):
        return []
    if not context.user_model.is_net:  # A network's warning names its recipe.
        with suppress(ModelError):  # Then the refits keep the old preprocessing.
            return retraining.reproduction(problem, lambda: _unchanged(context))
    return retraining.reproduction(problem)


def _is_trained_here(context: StudyContext) -> bool:
    """Whether the model is itself a fit on the unchanged rows, made in the very way that a refit would be."""
    given = context.definition.model
    return context.model.has(REFIT) and given.model is None and given.trained is None


def _unchanged(context: StudyContext) -> Predictor:
    """One fit serves as every gain's start and as the check of the user's model. A network is too large to keep."""
    data = context.model_inputs
    fit = partial(_fitted, context, context.user_model, data, NO_CHANGE.corrections(data), None)
    return fit() if context.user_model.is_net else context.kept("unchanged fit", None, fit)


def _fitted(
    context: StudyContext, model: UserModel, changed: Dataset, corrections: Corrections, seed: int | None
) -> Predictor:
    cache = context.cache.within("fitted again", corrections, seed)
    is_plain = all(one is None for one in (seed, corrections.weight_factors, corrections.added_targets))
    is_narrowed = model is not context.user_model and not model.is_fitted_here  # Taking columns out has fitted it.
    is_ready = is_narrowed and is_plain and not corrections.touched(changed).any()
    if is_ready or (model.model is None and model.trained is None):
        seed = context.seed if seed is None else seed
        return model.with_default(changed, seed, cache).adapt(changed, seed, cache).predictor
    return model.fitted_again(context.model, changed, context.seed, seed, cache)


def _with_columns(context: StudyContext, corrections: Corrections) -> tuple[UserModel, Dataset, list[Remark]]:
    """The model to fit, and the study's own rows with their features read again from the changed columns."""
    data = context.model_inputs
    if not column_edits.features_of(context, [*corrections.dropped_columns, *corrections.missing]):
        return context.user_model, data, []
    edits, model = column_edits.for_model(context, corrections.column_edits)
    is_narrowed = model.model is not context.definition.model.model
    takes_the_rest = is_narrowed or (model.model is None and not model.is_net)
    if takes_the_rest and not edits.missing and isinstance(data.train.features, pd.DataFrame):  # No cell is read again.
        dropped = column_edits.features_of(context, edits.dropped, data.train.features).values()
        names = data.train.features.columns[np.concatenate(list(dropped))]
        parts = {name: getattr(data, name) for name in ("labelled", "train", "targets")}
        narrow = {name: replace(rows, features=rows.features.drop(columns=names)) for name, rows in parts.items()}
        return model if is_narrowed else context.user_model, replace(data, **narrow), []
    edited = StudyContext(column_edits.applied(context.definition, edits, model), context.scheduler)
    new = edited.model_inputs

    def read_again(rows: Rows, among: Rows) -> Rows:
        positions = pd.Index(among.origins).get_indexer(pd.Index(rows.origins))
        return replace(rows, features=take(among.features, positions))

    changed = replace(
        data,
        labelled=new.labelled,
        train=read_again(data.train, new.labelled),
        targets=read_again(data.targets, new.labelled if context.definition.test is None else new.targets),
        media=new.media,
        as_written=new.as_written,
    )
    # A default network is built for its columns. Any other model is fitted again from its settings.
    trained = None if model.is_net else context.user_model.trained
    return replace(edited.definition.model, trained=trained), changed, edits.remarks
