"""Was this model fitted on these rows, as they are given?

Agreement between predictions cannot tell: a linear model fitted on four fifths of the rows predicts almost as
one fitted on all. Nor can a fixed threshold, since solvers stop at very different distances from the optimum.
So the yardstick is the model's own solver: the user's model must be about as close to the optimum, or to a
refit, as a second run of that solver on these rows is.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from sklearn.preprocessing import MinMaxScaler, StandardScaler

from datablame.data import splits
from datablame.data.predictions import Predictions
from datablame.data.rows import Dataset, Rows
from datablame.errors import DataError, Error
from datablame.models.linear import head as linear
from datablame.models.linear import objectives
from datablame.models.linear_head import LinearHead
from datablame.models.pipeline.boosters import library
from datablame.models.pipeline.parts import LABEL_TRANSFORMS, quietly
from datablame.models.pipeline.prediction import Fitted
from datablame.models.sklearn.blueprint import frozen_models
from datablame.models.sklearn.refit import ScikitRefit
from datablame.numerics.arrays import Array, dense
from datablame.numerics.objective import Objective
from datablame.progress import expect

_SLACK = 4.0
"""How many times farther than a rerun the user's model may be."""

_MOST_RERUNS = 10
_PATIENCE_SECONDS = 20

_OPENING = "The model does not look fitted on these rows, so the scores may name the wrong ones: "
_REFIT = "refit=True to fit its settings here"


def check_linear(
    fitted: Fitted, spec: objectives.Spec, head: LinearHead, refit: ScikitRefit, data: Dataset
) -> list[str]:
    objective, given = head.objective, head.given_theta
    if _meets_tolerance(objective, given, spec):
        return []
    best = min(objective.value(head.optimum.theta), objective.value(given))
    excess = objective.value(given) - best
    if head.converged and excess <= 1e-9 * best + 1e-12 * objective.value(np.zeros_like(given)):
        return []
    reruns = []
    # A stochastic solver stops at a different distance each time, so two runs say little about it.
    for rerun in _reruns(refit, data.train):
        if (theta := objectives.parameters(rerun.parts.head)).shape != given.shape:
            break
        theta = head.in_objective_columns(theta)
        reruns.append(theta)
        if len(reruns) > 1 and (not _is_stochastic(fitted) or excess <= _SLACK * (objective.value(theta) - best)):
            break
    reruns = reruns or [head.optimum.theta]
    held_to_tolerance = (
        all(_meets_tolerance(objective, theta, spec) for theta in reruns)
        and np.max(getattr(fitted.parts.head, "n_iter_", 0)) < fitted.parts.head.max_iter
    )
    if excess > _SLACK * max(objective.value(theta) - best for theta in reruns) or (
        held_to_tolerance and not _meets_tolerance(objective, given, spec, slack=2)
    ):
        return [
            _OPENING
            + (_misread_input(fitted, data) or _missing_weights(fitted, head, data) or _other_rows(fitted, data))
        ]
    if excess > 0.02 * best:
        return [
            f"The model's solver stopped short, with a training objective {excess / best:.0%} above the optimum, and "
            "the scores describe the converged model; to make them one, lower tol, raise max_iter or scale the "
            "features."
        ]
    return []


def check_by_refit(fitted: Fitted, refit: ScikitRefit, data: Dataset) -> list[str]:
    if _stores_these_rows(fitted, data.train):
        return []
    given, reruns = fitted.predict(data.train), []
    if _recorded_rows(fitted) in (None, len(data.train)):
        try:
            for rerun in _reruns(refit, data.train):
                reruns.append(rerun.predict(data.train))
                if _is_like(given, reruns):
                    return []
        except Error as error:
            return [f"It is unchecked whether the model was fitted on these rows. {error}"]
    return [_OPENING + (_misread_input(fitted, data) or _other_rows(fitted, data))]


def _is_stochastic(fitted: Fitted) -> bool:
    head = fitted.parts.head
    return getattr(head, "solver", None) in ("sag", "saga", "liblinear") or hasattr(head, "shuffle")


def _stores_these_rows(fitted: Fitted, train: Rows) -> bool:
    """A nearest-neighbour model is its training rows, and predicting them all would take long."""
    head = fitted.parts.head
    if not isinstance(getattr(head, "_fit_X", None), np.ndarray) or not np.array_equal(
        getattr(head, "_y", ()), train.labels
    ):
        return False
    features = dense(fitted.parts.transform(train.features))
    return features.shape == head._fit_X.shape and (
        np.array_equal(features, head._fit_X) or np.allclose(features, head._fit_X)
    )


def _is_like(given: Predictions, reruns: list[Predictions]) -> bool:
    """Whether the model is as near to some rerun as they are to each other, and fits the rows as well."""
    outputs = [rerun.outputs for rerun in reruns]
    noise = max((np.mean((one - other) ** 2) for one, other in combinations(outputs, 2)), default=0.0)
    distance = min(np.mean((given.outputs - one) ** 2) for one in outputs)
    # Rows that a randomised model never saw can hide in its noise, but their losses stand out on one side.
    worse = given.losses - np.mean([rerun.losses for rerun in reruns], axis=0)
    usual = 3 * np.ptp([rerun.losses.mean() for rerun in reruns]) + 2 * worse.std() / np.sqrt(len(worse))
    rounding = 1e-9 * np.var(outputs[0])
    return bool(distance <= rounding or (distance <= _SLACK * noise and worse.mean() <= usual))


