"""How closely a stand-in follows the user's model, in words."""

import numpy as np

from datablame.data.predictions import Predictions
from datablame.numerics.arrays import Array


def gap(refit: Predictions, model: Predictions) -> str | None:
    """How a refit differs from the model, or None if it is within a solver's tolerance of it."""
    distance = np.sqrt(np.mean((refit.outputs - model.outputs) ** 2))
    is_near = distance <= 0.02 * np.std(model.outputs) + 1e-9
    if model.values.dtype.kind == "f":
        return None if is_near else in_words(refit.values, model.values)
    same_share = float(np.mean(refit.values == model.values))
    if is_near and same_share >= 0.99:
        return None
    if refit.probabilities is None or model.probabilities is None:
        loss_distance = np.abs(refit.losses - model.losses).mean()
        return f"{_same_class(same_share)}, with losses {loss_distance:.3f} apart on average"
    return f"{_same_class(same_share)}, {_probability_distance(refit.probabilities, model.probabilities)}"


def in_words(stand_in: Array, model: Array) -> str:
    """A clause that compares numbers (rows,), or probabilities (rows, classes)."""
    if model.ndim == 1:
        distance = np.sqrt(np.mean((stand_in - model) ** 2)) / (np.std(model) or 1)
        return f"its predictions differ from the model's by {distance:.1%} of their spread"
    same_share = np.mean(stand_in.argmax(axis=1) == model.argmax(axis=1))
    return f"{_same_class(same_share)}, {_probability_distance(stand_in, model)}"


def _same_class(share: float) -> str:
    return f"it predicts the model's class on {share:.1%} of the rows"


def _probability_distance(stand_in: Array, model: Array) -> str:
    return f"with probabilities {np.abs(stand_in - model).max(axis=1).mean():.3f} apart on average"
