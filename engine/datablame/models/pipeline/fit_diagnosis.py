"""What the fit checks share: reruns of the model's own solver, and the likely cause when a model is unlike them.

Agreement between predictions cannot tell whether a model was fitted on these rows: a linear model fitted on four
fifths of them predicts almost as one fitted on all. Nor can a fixed threshold, since solvers stop at very different
distances from the optimum. So the user's model must be about as close to the optimum, or to a refit, as a second run
of its solver on these rows is.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.preprocessing import MinMaxScaler, StandardScaler

from datablame.data import splits
from datablame.data.rows import Dataset, Rows
from datablame.errors import DataError, Error
from datablame.models import private_names
from datablame.models.boosters.registry import head_of
from datablame.models.pipeline.bound import PipelineRefitter
from datablame.models.pipeline.parts import LABEL_TRANSFORMS, quietly, resamples
from datablame.models.pipeline.regressor_scorer import RegressorScorer
from datablame.models.pipeline.scorers import FittedPipeline
from datablame.models.pipeline.trainer import frozen_models
from datablame.progress import expect
from datablame.remarks import Part, Remark, Remedy

SLACK = 4.0
"""How many times farther than a rerun the user's model may be."""

_MAX_RERUNS = 10
_PATIENCE_SECONDS = 20
"""Reruns end at either limit. Every first answer waits for them, though a model that belongs needs only a few."""
_LEAST_RESCALING = 0.15
"""The mean change in a cell, in standard deviations, that shows that the features were not scaled already."""
_OR_REFIT = ("or ", Remedy("refit", True), " to fit its settings here.")


def not_fitted_here(*cause: Part) -> Remark:
    return Remark.warning(
        "fit", "The model does not look fitted on these rows, so the scores may name the wrong ones: ", *cause
    )


def reruns(refit: PipelineRefitter, train: Rows) -> Iterator[FittedPipeline]:
    """One refit as it was, then others with new seeds and the rows in new orders."""
    yield refit.fit(train)
    for number in range(1, _MAX_RERUNS):
        if number > 1 and number * refit.seconds() > _PATIENCE_SECONDS:
            return
        expect("Checking that the model belongs to these rows", refit.seconds())
        shuffled = train.take(np.random.default_rng(number).permutation(len(train)))
        yield refit.fit(shuffled, refit.trainer.seed + number)


def recorded_row_count(fitted: FittedPipeline) -> int | None:
    """How many rows the head says that it was fitted on, if it says."""
    return None if any(map(resamples, fitted.parts.steps)) else private_names.fitted_row_count(fitted.parts.head)


def missing_transform(fitted: FittedPipeline, train: Rows) -> Remark | None:
    """The warning on a transform of the label or the features under which the model fits far better, if one does."""
    far_lower_loss = 0.8 * _mean_loss(fitted, train)
    if isinstance(fitted.scorer, RegressorScorer) and fitted.parts.label_transform is None:
        name = _likeliest_label_transform(fitted, train)
        scorer = replace(fitted.scorer, label_transform=LABEL_TRANSFORMS[name])
        if _mean_loss(replace(fitted, scorer=scorer), train) < far_lower_loss:
            return not_fitted_here(
                f"it seems to predict the {name} of the label; ", Remedy("label_transform", name), "."
            )
    # Shrinking the features also helps a model that is simply wrong, so scaling must beat having no features.
    featureless_loss = _mean_loss(fitted, replace(train, features=_zeroed(train.features)))
    loss_to_beat = min(far_lower_loss, 0.95 * featureless_loss)
    for scaled in _rescaled(train.features):
        if _mean_loss(fitted, replace(train, features=scaled)) < loss_to_beat:
            return not_fitted_here(
                "it seems to expect scaled features; give its fitted scaler as the preprocessor, give the scaled "
                "arrays with this table as the display, ",
                *_OR_REFIT,
            )
    return None


def other_rows(fitted: FittedPipeline, data: Dataset) -> Remark:
    """The warning for when no other cause is found: the model was fitted on other rows."""
    count = recorded_row_count(fitted)
    if count in (None, len(data.train)):
        cause = (
            "its settings give another model here, as when these rows include test rows, or its columns or labels "
            "were arranged otherwise"
        )
    else:
        cause = f"it was fitted on {count:,} rows and there are {len(data.train):,} here"
    frozen = sorted({type(model).__name__ for model in frozen_models(fitted.parts.head).values()})
    if frozen:
        cause += f", or its frozen {frozen[0]} and what is wrapped around that were fitted on different rows"
    split_columns = [name for name, column in data.train.table.items() if name != data.label and _marks_split(column)]
    remedy = Remedy("split", split_columns[0]) if split_columns else "name a split column that marks them"
    lost = head_of(fitted.parts.head).lost_settings
    causes = (cause, ", or ", *lost) if lost else (cause,)
    return not_fitted_here(*causes, "; give exactly its training rows, ", remedy, ", ", *_OR_REFIT)


def _likeliest_label_transform(fitted: FittedPipeline, train: Rows) -> str:
    """log and log1p fit almost equally well, but only the right one leaves residuals that average zero."""
    predicted = fitted.predict(train).values

    def bias(name: str) -> float:
        residuals = LABEL_TRANSFORMS[name].forward(train.labels) - predicted
        return float(np.nan_to_num(abs(residuals.mean()), nan=np.inf))

    with quietly():
        return min(LABEL_TRANSFORMS, key=bias)


def _zeroed(features: Any) -> Any:
    try:
        return features * 0
    except TypeError:
        return features


def _rescaled(features: object) -> Iterator[object]:
    output = "pandas" if isinstance(features, pd.DataFrame) else "default"
    for scaler in (StandardScaler(), MinMaxScaler()):
        with suppress(TypeError, ValueError):  # Text or sparse features, which no scaler was fitted on.
            scaled = scaler.set_output(transform=output).fit_transform(features)
            # Features that are scaled already barely move, and any gain from that is chance.
            if np.nanmean(np.abs(np.asarray(scaled) - np.asarray(features, float))) > _LEAST_RESCALING:
                yield scaled


def _mean_loss(fitted: FittedPipeline, rows: Rows) -> float:
    try:
        with quietly():
            return float(np.average(fitted.predict(rows).losses, weights=rows.weights))
    except Error:
        return np.inf


def _marks_split(column: pd.Series) -> bool:
    try:
        return bool(splits.marked_as_test(column.head(1000)).any())
    except (DataError, TypeError):
        return False
