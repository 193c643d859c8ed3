"""Cook's distance in both senses: the vector θ − θ without the row, and the classical scalar.

With δ_i one Newton step towards the model without the row,

    D_i = δ_iᵀ H δ_i / (p φ) = t_i² h_i / (p (1 − h_i))        the second form for one output,

where h_i is the leverage, t_i the studentised residual, φ the dispersion, and p = Σ h_i the effective number
of parameters. With no penalty p is their count, and these are the textbook values for least squares and for
generalised linear models.
"""

from typing import Any

import numpy as np
import pandas as pd

from datablame.data.predictions import Predictions
from datablame.data.rows import Rows
from datablame.estimators import registry
from datablame.estimators.declaration import Estimator, Scores
from datablame.models.capabilities import REFIT, Model
from datablame.models.linear_head import LinearHead
from datablame.numerics import removal
from datablame.numerics.arrays import Array
from datablame.numerics.losses import LOGISTIC, Deviance, Softmax, SquaredError, softmax

EXACT_SECONDS = 5.0
"""Parameter changes are exact where the estimated cost is below this."""


def distances(head: LinearHead) -> pd.DataFrame:
    steps, objective = head.steps, head.objective
    count, effective = int((objective.weights > 0).sum()), max(float(steps.leverage.sum()), 1e-12)
    pearson, dispersion = _pearson(head), 1.0
    curvature_scale = 1.0
    if isinstance(objective.loss, SquaredError | Deviance):
        curvature_scale = 2.0  # These losses are twice a negative log-likelihood.
        if objective.loss != Deviance(1.0):
            dispersion = max(float(pearson @ pearson) / max(count - effective, 1.0), np.finfo(float).tiny)
    distance = (steps.pull * steps.own_change).sum(axis=1) / (curvature_scale * dispersion * effective)
    room = np.maximum(1 - steps.leverage / head.optimum.theta.shape[1], 1e-12)
    residual = np.where(steps.alone, 0.0, pearson / np.sqrt(dispersion * room))
    table = pd.DataFrame({"cooks_distance": distance, "leverage": steps.leverage, "residual": residual}, head.train.ids)
    table.attrs.update(warnings=head.caveats() + head.lone_rows(), threshold=4 / count, parameters=effective)
    return table


def _pearson(head: LinearHead) -> Array:
    """Observed minus expected, over its standard deviation. With several outputs, its size."""
    objective, outputs = head.objective, head.outputs
    labels, root = objective.labels, np.sqrt(objective.weights)
    if isinstance(objective.loss, SquaredError):
        return np.asarray(root * (labels - outputs[:, 0]))
    if isinstance(objective.loss, Deviance):
        mean = np.exp(outputs[:, 0])
        return np.asarray(root * (labels - mean) / mean ** (objective.loss.power / 2))
    if isinstance(objective.loss, Softmax):
        chance = np.maximum(softmax(outputs)[np.arange(len(labels)), labels], 1e-300)
        return np.asarray(root * np.sqrt((1 - chance) / chance))
    if objective.loss is LOGISTIC and outputs.shape[1] == 1:
        signs = 2 * labels - 1
        return np.asarray(root * signs * np.exp(np.minimum(-signs * outputs[:, 0] / 2, 300)))
    slopes = -objective.loss.gradient(outputs, labels)  # A margin loss has no variance to divide by.
    return np.asarray(root * (slopes[:, 0] if outputs.shape[1] == 1 else np.linalg.norm(slopes, axis=1)))


def parameter_change(head: LinearHead, positions: Array | None, exact: bool | None) -> pd.DataFrame:
    """For the rows at `places`, or for all. `exact=None` refits where that is affordable."""
    share = 1.0 if positions is None else len(positions) / len(head.train)
    if exact is None:
        exact = (head.objective.is_quadratic and not head.is_wide) or head.exact_seconds() * share <= EXACT_SECONDS
    warnings = head.caveats(exact) + head.lone_rows()
    if positions is None:
        head.refuse_too_many_shifts()
    if not exact:
        shifts = removal.parameter_shifts(
            head.optimum, head.steps.pull, slice(None) if positions is None else positions
        )
    elif positions is None:
        shifts = head.exact_shifts(warnings)
    else:
        shifts, converged = removal.exact_shifts(head.optimum, head.steps, positions)
        warnings += [] if converged.all() else ["Not every refit converged, so these changes are rough."]
    ids = head.train.ids if positions is None else head.train.ids[positions]
    table = pd.DataFrame(
        0.0 - head.in_model_columns(shifts).reshape(len(ids), len(head.parameter_names)), ids, head.parameter_names
    )
    how = "exact refits" if exact else "estimated by one Newton step"
    theta = dict(zip(head.parameter_names, head.in_model_columns(head.optimum.theta).ravel().tolist(), strict=True))
    table.attrs.update(warnings=warnings, exact=bool(exact), method=how, theta=theta)
    return table


def stand_in(model: Model, rows: int) -> str:
    """The method that best tells how far a row moves the predictions of a model with no parameters."""
    exact = rows <= 1000 and model.has(REFIT) and not model.get(REFIT).is_noisy
    return "loo" if exact else registry.default(model, rows, own=False)


def movement(scores: Scores, estimator: Estimator[Any], train: Rows, fitted: Predictions) -> pd.DataFrame:
    """Each row's mean squared score over the targets, scaled to add up to one as Cook's distances roughly do."""
    squares = np.mean(np.nan_to_num(scores.values) ** 2, axis=0)
    residual = train.labels - fitted.values if train.labels.dtype.kind == "f" else np.sqrt(fitted.losses)
    columns = {
        "cooks_distance": squares / (squares.sum() or 1),
        "leverage": np.nan,
        "residual": residual / (np.sqrt(np.mean(residual**2)) or 1),
    }
    table = pd.DataFrame(columns, train.ids)
    note = (
        "This model has no parameters to follow, so the distance is the row's share of all movement in the losses of "
        f"{len(scores.values):,} predictions, by {estimator.title}."
    )
    table.attrs.update(warnings=[], notes=[note], threshold=4 / len(train), parameters=None)
    return table