def _meets_tolerance(objective: Objective, theta: Array, spec: objectives.Spec, slack: float = 1.01) -> bool:
    steepest = np.abs(objective.gradient(theta)).max() / objective.weights.sum()
    return spec.tolerance is not None and bool(steepest <= slack * spec.tolerance)


def _reruns(refit: ScikitRefit, train: Rows) -> Iterator[Fitted]:
    """One refit as it was, then others with new seeds and the rows in new orders."""
    yield refit.timed_fit()[0]
    for number in range(1, _MOST_RERUNS):
        if number > 1 and number * refit.seconds() > _PATIENCE_SECONDS:
            return
        expect("Checking that the model belongs to these rows", refit.seconds())
        yield refit.fit(train.take(np.random.default_rng(number).permutation(len(train))), refit.trainer.seed + number)


def _recorded_rows(fitted: Fitted) -> int | None:
    """How many rows the head says that it was fitted on."""
    head = fitted.parts.head
    if any(hasattr(step, "fit_resample") for step in fitted.parts.steps):
        return None
    counts = (
        getattr(head, "n_samples_fit_", None),
        getattr(head, "_n_samples", None),
        getattr(head, "shape_fit_", [None])[0],
    )
    return next((int(count) for count in counts if count is not None), None)


def _misread_input(fitted: Fitted, data: Dataset) -> str | None:
    """A transform of the label or the features under which the model fits far better."""
    train = data.train
    far_better = 0.8 * _mean_loss(fitted, train)
    if data.task == "regression" and fitted.parts.label_transform is None:
        outputs = fitted.predict(train).values
        with quietly():
            residuals = {name: way.forward(train.labels) - outputs for name, way in LABEL_TRANSFORMS.items()}
            # log and log1p fit almost equally well, but only the right one leaves residuals that average zero.
            name = min(residuals, key=lambda name: np.nan_to_num(abs(residuals[name].mean()), nan=np.inf))
        judge = replace(fitted.judge, label_transform=LABEL_TRANSFORMS[name])
        if _mean_loss(replace(fitted, judge=judge), train) < far_better:
            return f"it seems to predict the {name} of the label; set label_transform={name!r}."
    far_better = min(far_better, 0.95 * _mean_loss(fitted, replace(train, features=_constant(train.features))))
    if any(_mean_loss(fitted, replace(train, features=scaled)) < far_better for scaled in _rescaled(train.features)):
        return (
            "it seems to expect scaled features; give its fitted scaler as the preprocessor, give the scaled "
            f"arrays with this table as the display, or set {_REFIT}."
        )
    return None


def _constant(features: Any) -> Any:
    """Shrinking the features also helps a model that is simply wrong, so scaling must beat having none."""
    try:
        return features * 0
    except TypeError:
        return features


def _rescaled(features: object) -> Iterator[object]:
    for scaler in (StandardScaler(), MinMaxScaler()):
        with suppress(TypeError, ValueError):  # Text or sparse features, which no scaler was fitted on.
            framed = isinstance(features, pd.DataFrame)
            yield scaler.set_output(transform="pandas" if framed else "default").fit_transform(features)


def _mean_loss(fitted: Fitted, rows: Rows) -> float:
    try:
        with quietly():
            return float(np.average(fitted.predict(rows).losses, weights=rows.weights))
    except Error:
        return np.inf


def _missing_weights(fitted: Fitted, head: LinearHead, data: Dataset) -> str | None:
    """A column which, as the weights, brings the model much closer to its optimum."""
    train = data.train
    now = np.abs(head.objective.gradient(head.given_theta)).max() / head.objective.weights.sum()
    for name, column in train.table.select_dtypes("number").iloc[:, :200].items():
        weights = column.to_numpy(float, na_value=np.nan)
        spec = objectives.recognise(fitted.parts.head, weights)
        if name == data.label or not (weights >= 0).all() or not weights.any() or isinstance(spec, str):
            continue
        l2, l1 = spec.penalties(len(head.given_theta), objectives.has_intercept(fitted.parts.head))
        weighted = replace(
            head.objective, weights=linear.row_weights(fitted.parts, train.labels, weights), l2=l2, l1=l1
        )
        if np.abs(weighted.gradient(head.given_theta)).max() / weighted.weights.sum() < 0.1 * now:
            return f"it seems to have been fitted with sample weights; set weight={name!r}."
    return None


def _other_rows(fitted: Fitted, data: Dataset) -> str:
    count = _recorded_rows(fitted)
    cause = (
        "its settings give another model here, as when these rows include test rows, or its columns or labels were "
        "arranged otherwise"
    )
    if count not in (None, len(data.train)):
        cause = f"it was fitted on {count:,} rows and there are {len(data.train):,} here"
    if library(fitted.parts.head) == "xgboost":
        cause += ", or its hyperparameters were lost with its file (set hyperparameters= to give them)"
    if frozen := sorted({type(model).__name__ for model in frozen_models(fitted.parts.head).values()}):
        cause += f", or its frozen {frozen[0]} and what is wrapped around that were fitted on different rows"
    marks = [name for name, column in data.train.table.items() if name != data.label and _marks_split(column)]
    split = f"set split={marks[0]!r}" if marks else "name a split column that marks them"
    return f"{cause}; give exactly its training rows, {split}, or set {_REFIT}."


def _marks_split(column: pd.Series) -> bool:
    try:
        return bool(splits.marked_as_test(column.head(1000)).any())
    except (DataError, TypeError):
        return False
